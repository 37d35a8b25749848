"""A plan's results as a Markdown table."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from qa_jax.inference.evaluation import SPAN_F1
from qa_jax.inference.intervals import describe_difference, describe_seeds
from qa_jax.sweeps.plan import PlannedRun
from qa_jax.sweeps.results import Result, results_of

UNMEASURED = "not measured"


def plan_table(runs: Sequence[PlannedRun], folder: Path) -> str:
    """Tabulate each run and scored set, with the mean over its seeds."""
    usual, found = _usual_overrides(runs), results_by_row(runs, folder)
    rows = []
    for planned in {planned.row: planned for planned in runs}.values():
        own = [o for o in planned.overrides if o not in usual and not o.startswith("train.seed=")]
        for source in planned.sets:
            results, others = found[planned.row, source], found[planned.against, source]
            gain = f1_difference(results, others)
            rows.append(
                {"Run": planned.row, "Recipe and changes": f"`{' '.join([planned.recipe, *own])}`"}
                | {"Scored on": source or ("the dev set" if len(planned.sets) > 1 else "")}
                | _cells(results)
                | {"F1 difference (95% interval)": gain and f"{gain} from {planned.against}"}
            )
    note = f"\n\nUnless its row differs, a run has `{' '.join(usual)}`." if usual else ""
    return markdown(rows) + note


def results_by_row(runs: Sequence[PlannedRun], folder: Path) -> dict[tuple[str, str], list[Result]]:
    """Group each seed's result under its row's name and its set's."""
    found = defaultdict(list)
    for planned in runs:
        for source, result in results_of(folder, planned).items():
            found[planned.row, source].append(result)
    return found


def f1_difference(ours: list[Result], theirs: list[Result]) -> str:
    """Describe the gap between two rows' means, or nothing unless both had the same questions."""
    both = [*ours, *theirs]
    counts = {(r["dev_data"], *r.get("questions_by_paragraph", ())) for r in both}
    if not ours or not theirs or ours is theirs or len(counts) > 1:
        return ""
    if not (questions := counts.pop()[1:]):  # Results in format 1 lack them.
        return ""
    first, second = (np.mean([r["f1_by_paragraph"] for r in side], 0) for side in (ours, theirs))
    return describe_difference(first - second, np.array(questions))


def over_seeds(results: list[Result], key: str) -> str:
    scores = [result[key] for result in results if key in result]
    return describe_seeds(scores, digits=1) if scores else ""


def markdown(rows: Sequence[dict[str, str]]) -> str:
    """Format a table, without the columns that are empty."""
    if not rows:
        return ""
    header = [title for title in rows[0] if any(row[title] for row in rows)]
    lines = [header, *([row[title].replace("|", r"\|") for title in header] for row in rows)]
    first, *rest = (f"| {' | '.join(line)} |" for line in lines)
    return "\n".join([first, "|---" * len(header) + "|", *rest])


def _cells(results: list[Result]) -> dict[str, str]:
    abstaining = [result for result in results if not result["no_abstain"]]
    return {
        "Seeds": str(len(results)) if len(results) > 1 else "",
        "Steps": f"{np.mean([r['steps'] for r in results]):,.0f}" if results else "",
        "Minutes": f"{np.mean([r['minutes'] for r in results]):.1f}" if results else "",
        "Never abstaining": over_seeds(results, SPAN_F1) if results else UNMEASURED,
        "F1": over_seeds(abstaining, "f1"),
        "No-answer AUC": over_seeds(abstaining, "NoAns_auc"),
    }


def _usual_overrides(runs: Sequence[PlannedRun]) -> list[str]:
    """List, for each setting that every run names, the value that most of them give it."""
    named = Counter(o.partition("=")[0] for planned in runs for o in planned.overrides)
    given = Counter(o for planned in runs for o in planned.overrides)
    return [
        override
        for override, count in given.items()
        if named[key := override.partition("=")[0]] == len(runs)
        and count > len(runs) / 2
        and key != "train.seed"
    ]
