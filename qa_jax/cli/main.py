"""The `qa-jax` command."""

import argparse
import atexit
import gc
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import NoReturn

import qa_jax
from qa_jax.cli import (
    ask,
    check,
    compare,
    distill,
    evaluate,
    export,
    extract,
    fit,
    index,
    kernels,
    predict,
    prepare,
    serve,
    sweep,
    train,
)
from qa_jax.cli.terminal import printable, show_logs
from qa_jax.data.text import tokenizer
from qa_jax.errors import UserError, first_line, is_out_of_memory
from qa_jax.files import writing
from qa_jax.training.budget import InterruptedRunError

_COMMANDS = {
    "check": check,
    "prepare": prepare,
    "train": train,
    "distill": distill,
    "eval": evaluate,
    "compare": compare,
    "sweep": sweep,
    "ask": ask,
    "index": index,
    "extract": extract,
    "fit": fit,
    "serve": serve,
    "predict": predict,
    "export": export,
    "kernels": kernels,
}
# No code of the user's needs NLTK in these, unless it comes with --include.
_ANSWERING = (ask, compare, evaluate, extract, predict, serve)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"error: {printable(message)} (see --help)\n")


def main(arguments: Sequence[str] | None = None, command: str | None = None) -> int:
    """Run `command`, or the one that the arguments start with, and return the exit code."""
    words = list(sys.argv[1:] if arguments is None else arguments)
    program = None
    if command is None:
        command = _command_parser().parse_args(words[:1]).command
        program, words = f"qa-jax {command}", words[1:]
    module = _COMMANDS[command]
    parser = _Parser(program, description=module.__doc__, allow_abbrev=False)
    module.add_arguments(parser)
    options = parser.parse_intermixed_args(words)
    if arguments is None and module in _ANSWERING and not options.include:
        # NLTK would spend a quarter of the start on importing this, for measures that we never use.
        tokenizer.HIDDEN_FROM_NLTK.add("scipy.stats")

    # Garbage collection, mostly among the libraries' objects, would be a third of a short command.
    if arguments is None and module not in (train, distill, fit, serve):
        gc.set_threshold(10_000, 100)
        atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):  # A terminal's encoding may lack a user's letter.
        sys.stdout.reconfigure(errors="backslashreplace", line_buffering=True)
    # Training's messages are its output. Other commands keep standard output for their results.
    stream = sys.stdout if module in (train, fit) else sys.stderr
    with show_logs(stream, logging.WARNING if module is ask else logging.INFO):
        try:
            with writing("standard output"):  # Each file that we write has been named by now.
                return module.run(options) or 0
        except InterruptedRunError as stop:
            logging.getLogger(__name__).info("%s", stop)
            return stop.exit_code
        except KeyboardInterrupt:
            return 130
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # Or exit flushes again.
            return 141
        except Exception as error:
            if (message := _explain(error, training=module in (train, distill, fit))) is None:
                raise
            if message.startswith("standard output:"):
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            print(f"error: {printable(message)}", file=sys.stderr)
            return 1


def _command_parser() -> argparse.ArgumentParser:
    parser = _Parser("qa-jax", description="Extractive question answering in JAX.")
    parser.add_argument("--version", action="version", version=f"qa-jax {qa_jax.__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in _COMMANDS.items():
        commands.add_parser(name, help=module.__doc__)
    return parser


def _explain(error: Exception, *, training: bool) -> str | None:
    """Describe in one line a problem that the user can mend. A fault of ours gets None."""
    if isinstance(error, UserError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else first_line(error)
    if is_out_of_memory(error):
        batch = "train.batch_size (and raise train.accumulate as much), or " * training
        return f"out of memory ({first_line(error)}): lower {batch}data.window"
    if "RESOURCE_EXHAUSTED" in str(error):
        return (
            f"a kernel does not fit on this card ({first_line(error)}); try train.kernels=reference"
        )
    for_text = "spacy", "nltk", "tensorflow_datasets"
    if isinstance(error, ModuleNotFoundError) and error.name in for_text:
        return f"reading text needs {error.name}; without it, use data.prepared and its sets"
    return None
