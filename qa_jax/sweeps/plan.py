"""A plan: a TOML file that lists runs to train and compare. See docs/experiments.md."""

import shlex
import tomllib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qa_jax.errors import UserError, first_line


@dataclass(frozen=True)
class PlannedRun:
    """One row of a plan with one seed."""

    plan: str
    row: str
    recipe: str
    overrides: tuple[str, ...]
    seed: int
    score_on: tuple[str, ...]  # Sets to score once, after training.
    no_abstain: bool

    @property
    def sets(self) -> tuple[str, ...]:
        """Each gets a result. An empty name stands for the dev set."""
        return self.score_on or ("",)

    @property
    def name(self) -> str:
        return f"{self.plan}.{self.row}.{self.seed}"


def read_plan(path: Path) -> list[PlannedRun]:
    """In order of seed, and then as listed."""
    try:
        plan = tomllib.loads(path.read_text("utf-8-sig"))
        rows = plan.pop("runs")
        if not rows:
            raise ValueError("it lists no run")
        runs = [
            planned
            for row, entry in rows.items()
            for planned in _seeded_runs(
                path.stem, row, entry if isinstance(entry, dict) else {"run": entry}, plan
            )
        ]
    except KeyError as error:
        raise UserError(f"{path} is not a plan: {error} is missing") from error
    except (ValueError, TypeError, AttributeError) as error:
        raise UserError(f"{path} is not a plan: {first_line(error)}") from error
    return sorted(runs, key=lambda planned: planned.seed)


def _seeded_runs(plan: str, row: str, entry: dict, shared: dict) -> list[PlannedRun]:
    defaults = {"run": "", "overrides": "", "seeds": [0], "score_on": [], "no_abstain": False}
    options: dict[str, Any] = defaults | shared | entry
    for key, value in options.items():
        if key not in defaults or type(value) is not type(defaults[key]):
            raise ValueError(f"{key} = {value!r} is not understood")
    seeds, sets = options["seeds"], options["score_on"]
    if {type(seed) for seed in seeds} != {int} or {type(name) for name in sets} - {str}:
        raise ValueError("seeds must list whole numbers, and score_on names")
    if len({Path(name).stem for name in sets}) < len(sets):
        raise ValueError("the sets of score_on need different names")
    if not row.replace("_", "").replace("-", "").isalnum() or not options["run"].strip():
        raise ValueError(f"{row!r} needs a recipe, and a name of letters, digits, _ and -")
    recipe, *own = shlex.split(options["run"])
    by_key = {text.partition("=")[0]: text for text in [*shlex.split(options["overrides"]), *own]}
    if "train.seed" in by_key:
        raise ValueError("give seeds = [...] in place of train.seed")
    return [
        PlannedRun(
            plan,
            row,
            recipe,
            (*by_key.values(), f"train.seed={seed}"),
            seed,
            tuple(sets),
            options["no_abstain"],
        )
        for seed in dict.fromkeys(seeds)
    ]
