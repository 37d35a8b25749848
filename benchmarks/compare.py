"""Time our training step beside the same model in PyTorch, on whatever device is present."""

import argparse
import importlib.util
import sys
from pathlib import Path
from typing import Any

if not __package__:  # Run as a script: let it find its neighbours, and the checkout's qa_jax.
    sys.path[0] = str(Path(__file__).parent.parent)

import jax
import torch

from benchmarks.command import run_script
from benchmarks.torch_readers import READERS
from benchmarks.torch_step import TorchStep, forms
from benchmarks.workload import (
    OurStep,
    add_shape_arguments,
    random_workload,
    rates,
    seconds,
    word_table,
)
from qa_jax.cli.arguments import add_recipe
from qa_jax.config import Config, load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.errors import UserError, first_line
from qa_jax.models import BertConfig


def compare(options: argparse.Namespace) -> dict[str, Any]:
    config = load_recipe(options.config).with_overrides(options.overrides)
    on_gpu = jax.default_backend() == "gpu"
    _require_a_twin(config)
    if on_gpu != torch.cuda.is_available():
        raise UserError("only one of JAX and PyTorch can use the GPU, so they cannot be compared")
    shape = Shape(options.context, options.question)
    workload = random_workload(config, shape)

    steppers: dict[str, Any] = {"jax": OurStep(config, shape)}
    compiling = {"jax": seconds(steppers["jax"], 1)}
    for name, form in forms(config.model, on_gpu=on_gpu).items():
        if options.form and name not in options.form:
            continue
        print(f"Preparing PyTorch: {name}", file=sys.stderr)
        try:
            steppers[name] = TorchStep(config, workload, form, "cuda" if on_gpu else "cpu")
            compiling[name] = seconds(steppers[name], 1)
        except Exception as error:  # Going on without it could flatter us.
            raise UserError(
                f"PyTorch's {name!r} variant failed ({first_line(error)}); see --form"
            ) from error

    timed = rates(steppers, config.train.batch_size, options.rounds)
    theirs = {name: {**rate, "compile_seconds": compiling[name]} for name, rate in timed.items()}
    ours = theirs.pop("jax")
    if not theirs:
        raise UserError("no PyTorch variant to time; see --form")
    width = (word_table(config).encoder or config.model).width
    fastest = max(theirs, key=lambda name: theirs[name]["questions_per_second"])
    return {
        "speedup": ours["questions_per_second"] / theirs[fastest]["questions_per_second"],
        "device": jax.devices()[0].device_kind,
        "recipe": options.config,
        "overrides": options.overrides,
        "shape": {"batch": config.train.batch_size, **shape._asdict(), "width": width},
        "jax": {**ours, "version": jax.__version__, "kernels": steppers["jax"].kernels},
        "torch": {**theirs[fastest], "form": fastest, "version": torch.__version__},
        "torch_forms": theirs,
    }


def describe(results: dict[str, Any]) -> str:
    contenders = {"qa_jax": results["jax"]} | {
        f"PyTorch, {k}": v for k, v in results["torch_forms"].items()
    }
    lines = [
        f"{name:40}{r['questions_per_second']:10,.1f} questions/s ({r['slowest']:,.1f} to "
        f"{r['fastest']:,.1f}), first step after {r['compile_seconds']:.0f} s"
        for name, r in contenders.items()
    ]
    return "\n".join(
        [*lines, f"{results['speedup']:.2f}x the fastest PyTorch variant, on {results['device']}"]
    )


def _require_a_twin(config: Config) -> None:
    features = config.embedding
    if type(config.model) not in (*READERS, BertConfig):
        raise UserError(
            "the PyTorch baseline has QANet, BiDAF and BERT; time others with benchmarks.step"
        )
    if config.model.pretrained and not importlib.util.find_spec("transformers"):
        raise UserError("the baseline for BERT needs transformers")
    if features.tags or features.frequency != "off" or features.separate_width:
        raise UserError("the PyTorch baseline embeds words, characters and exact match alone")
    if config.train.optimizer not in ("adamw", "muon"):
        raise UserError("the PyTorch baseline needs train.optimizer=adamw or muon")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_recipe(parser)
    add_shape_arguments(parser)
    parser.add_argument(
        "--form", action="append", help="time only this PyTorch variant; repeatable"
    )
    run_script(parser, compare, describe)
