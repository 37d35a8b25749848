"""Real training: the wait for the first step, and its speed beside bare steps."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import jax

from benchmarks.command import run_script
from benchmarks.timing import seconds
from qa_jax.cli.arguments import add_recipe
from qa_jax.models.pure import PureReader
from qa_jax.storage.checkpoints import Checkpoint, Progress
from qa_jax.storage.run import Run
from qa_jax.training.step import Signals
from qa_jax.training.trainer import Trainer

_REPEATS = 5


def measure(options: argparse.Namespace) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as scratch:
        # Empty, so that the first start is cold; and shared, so that the others are not.
        cache = str(Path(scratch, "xla"))
        jax.config.update("jax_compilation_cache_dir", cache)
        environment = os.environ | {"JAX_COMPILATION_CACHE_DIR": cache}
        command = [sys.executable, "-m", "qa_jax", "train", "--config", options.config]
        command += ["train.epochs=1", "train.evaluations=1", *options.overrides, "--workdir"]
        cold, _ = _train([*command, f"{scratch}/cold"], environment, to_the_end=False)
        cached, elapsed = _train([*command, f"{scratch}/cached"], environment, to_the_end=True)
        steps, rows, alone = _bare_steps(Run(f"{scratch}/cached"))
    return {
        "device": jax.devices()[0].device_kind,
        "recipe": options.config,
        "overrides": options.overrides,
        "seconds_to_first_step": {"cold": cold, "cached": cached},
        "steps": steps,
        "seconds": elapsed,
        "questions_per_second": rows / elapsed,
        "share_of_bare_rate": alone / elapsed,
    }


def _train(
    command: list[str], environment: dict[str, str], *, to_the_end: bool
) -> tuple[float, float]:
    """Time the wait for the first step's line, and from there to the last step's."""
    began, lines = time.monotonic(), []
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        for line in process.stdout:
            if "questions/s" in line:
                lines.append(time.monotonic())
                if not to_the_end or " 00:00 left" in line:
                    process.kill()  # The dev set's scoring is no part of this.
    if not lines or (to_the_end and len(lines) < 2):
        raise SystemExit("error: training failed, or took only one step")
    return lines[0] - began, lines[-1] - lines[0]


def _bare_steps(run: Run) -> tuple[int, int, float]:
    """Return the run's steps after the first, their rows, and their time with inputs in place."""
    config = run.record().config
    weights = PureReader(config, run.vocabulary().table).initial_weights()
    trainer = Trainer(run, config, Checkpoint(Progress(), weights, {}))
    state, loader, steps = trainer.state, trainer.loader, trainer.steps
    with steps:
        steps.wait()
    last = max(entry["step"] for entry in run.read_log())
    plan = {step: loader.sampler.at(step) for step in range(1, last)}
    sample = {shape: step for step, (shape, _) in plan.items()}

    def repeat(inputs: Any, times: int) -> None:
        nonlocal state
        for _ in range(times):
            state, _ = steps.take_step(state, trainer.vectors, inputs, Signals(0.5, 0, 0))
        jax.block_until_ready(state)

    total = 0.0
    for shape, count in Counter(shape for shape, _ in plan.values()).items():
        inputs, times = (
            jax.device_put(loader.at(sample[shape], steps.splits)),
            min(count, max(_REPEATS, count // 10)),
        )
        repeat(inputs, 1)
        total += count * seconds(repeat, inputs, times) / times
    return len(plan), sum(int((rows >= 0).sum()) for _, rows in plan.values()), total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_recipe(parser)
    run_script(parser, measure)
