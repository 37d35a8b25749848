"""Rewrite the tables of the README and docs/, and their plot, from docs/results/."""

import re
import statistics
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from benchmarks.plan import Trial, read_plan
from benchmarks.results import (
    REPORTED,
    REPORTED_HOURS,
    SPAN_F1,
    Result,
    headline_trials,
    results_of,
)

ROOT = Path(__file__).parent.parent
RESULTS = ROOT / "docs" / "results"
PAGES = (ROOT / "README.md", ROOT / "docs" / "results.md")
UNMEASURED = "not measured"
_BLOCK = re.compile(r"(<!-- results: (\w+) -->\n).*?(<!-- end -->)", re.DOTALL)
_HARDWARE = {"gpu": "One GPU", "laptop": "One CPU core", "encoders": "One CPU core"}


def with_tables(page: str, folder: Path = RESULTS) -> str:
    """Each marked block holds the headline table, or the table of the plan that it names."""

    def block(found: re.Match[str]) -> str:
        name = found[2]
        table = headline(folder) if name == "headline" else plan_table(read_plan(name), folder)
        return f"{found[1]}{table}\n{found[3]}"

    return _BLOCK.sub(block, page)


def headline(folder: Path) -> str:
    """A row for each recipe. Its two scores come from two runs, on different training files."""
    groups: dict[tuple[str, str], list[tuple[Trial, Result | None]]] = {}
    for trial, result in headline_trials(folder):
        groups.setdefault((trial.plan, trial.recipe), []).append((trial, result))
    rows = []
    for (plan, recipe), runs in groups.items():
        cells = {}
        for trial, result in runs:
            key = SPAN_F1 if trial.no_abstain else "f1"
            cells[key] = (
                f"**{result[key]:.1f}** in {result['minutes']:.0f} min" if result else UNMEASURED
            )
        command = f"`{plan} --only {' '.join(trial.row for trial, _ in runs)}`"
        rows.append(
            [f"`{recipe}`", _HARDWARE[plan], cells.get(SPAN_F1, ""), cells.get("f1", ""), command]
        )
    rows += [[row.name, "Theirs", "", f"{row.f1} in {_hours()}", ""] for row in REPORTED]
    return _markdown(
        ["Reader", "Hardware", "HasAns F1", "F1", "`python -m benchmarks.sweep …`"], rows
    )


def plan_table(trials: Sequence[Trial], folder: Path) -> str:
    """A row for each run and scored set: the mean over seeds, and each seed's own score."""
    usual = _usual_overrides(trials)
    found: dict[tuple[str, str], list[Result]] = {}
    changes = {}
    for trial in trials:
        own = [o for o in trial.overrides if o not in usual and not o.startswith("train.seed=")]
        changes[trial.row] = " ".join([trial.recipe, *own])
        results = results_of(folder, trial)
        for source in trial.sets:
            seeds = found.setdefault((trial.row, source), [])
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


def _usual_overrides(trials: Sequence[Trial]) -> list[str]:
    """For each setting that every run names, the value that most of them give it."""
    named = Counter(o.partition("=")[0] for trial in trials for o in trial.overrides)
    given = Counter(o for trial in trials for o in trial.overrides)
    return [
        override
        for override, count in given.items()
        if named[key := override.partition("=")[0]] == len(trials)
        and count > len(trials) / 2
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


def _hours() -> str:
    return "{} to {} h".format(*REPORTED_HOURS)


def _markdown(header: list[str], rows: list[list[str]]) -> str:
    lines = [f"| {' | '.join(row)} |" for row in (header, *rows)]
    return "\n".join([lines[0], "|---" * len(header) + "|", *lines[1:]])


if __name__ == "__main__":
    from benchmarks.plot import draw

    for path in PAGES:
        path.write_text(with_tables(path.read_text("utf-8")), "utf-8")
    draw(RESULTS, ROOT / "docs" / "results.png")
