"""Training steps that are timed against each other, each in a process of its own.

So they compile side by side, share no library or flag, and one that fails takes no other with it.
"""

import argparse
import contextlib
import multiprocessing
import os
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from multiprocessing.connection import Connection
from typing import Any, TypeAlias

from benchmarks.timing import Stepper, rate_of, seconds, steps_in_a_second
from qa_jax.errors import first_line

Name: TypeAlias = tuple[str, str]  # A group of contenders, and one of them.
Build: TypeAlias = Callable[[], Stepper]  # It is pickled, and called in the contender's process.


class FailedError(Exception):
    """A contender raised an error, crashed, or did not answer in time."""


class Contender:
    def __init__(self, build: Build, patience: float) -> None:
        spawn = multiprocessing.get_context("spawn")
        self._pipe, theirs = spawn.Pipe()
        self._process = spawn.Process(target=_serve, args=(theirs,))
        self._process.start()
        theirs.close()
        self._build, self._patience = build, patience

    def start_compiling(self) -> None:
        self._ask(self._build)

    def seconds_for(self, steps: int) -> float:
        self._ask(steps)
        return self.answer()

    def answer(self) -> float:
        """Wait for the seconds that the last request took."""
        if not self._pipe.poll(max(0, self._deadline - time.monotonic())):
            raise FailedError(f"it had not finished a step after {self._patience:g} s")
        try:
            answer = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            raise FailedError(f"it crashed with code {self._process.exitcode}") from None
        if isinstance(answer, str):
            raise FailedError(answer)
        return answer

    def stop(self) -> None:
        self._process.kill()
        self._process.join()

    def _ask(self, request: Build | int) -> None:
        self._deadline = time.monotonic() + self._patience
        with contextlib.suppress(OSError):  # `answer` reports a crash.
            self._pipe.send(request)


def add_race_arguments(parser: argparse.ArgumentParser) -> None:
    meaning = "seconds that a contender may take to compile (default: 1800)"
    parser.add_argument("--patience", type=float, default=1800, help=meaning)


def race(
    builds: Mapping[Name, Build], rows: int, rounds: int, patience: float
) -> tuple[dict[Name, dict[str, float]], dict[Name, str]]:
    """Return each contender's rate, and why each of the others failed.

    None is timed until all have compiled. They then take turns, so that noise slows them alike.
    """
    running = {name: Contender(build, patience) for name, build in builds.items()}
    failed: dict[Name, str] = {}

    def each(measure: Callable[[Name, Contender], Any]) -> Iterator[tuple[Name, Any]]:
        for name, contender in list(running.items()):
            try:
                yield name, measure(name, contender)
            except FailedError as error:
                print(f"{name[1]!r} ({name[0]}) failed: {error}", file=sys.stderr)
                failed[name] = str(error)
                running.pop(name).stop()

    try:
        for contender in running.values():
            contender.start_compiling()
        compiling = dict(each(lambda _, one: one.answer()))
        steps = dict(each(lambda _, one: steps_in_a_second(one.seconds_for)))
        turns = [dict(each(lambda name, one: one.seconds_for(steps[name]))) for _ in range(rounds)]
    finally:
        for contender in running.values():
            contender.stop()
    rates = {
        name: rate_of(rows * steps[name], [turn[name] for turn in turns])
        | {"compile_seconds": compiling[name]}
        for name in running
    }
    for (group, name), rate in rates.items():  # The log keeps them if no comparison can be made.
        print(f"{name!r} ({group}): {rate}", file=sys.stderr)
    return rates, failed


def _serve(pipe: Connection) -> None:
    """Build a step and take it once, and then take as many steps as are asked for."""
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # The parent's output is its result.
    with contextlib.suppress(EOFError, BrokenPipeError):  # The parent was killed.
        build = pipe.recv()
        try:
            pipe.send(seconds(stepper := build(), 1))
            while True:
                pipe.send(seconds(stepper, pipe.recv()))
        except (EOFError, BrokenPipeError):
            raise
        except Exception as error:
            traceback.print_exc()
            pipe.send(first_line(error))
