"""Time training steps with and without each of our kernels, or each of some XLA flags."""

import argparse
import dataclasses
import functools
from collections.abc import Container
from pathlib import Path
from typing import Any

from benchmarks.command import run_script
from benchmarks.contenders import add_race_arguments, race
from benchmarks.workload import (
    add_shape_arguments,
    kernel_name,
    kernels_of,
    our_contender,
    plan_for,
)
from qa_jax.config import load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.errors import UserError
from qa_jax.ops.dispatch import Plan
from qa_jax.training.devices import describe_devices

AS_TRAINED = "as it trains"
FLAGS = (
    # The autotuner times hundreds of fusions for each bucket, which may not repay the wait.
    "--xla_gpu_experimental_enable_fusion_autotuner=false",
    "--xla_gpu_autotune_level=0",
    # By default, loops and convolutions are left out of CUDA graphs.
    "--xla_gpu_enable_command_buffer=+WHILE,+CONVOLUTION",
    # The commands turn the merging of matrix products off.
    "--xla_gpu_dot_merger_threshold_mb=32",
)


def measure(options: argparse.Namespace) -> dict[str, Any]:
    configs = {Path(name).stem: load_recipe(name) for name in options.recipes}
    rows, *others = {config.train.batch_size for config in configs.values()}
    if others:
        raise UserError("the recipes must have the same train.batch_size")
    shape, builds, kernels = Shape(options.context, options.question), {}, {}
    for recipe, config in configs.items():
        plan, build = plan_for(config, shape), functools.partial(our_contender, config, shape)
        builds[recipe, AS_TRAINED] = functools.partial(build, plan)
        if options.of == "flags":
            builds |= {(recipe, flag): functools.partial(build, plan, flag) for flag in FLAGS}
        else:
            timed = {kernel for earlier in kernels.values() for kernel in earlier}
            variants = without_kernels(plan, timed).items()
            builds |= {(recipe, name): functools.partial(build, one) for name, one in variants}
        kernels[recipe] = kernels_of(plan)

    rates, failed = race(builds, rows, options.rounds, options.patience)
    steps: dict[str, dict[str, Any]] = {recipe: {} for recipe in configs}
    for recipe, name in builds:
        steps[recipe][name] = rates.get((recipe, name)) or {"failed": failed[recipe, name]}
    sizes = {"batch": rows, **shape._asdict()}
    return {"hardware": describe_devices(), "shape": sizes, "kernels": kernels, "steps": steps}


def without_kernels(plan: Plan, timed: Container[str]) -> dict[str, Plan]:
    """Leave out all kernels, and then each in turn that has not been `timed` in another reader."""
    variants = {"without our GPU kernels": dataclasses.replace(plan, passed=frozenset())}
    for name in kernels_of(plan):
        kept = frozenset(case for case in plan.passed if kernel_name(case) != name)
        if kept and name not in timed:
            variants[f"without {name}"] = dataclasses.replace(plan, passed=kept)
    return variants


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("of", choices=("kernels", "flags"))
    parser.add_argument("recipes", nargs="+", metavar="RECIPE", help="a file, or a recipe's name")
    add_shape_arguments(parser)
    add_race_arguments(parser)
    run_script(parser, measure)
