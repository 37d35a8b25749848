"""Print the tables of some plans; or with none, rewrite the docs' tables and plot."""

import argparse
import re
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from experiments.results import (
    COMPARED_RECIPES,
    RESULTS,
    ROOT,
    SPAN_F1,
    headline_runs,
    plan_path,
    speed_path,
)
from qa_jax.sweeps.plan import PlannedRun, read_plan
from qa_jax.sweeps.results import Result, read_result, results_of

PAGES = (ROOT / "README.md", ROOT / "docs" / "results.md")
UNMEASURED = "not measured"
_BLOCK = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)


def with_tables(page: str, folder: Path = RESULTS) -> str:
    """Each marked block holds the headline, the results from a GPU, or the table of a plan."""

    def block(found: re.Match[str]) -> str:
        if make := {"headline": headline, "card": card_tables}.get(found[2]):
            table = make(folder)
        else:
            table = plan_table(read_plan(plan_path(found[2])), folder)
        return f"{found[1]}{table}\n{found[3]}"

    return _BLOCK.sub(block, page)


def headline(folder: Path, *, only_gpu: bool = False) -> str:
    """A row for each run of the headline plans that has a result."""
    rows = [
        [
            f"`{planned.recipe}`",
            "One CPU core" if "cpu" in result["device"] else result["device"],
            f"{result['minutes']:.0f}",
            f"{result[SPAN_F1]:.1f}",
            "" if planned.no_abstain else f"{result['f1']:.1f}",
            f"`{planned.plan} --only {planned.row}`",
        ]
        for planned, result in headline_runs(folder)
        if not (only_gpu and "cpu" in result["device"])
    ]
    header = ["Recipe", "Hardware", "Minutes", "HasAns F1", "F1", "`python -m experiments.sweep …`"]
    return _markdown(header, rows) if rows else ""


def card_tables(folder: Path) -> str:
    """Empty until the benchmark suite has been run on a card."""
    return "\n\n".join(filter(None, [_speed_table(folder), headline(folder, only_gpu=True)]))


def _speed_table(folder: Path) -> str:
    paths = (speed_path(folder, recipe) for recipe in COMPARED_RECIPES)
    rows = [
        [
            f"`{result['recipe']}`",
            result["device"],
            *(f"{result[side]['questions_per_second']:,.0f}" for side in ("jax", "torch")),
            f"{result['speedup']:.2f}x",
        ]
        for result in (read_result(path) for path in paths if path.exists())
    ]
    header = ["Training step", "Card", "Questions a second", "In tuned PyTorch", "Speed-up"]
    return _markdown(header, rows) if rows else ""


def plan_table(runs: Sequence[PlannedRun], folder: Path) -> str:
    """A row for each run and scored set: the mean over seeds, and each seed's own score."""
    usual = _usual_overrides(runs)
    found: dict[tuple[str, str], list[Result]] = {}
    changes = {}
    for planned in runs:
        own = [o for o in planned.overrides if o not in usual and not o.startswith("train.seed=")]
        changes[planned.row] = " ".join([planned.recipe, *own])
        results = results_of(folder, planned)
        for source in planned.sets:
            seeds = found.setdefault((planned.row, source), [])
            seeds += [results[source]] if source in results else []

    columns = ["Run", "Recipe and changes", "Scored on", "Steps", "Minutes"]
    rows = [
        [row, f"`{changes[row]}`", source, *_cells(results)]
        for (row, source), results in found.items()
    ]
    table = [[*columns, "HasAns F1", "F1", "No-answer AUC"], *rows]
    kept = [at for at in range(len(table[0])) if any(row[at] for row in rows)]
    header, *rows = ([row[at] for at in kept] for row in table)
    return f"{_markdown(header, rows)}\n\nUnless its row differs, a run has `{' '.join(usual)}`."


def _usual_overrides(runs: Sequence[PlannedRun]) -> list[str]:
    """For each setting that every run names, the value that most of them give it."""
    named = Counter(o.partition("=")[0] for planned in runs for o in planned.overrides)
    given = Counter(o for planned in runs for o in planned.overrides)
    return [
        override
        for override, count in given.items()
        if named[key := override.partition("=")[0]] == len(runs)
        and count > len(runs) / 2
        and key != "train.seed"
    ]


def _cells(results: list[Result]) -> list[str]:
    if not results:
        return ["", "", UNMEASURED, "", ""]
    # A run of so many steps shared its core, so its minutes say little.
    timed = not any("train.steps=" in o for o in results[0]["overrides"])
    cost = [f"{results[0]['steps']:,}", f"{results[0]['minutes']:.1f}"] if timed else ["", ""]
    keys = [SPAN_F1, None, None] if results[0]["no_abstain"] else [SPAN_F1, "f1", "NoAns_auc"]
    return [*cost, *(_spread([r[key] for r in results if key in r]) for key in keys)]


def _spread(scores: list[float]) -> str:
    each = ", ".join(f"{score:.1f}" for score in scores)
    return f"{statistics.mean(scores):.1f} ({each})" if len(scores) > 1 else each


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("plans", nargs="*", metavar="PLAN", help="a TOML file, or a plan's name")
    parser.add_argument("--results", type=Path, default=RESULTS, help="(default: docs/results)")
    options = parser.parse_args()
    for plan in options.plans:
        print(plan_table(read_plan(plan_path(plan)), options.results))
    if not options.plans:
        from experiments.plot import draw

        for path in PAGES:
            path.write_text(with_tables(path.read_text("utf-8"), options.results), "utf-8")
        draw(ROOT / "docs" / "squad2-small-curve.json", ROOT / "docs" / "results.png")
