"""List what the trials of our GPU kernels found on this machine."""

import argparse

from qa_jax.cli.terminal import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--retry", action="store_true", help="forget them, so that the next run tries each again"
    )


def run(options: argparse.Namespace) -> None:
    from qa_jax.ops.autotuning.tuner import stored_verdicts, verdicts_folder

    if options.retry:
        for path in (paths := list(verdicts_folder().glob("*.json"))):
            path.unlink()
        print(f"Forgot {len(paths)} verdicts. The next run on a GPU tries its kernels again.")
        return
    lines = []
    for request, verdict in stored_verdicts():
        op, (length, *_), *name = request["cases"][0]
        kernel = " ".join([*name, "kernel for", op.replace("_", " ")])
        outcome = f"{'used' if verdict.passed else 'not used'}, as {verdict.reason}"
        lines.append(
            f"{request['card']}, {kernel}, {request['rows']} rows of {length} tokens: {outcome}"
        )
    print(*map(printable, lines or ["No trial has given a final verdict here."]), sep="\n")
