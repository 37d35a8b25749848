"""Time training steps with and without each of our kernels, or each of some XLA flags."""

import argparse
import dataclasses
import functools
from collections.abc import Container
from pathlib import Path
from typing import Any

from benchmarks.command import run_script
from benchmarks.contenders import add_race_arguments, race
from benchmarks.workload import add_shape_arguments, kernels_of, our_contender, tried_hardware
from qa_jax.config import load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.errors import UserError
from qa_jax.ops.hardware import Hardware
from qa_jax.training.introducing import describe_devices
from qa_jax.training.proving import AtAnyLength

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
        hardware = tried_hardware(config, shape)
        build = functools.partial(our_contender, config, shape)
        builds[recipe, AS_TRAINED] = functools.partial(build, hardware)
        if options.of == "flags":
            builds |= {(recipe, flag): functools.partial(build, hardware, flag) for flag in FLAGS}
        else:
            timed = {kernel for earlier in kernels.values() for kernel in earlier}
            variants = without_kernels(hardware, timed).items()
            builds |= {(recipe, name): functools.partial(build, one) for name, one in variants}
        kernels[recipe] = kernels_of(hardware)

    rates, failed = race(builds, rows, options.rounds, options.patience)
    steps: dict[str, dict[str, Any]] = {recipe: {} for recipe in configs}
    for recipe, name in builds:
        steps[recipe][name] = rates.get((recipe, name)) or {"failed": failed[recipe, name]}
    sizes = {"batch": rows, **shape._asdict()}
    return {"hardware": describe_devices(), "shape": sizes, "kernels": kernels, "steps": steps}


def without_kernels(hardware: Hardware, timed: Container[str]) -> dict[str, Hardware]:
    """Leave out all kernels, and then each in turn that has not been `timed` in another reader."""
    variants = {"without our kernels": dataclasses.replace(hardware, proven=frozenset(), lanes=0)}
    for kernel in kernels_of(hardware):
        kept = AtAnyLength(case for case in hardware.proven if case.kernel != kernel)
        if kept and kernel not in timed:
            variants[f"without {kernel}"] = dataclasses.replace(hardware, proven=kept)
    return variants


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("of", choices=("kernels", "flags"))
    parser.add_argument("recipes", nargs="+", metavar="RECIPE", help="a file, or a recipe's name")
    add_shape_arguments(parser)
    add_race_arguments(parser)
    run_script(parser, measure)
