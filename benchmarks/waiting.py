"""The CPU seconds of tracing and compiling that come before a first step on a card.

It needs jax[cuda12], but no GPU. It takes every kernel to pass its trial, and leaves out what only
a card can do: autotuning, and running the trials.
"""

import argparse
import resource
import subprocess
import sys
import time
from typing import Any

from benchmarks.offline import cases_on, count_step  # First: it keeps JAX from the card.

# isort: split

import jax

from benchmarks.cards import CARDS, Card, builds_cudnn
from benchmarks.command import run_script
from qa_jax.cli.arguments import add_recipe
from qa_jax.config import load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.errors import UserError
from qa_jax.ops.autotuning import trial
from qa_jax.ops.autotuning.problems import problem_of
from qa_jax.ops.autotuning.tuner import CHECKED_ROWS, by_kernel
from qa_jax.ops.dispatch import Backend, Case, Plan

_LONGEST = Shape(400, 64)  # Of the buckets for SQuAD's training questions.


def measure(options: argparse.Namespace) -> dict[str, Any]:
    jax.config.update("jax_enable_compilation_cache", False)
    config, card = (
        load_recipe(options.config).with_overrides(options.overrides),
        CARDS[options.card],
    )
    if card.hardware.has_tensor_kernels and not builds_cudnn(card):
        raise UserError("this needs JAX 0.10, since the trials use cuDNN's attention")
    began, cases = time.process_time(), cases_on(card, config)
    tried = [case for group in by_kernel(cases) for case in group]
    for case in tried:
        _compile_trial(case, config.train.batch_size if cases[case] == "timed" else None, card)
    seconds = {"trials": time.process_time() - began, "their_process": _start_up()}
    plan = Plan(passed=frozenset(case.at_any_length for case in cases))
    step = count_step(config, _LONGEST, card, plan=plan)
    seconds["first_bucket"] = step["trace_cpu_seconds"] + step["compile_cpu_seconds"]
    return {
        "recipe": options.config,
        "card": options.card,
        "trial_programs": 3 * len(tried),
        "cpu_seconds": {name: round(time) for name, time in seconds.items()},
        "total_cpu_seconds": round(sum(seconds.values())),
    }


def _compile_trial(case: Case, timed_rows: int | None, card: Card) -> None:
    problem, reference = (
        problem_of(case, timed_rows or CHECKED_ROWS),
        Backend(card.hardware, "reference"),
    )
    plain = Backend(card.hardware) if timed_rows else reference
    for backend, dtype in trial.forms(case, plain):
        trial.compiled(problem, backend, dtype, card.sharding())


def _start_up() -> float:
    """Time the start of the trials' process."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, "-c", f"import {trial.__name__}"], check=True)
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - sum(before[:2])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_recipe(parser)
    parser.add_argument("--card", default="h100", choices=CARDS)
    run_script(parser, measure)
