"""Time our training step beside the same model in PyTorch, on whatever device is present."""

import argparse
import functools
import importlib.metadata
import importlib.util
import os
import sys
import time
from pathlib import Path
from typing import Any

if not __package__:  # Run as a script: let it find its neighbours, and the checkout's qa_jax.
    sys.path[0] = str(Path(__file__).parent.parent)

# Both frameworks get one card, and the same one, on a machine with several.
os.environ["CUDA_VISIBLE_DEVICES"] = os.environ.get("CUDA_VISIBLE_DEVICES", "0").partition(",")[0]

import jax

from benchmarks.command import run_script
from benchmarks.contenders import Build, Name, add_race_arguments, race
from benchmarks.torch_forms import forms, torch_contender
from benchmarks.workload import (
    add_shape_arguments,
    kernels_of,
    our_contender,
    plan_for,
    random_workload,
    word_table,
)
from qa_jax.cli.arguments import add_recipe
from qa_jax.config import Config, load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.errors import UserError
from qa_jax.models import BertConfig, BiDAFConfig, QANetConfig
from qa_jax.models.pure import PureReader
from qa_jax.ops.dispatch import Plan
from qa_jax.ops.hardware import present_hardware
from qa_jax.training.devices import describe_devices

_OURS = "qa_jax"


def compare(options: argparse.Namespace) -> dict[str, Any]:
    config = load_recipe(options.config).with_overrides(options.overrides)
    _require_a_twin(config)
    shape, rows = Shape(options.context, options.question), config.train.batch_size
    own, *others = dict.fromkeys([config.train.optimizer, *["adamw"] * options.adamw_too])
    began = time.monotonic()
    plan = plan_for(config, shape)  # First, as the trials need the card to themselves.
    trial_seconds = time.monotonic() - began
    builds = _contenders(config, shape, plan, [own, *others], options.form)
    rates, failed = race(builds, rows, options.rounds, options.patience)
    width = (word_table(config).encoder or config.model).width
    return {
        "device": jax.devices()[0].device_kind,
        "hardware": describe_devices(),
        "recipe": Path(options.config).stem,
        "overrides": options.overrides,
        "optimizer": own,
        "shape": {"batch": rows, **shape._asdict(), "width": width},
        "trial_seconds": trial_seconds,
        **outcome(own, rates, failed, plan),
        **(adamw_outcome(rates, failed, plan) if others else {}),
    }


def adamw_outcome(
    rates: dict[Name, dict[str, float]], failed: dict[Name, str], plan: Plan
) -> dict[str, Any]:
    """Add the comparison with AdamW, whose failure must not cost the recipe's own."""
    try:
        return {"adamw": outcome("adamw", rates, failed, plan)}
    except UserError as error:
        return {"adamw_failed": str(error)}


def outcome(
    optimizer: str, rates: dict[Name, dict[str, float]], failed: dict[Name, str], plan: Plan
) -> dict[str, Any]:
    """Set our rate beside the fastest form's, and name each form that failed."""
    theirs, failures = (
        {name: value for (group, name), value in found.items() if group == optimizer}
        for found in (rates, failed)
    )
    if not (ours := theirs.pop(_OURS, None)) or not theirs:
        reasons = "; ".join(f"{name!r} failed ({reason})" for name, reason in failures.items())
        raise UserError(f"there is nothing to compare with {optimizer}: {reasons}")
    fastest = max(theirs, key=lambda name: theirs[name]["questions_per_second"])
    version = importlib.metadata.version("torch")
    return {
        "speedup": ours["questions_per_second"] / theirs[fastest]["questions_per_second"],
        "jax": {**ours, "version": jax.__version__, "kernels": kernels_of(plan)},
        "torch": {**theirs[fastest], "form": fastest, "version": version},
        "torch_forms": theirs,
        "failed_forms": failures,
    }


def _contenders(
    config: Config,
    shape: Shape,
    plan: Plan,
    optimizers: list[str],
    wanted: list[str] | None,
) -> dict[Name, Build]:
    hardware = present_hardware()
    known = forms(config.model, on_gpu=not hardware.is_cpu)
    if not (names := [name for name in known if not wanted or name in wanted]):
        raise UserError(f"no PyTorch form to time; --form takes {', '.join(map(repr, known))}")
    narrow = hardware.compute_dtype(config.train.precision) != "float32"
    reader, workload = PureReader(config, word_table(config)), random_workload(config, shape)
    weights = {} if config.model.pretrained else jax.device_get(reader.initial_weights())
    device, builds = "cpu" if hardware.is_cpu else "cuda", {}
    for optimizer in optimizers:
        one = config.with_settings({"train.optimizer": optimizer})
        builds[optimizer, _OURS] = functools.partial(our_contender, one, shape, plan)
        for name in names:
            form = known[name]._replace(narrow=known[name].narrow or narrow)
            arguments = one, workload, weights, form, device
            builds[optimizer, name] = functools.partial(torch_contender, *arguments)
    return builds


def describe(results: dict[str, Any]) -> str:
    lines = []
    for optimizer, found in ((results["optimizer"], results), ("adamw", results.get("adamw"))):
        if not found:
            continue
        theirs = {f"PyTorch, {name}": rate for name, rate in found["torch_forms"].items()}
        lines += [
            f"{name:40}{r['questions_per_second']:10,.1f} questions/s ({r['slowest']:,.1f} to "
            f"{r['fastest']:,.1f}), first step after {r['compile_seconds']:.0f} s"
            for name, r in ({_OURS: found["jax"]} | theirs).items()
        ]
        lines += [f"PyTorch, {name}, failed: {why}" for name, why in found["failed_forms"].items()]
        which = "form that ran" if found["failed_forms"] else "form"
        lines.append(
            f"{found['speedup']:.2f}x PyTorch's fastest {which}, "
            f"with {optimizer} on {results['device']}"
        )
    return "\n".join(filter(None, [*lines, results.get("adamw_failed")]))


def _require_a_twin(config: Config) -> None:
    features = config.embedding
    if type(config.model) not in (QANetConfig, BiDAFConfig, BertConfig):
        raise UserError(
            "the PyTorch baseline has QANet, BiDAF and BERT; time others with benchmarks.step"
        )
    for library in ("torch", *["transformers"] * bool(config.model.pretrained)):
        if not importlib.util.find_spec(library):
            raise UserError(f'the baseline needs {library}: pip install ".[benchmarks]"')
    if features.tags or features.frequency != "off" or features.separate_width:
        raise UserError("the PyTorch baseline embeds words, characters and exact match alone")
    if config.train.optimizer not in ("adamw", "muon"):
        raise UserError("the PyTorch baseline needs train.optimizer=adamw or muon")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    add_recipe(parser)
    add_shape_arguments(parser)
    add_race_arguments(parser)
    parser.add_argument("--form", action="append", help="time only this PyTorch form; repeatable")
    parser.add_argument("--adamw-too", action="store_true", help="also with AdamW on both sides")
    run_script(parser, compare, describe)
