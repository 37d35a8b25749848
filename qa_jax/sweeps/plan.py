"""A plan: a TOML file that lists runs to train and compare. See docs/experiments.md."""

import itertools
import re
import shlex
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from qa_jax.errors import UserError, first_line

_DEFAULTS: dict[str, Any] = {
    "run": "",
    "overrides": "",
    "grid": {},
    "seeds": [0],
    "score_on": [],
    "held_out": [],
    "no_abstain": False,
    "against": "",
}


@dataclass(frozen=True)
class PlannedRun:
    """One row of a plan with one seed."""

    plan: str
    row: str
    recipe: str
    overrides: tuple[str, ...]
    seed: int
    sets: tuple[str, ...]  # Each gets a result. An empty name stands for the dev set.
    no_abstain: bool
    against: str  # The row that a table compares it with.

    @property
    def name(self) -> str:
        return f"{self.plan}.{self.row}.{self.seed}"


def read_plan(path: Path) -> list[PlannedRun]:
    """Read a plan's runs, in order of seed, and then as listed."""
    try:
        plan = tomllib.loads(path.read_text("utf-8-sig"))
        runs = [
            planned
            for row, entry in plan.pop("runs").items()
            for planned in _runs_of(
                path.stem, row, plan | (entry if isinstance(entry, dict) else {"run": entry})
            )
        ]
        if not runs:
            raise ValueError("it lists no run")
        if len({planned.name for planned in runs}) < len(runs):
            raise ValueError("two of its runs have the same name")
        if unknown := {planned.against for planned in runs} - {"", *(one.row for one in runs)}:
            raise ValueError(f"against = {unknown.pop()!r} names none of its runs")
    except KeyError as error:
        raise UserError(f"{path} is not a plan: {error} is missing") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not a plan: {first_line(error)}") from error
    runs = [replace(planned, against=planned.against or runs[0].row) for planned in runs]
    return sorted(runs, key=lambda planned: planned.seed)


def _runs_of(plan: str, row: str, given: dict[str, Any]) -> Iterator[PlannedRun]:
    options = _DEFAULTS | given
    for key, value in options.items():
        if key not in _DEFAULTS or type(value) is not type(_DEFAULTS[key]):
            raise ValueError(f"{key} = {value!r} is not understood")
    seeds, sets = options["seeds"], (*(options["score_on"] or [""]), *options["held_out"])
    if {type(seed) for seed in seeds} != {int} or {type(name) for name in sets} != {str}:
        raise ValueError("seeds must list whole numbers, and score_on and held_out names")
    if len({Path(name).stem for name in sets}) < len(sets):
        raise ValueError("the sets to score need different names")
    if not row.replace("_", "").replace("-", "").isalnum() or not options["run"].strip():
        raise ValueError(f"{row!r} needs a recipe, and a name of letters, digits, _ and -")
    recipe, *own = shlex.split(options["run"])
    for point in itertools.product(*_axes(options["grid"])):
        texts = [*shlex.split(options["overrides"]), *own, *point]
        by_key = {text.partition("=")[0]: text for text in texts}
        if "train.seed" in by_key:
            raise ValueError("give seeds = [...] in place of train.seed")
        name = "-".join([row, *(re.sub(r"[^\w.-]", "_", text.partition(".")[2]) for text in point)])
        for seed in dict.fromkeys(seeds):
            overrides = *by_key.values(), f"train.seed={seed}"
            yield PlannedRun(
                plan, name, recipe, overrides, seed, sets, options["no_abstain"], options["against"]
            )


def _axes(grid: dict[str, Any], section: str = "") -> Iterator[list[str]]:
    """Yield an override for each value of each setting of a grid, setting by setting."""
    for key, values in grid.items():
        if isinstance(values, dict):  # TOML reads model.width, without quotes, as a table.
            yield from _axes(values, f"{key}.")
        elif isinstance(values, list) and values:
            yield [f"{section}{key}={value}" for value in values]
        else:
            raise ValueError(f"the grid needs a list of values for {section}{key}")
