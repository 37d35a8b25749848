"""The CPU seconds of tracing and compiling that come before a first step on a card.

It needs jax[cuda12], but no GPU. It takes every kernel to pass its trial, and leaves out what only
a card can do: autotuning, and running the trials.
"""

import argparse
import dataclasses
import resource
import subprocess
import sys
import time
from typing import Any

from benchmarks.offline import count_step  # First, as it keeps JAX from looking for the card.

# isort: split

import jax
import jax.numpy as jnp

from benchmarks.cards import CARDS, Card, builds_cudnn
from benchmarks.command import run_script
from benchmarks.workload import random_loader, word_table
from qa_jax.cli.arguments import add_recipe
from qa_jax.config import load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.errors import UserError
from qa_jax.models.pure import PureReader
from qa_jax.ops.backend import Backend
from qa_jax.ops.hardware import CUDNN, Case
from qa_jax.ops.kernels.cases import problem_of
from qa_jax.training import proving, trial

_LONGEST = Shape(400, 64)  # Of the buckets for SQuAD's training questions.


def measure(options: argparse.Namespace) -> dict[str, Any]:
    jax.config.update("jax_enable_compilation_cache", False)
    config, card = (
        load_recipe(options.config).with_overrides(options.overrides),
        CARDS[options.card],
    )
    if card.hardware.has_tensor_kernels and not builds_cudnn(card):
        raise UserError("this needs JAX 0.10, since the trials use cuDNN's attention")
    batches = [proving.longest_batch(random_loader(config, _LONGEST).features, config.data)]
    began = time.process_time()
    cases = proving.cases_in(
        PureReader(config, word_table(config)), config.train, card.hardware, batches
    )
    tried = proving.longest_of_each(cases)
    for case in tried:
        _compile_trial(case, config.train.batch_size, card)
    seconds = {"trials": time.process_time() - began, "their_process": _start_up()}
    proven = dataclasses.replace(card.hardware, proven=proving.AtAnyLength(cases))
    step = count_step(config, _LONGEST, card, hardware=proven)
    seconds["first_bucket"] = step["trace_cpu_seconds"] + step["compile_cpu_seconds"]
    return {
        "recipe": options.config,
        "card": options.card,
        "trial_programs": 3 * len(tried),
        "cpu_seconds": {name: round(time) for name, time in seconds.items()},
        "total_cpu_seconds": round(sum(seconds.values())),
    }


def _compile_trial(case: Case, rows: int, card: Card) -> None:
    contenders: Any = ("experimental", "auto")
    if case.kernel == CUDNN:
        case, rows, contenders = (
            case._replace(kernel="attention"),
            proving.CUDNN_ROWS,
            ("auto", "reference"),
        )
    problem = problem_of(case, rows)
    forms = (*((name, jnp.bfloat16) for name in contenders), ("reference", jnp.float32))
    for kernels, dtype in forms:
        trial.compiled(problem, Backend(card.hardware, kernels), dtype, card.sharding())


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
