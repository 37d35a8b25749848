"""Any reader's training step: speed, memory, share of the device's peak, and where time goes."""

import argparse
import functools
import gzip
import json
import math
import re
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Jaxpr, jaxprs_in_params

from benchmarks.command import run_script
from benchmarks.timing import rate_of, seconds, steps_in_a_second
from benchmarks.workload import (
    OurStep,
    Workload,
    add_shape_arguments,
    kernels_of,
    plan_for,
    random_workload,
    word_table,
)
from qa_jax.cli.arguments import add_recipe
from qa_jax.config import Config, load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.models.contract import Mode
from qa_jax.models.pure import PureReader, Weights
from qa_jax.training.step import summed_losses


def measure(options: argparse.Namespace) -> dict[str, Any]:
    config = load_recipe(options.config).with_overrides(options.overrides)
    shape, rows = Shape(options.context, options.question), config.train.batch_size
    workload = random_workload(config, shape)
    step = OurStep(config, shape, plan := plan_for(config, shape))
    compile_seconds = seconds(step, 1)
    steps = steps_in_a_second(functools.partial(seconds, step))
    rate = rate_of(rows * steps, [seconds(step, steps) for _ in range(options.rounds)])
    achieved = matrix_flops(config, workload) * rate["questions_per_second"] / rows
    peak = peak_flops(step.hardware.compute_dtype(config.train.precision))
    return {
        "device": jax.devices()[0].device_kind,
        "recipe": options.config,
        "overrides": options.overrides,
        "shape": {"batch": rows, **shape._asdict()},
        **rate,
        "our_kernels": kernels_of(plan),
        "milliseconds": 1000 * rows / rate["questions_per_second"],
        "compile_seconds": compile_seconds,
        "peak_megabytes": step.peak_bytes() / 1e6,
        "peak_teraflops": peak / 1e12,
        "share_of_peak": achieved / peak,
        **profile(step),
    }


def matrix_flops(config: Config, workload: Workload) -> int:
    """Count the matrix products of both passes, in the plain implementations."""
    forward = PureReader(config, word_table(config))
    trained = {name: forward.shapes[name] for name in forward.trained}
    batch = workload.batch.with_vectors(workload.vectors)

    def loss(weights: Weights, frozen: Weights) -> jax.Array:
        logits = forward(frozen | weights, batch, Mode(kernels="reference"))
        return summed_losses(logits, workload.labels)["spans"]

    return _count(jax.make_jaxpr(jax.grad(loss))(trained, forward.shapes).jaxpr)


def peak_flops(dtype: jnp.dtype) -> float:
    """Measure the device's peak, as the best rate of one large matrix product."""
    size = 2048 if jax.default_backend() == "cpu" else 16384
    matrix = jax.random.normal(jax.random.key(0), (size, size), dtype)
    return (
        2 * size**3 / min(seconds(lambda: (matrix @ matrix).block_until_ready()) for _ in range(6))
    )


def profile(step: OurStep) -> dict[str, Any]:
    """Count one step's kernels, and each kind's share of their time."""
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, create_perfetto_trace=True):
            step(1)
        trace = next(Path(folder).rglob("perfetto_trace.json.gz"))
        events = json.loads(gzip.decompress(trace.read_bytes()))["traceEvents"]
    kernels = [event for event in events if "hlo_op" in event.get("args", {})]
    times: Counter[str] = Counter()
    for event in kernels:
        times[re.sub(r"[._]\d+|\.clone", "", event["name"])[:60]] += event["dur"]
    shares = {name: round(time / times.total(), 3) for name, time in times.most_common(30)}
    return {"kernels": len(kernels), "time_by_kind_of_kernel": shares}


def _count(jaxpr: Jaxpr) -> int:
    total = 0
    for equation in jaxpr.eqns:
        if equation.primitive.name == "dot_general":
            (contracted, _), _ = equation.params["dimension_numbers"]
            depth = math.prod(equation.invars[0].aval.shape[axis] for axis in contracted)
            total += 2 * depth * equation.outvars[0].aval.size
        repeats = equation.params.get("length", 1)  # A scan's.
        total += repeats * sum(map(_count, jaxprs_in_params(equation.params)))
    return total


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_recipe(parser)
    add_shape_arguments(parser)
    run_script(parser, measure)
