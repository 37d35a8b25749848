"""Compile the trainer's step for an NVIDIA card that is not there, and count what it would do.

It needs jax[cuda12], but no GPU and no driver. Nothing runs, so these are counts and never times.
"""

import argparse
import dataclasses
import os
import time
from collections import Counter
from collections.abc import Iterable
from functools import partial
from typing import Any

os.environ["JAX_PLATFORMS"] = "cpu"  # Or JAX would look for the card.

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from benchmarks.cards import CARDS, Card, builds_cudnn
from benchmarks.command import run_script
from benchmarks.counts import Launch, launches_in
from benchmarks.workload import add_shape_arguments, random_loader, word_table
from qa_jax.cli.arguments import add_include, add_recipe, included
from qa_jax.config import Config, load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.errors import UserError
from qa_jax.models.pure import PureReader
from qa_jax.ops.autotuning.tuner import recorded_cases
from qa_jax.ops.dispatch import Autotuning, Case, Plan
from qa_jax.ops.hardware import peak_bytes
from qa_jax.training.compilation import fit_buckets
from qa_jax.training.loader import MicroBatches
from qa_jax.training.state import state_shapes
from qa_jax.training.step import AXIS, Signals, make_step
from qa_jax.training.trainer import trace_reader


def count_step(
    config: Config, shape: Shape, card: Card, gpus: int = 1, plan: Plan = Plan()
) -> dict[str, Any]:
    hardware, reader = card.hardware, PureReader(config, word_table(config))
    loader = random_loader(config, shape)
    if lacks_cudnn := hardware.has_tensor_kernels and not builds_cudnn(card):
        cases = cases_on(card, config)
        failed = frozenset(case.at_any_length for case in cases if cases[case] == "checked")
        plan = dataclasses.replace(plan, failed=failed)
    step, mesh = make_step(reader, config, hardware, plan), Mesh(card.devices(gpus), (AXIS,))
    shared, own = PartitionSpec(), PartitionSpec(AXIS)
    # What pmap does, over devices that it cannot be given.
    parallel = jax.shard_map(
        lambda state, vectors, *rest: step(state, vectors, *jax.tree.map(lambda x: x[0], rest)),
        mesh=mesh,
        in_specs=(shared, shared, own, own),
        out_specs=shared,
        check_vma=False,
    )
    tracing = 0.0

    def placed(tree: Any, spec: PartitionSpec) -> Any:
        def outline(x: Any) -> jax.ShapeDtypeStruct:
            size = (gpus, *x.shape[1:]) if spec == own else x.shape
            return jax.ShapeDtypeStruct(size, x.dtype, sharding=NamedSharding(mesh, spec))

        return jax.tree.map(outline, tree)

    def lower(shape: Shape, split: MicroBatches) -> Any:
        nonlocal tracing
        began = time.process_time()
        constant = placed((state_shapes(reader, config), loader.features.vectors), shared)
        varying = placed((loader.filler(shape, split), Signals(*np.zeros((3, 1), np.float32))), own)
        lowered = jax.jit(parallel, donate_argnums=0).lower(*constant, *varying)
        tracing += time.process_time() - began
        return lowered

    began, rows = time.process_time(), config.train.batch_size
    fitted = fit_buckets(lower, {shape: rows}, rows * config.train.accumulate, hardware)
    split, program = fitted[shape]
    compiling, hlo = time.process_time() - began - tracing, program.as_text()
    launches = list(launches_in(hlo))
    looped = [
        inner for one in launches if one.loop_body for inner in launches_in(hlo, one.loop_body)
    ]
    return {
        "lacks_cudnn": lacks_cudnn,
        "launches": len(launches),
        "gigabytes_moved": _gigabytes(launches),
        "peak_gigabytes": round(peak_bytes(program) / 1e9, 2),
        "compile_cpu_seconds": round(compiling),
        "trace_cpu_seconds": round(tracing),
        "micro_batches": split.number,
        "in_loop_bodies": [len(looped), _gigabytes(looped)],
        "by_site": _totals(launches, "site"),
        "by_kind": _totals(launches, "kind"),
    }


def cases_on(card: Card, config: Config) -> dict[Case, Autotuning]:
    """List what autotuning would try on this card."""
    reader, loader = PureReader(config, word_table(config)), random_loader(config, Shape(16, 8))
    return recorded_cases(partial(trace_reader, reader, config, card.hardware, loader.features))


def measure(options: argparse.Namespace) -> dict[str, Any]:
    if min(options.gpus, options.context - 1, options.question) < 1:
        raise UserError("--gpus and --question must be from 1, and --context from 2")
    jax.config.update("jax_enable_compilation_cache", False)  # Compiling is being measured.
    included(options)
    config = load_recipe(options.config).with_overrides(options.overrides)
    shape = Shape(options.context, options.question)
    asked = {"recipe": options.config, "overrides": options.overrides, "card": options.card}
    asked |= {"gpus": options.gpus, "batch": config.train.batch_size, **shape._asdict()}
    return (
        asked
        | {"jax": jax.__version__}
        | count_step(config, shape, CARDS[options.card], options.gpus)
    )


def describe(results: dict[str, Any]) -> str:
    lines = [
        "{recipe} on {gpus} x {card}, at batch {batch}, context {context} and question {question}",
        "{launches:,} launches read and write {gigabytes_moved} GB",
        "Memory peaks at {peak_gigabytes} GB",
        "Loops count once there. One turn of each is {in_loop_bodies[0]:,} launches and "
        "{in_loop_bodies[1]} GB more",
        "Micro-batches, which are a loop where there are several: {micro_batches}",
        "Tracing took {trace_cpu_seconds} CPU seconds here, and compiling {compile_cpu_seconds}",
    ]
    lines = [line.format_map(results) for line in lines]
    if results["lacks_cudnn"]:
        lines.append("This JAX cannot build cuDNN's attention without a card, so XLA's stands in")
    for title, key in (("Part of the step", "by_site"), ("Kind of launch", "by_kind")):
        lines.append(f"\n{title:40}{'Launches':>10}{'GB':>8}")
        lines += [f"{name:40}{n:10,}{size:8.2f}" for name, (n, size) in results[key].items()]
    return "\n".join(lines)


def _gigabytes(launches: Iterable[Launch]) -> float:
    return round(sum(launch.bytes for launch in launches) / 1e9, 2)


def _totals(launches: list[Launch], field: str) -> dict[str, tuple[int, float]]:
    """Total the launches and gigabytes by a field, the most bytes first."""
    totals = {
        name: (count, _gigabytes(one for one in launches if getattr(one, field) == name))
        for name, count in Counter(getattr(one, field) for one in launches).items()
    }
    return dict(sorted(totals.items(), key=lambda item: -item[1][1]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_recipe(parser)
    add_include(parser)
    parser.add_argument("--card", default="h100", choices=CARDS)
    parser.add_argument("--gpus", type=int, default=1, metavar="N")
    add_shape_arguments(parser, timed=False)
    run_script(parser, measure, describe)
