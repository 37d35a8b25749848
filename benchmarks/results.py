"""The result files that a sweep writes, and the published figures to set beside them."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from benchmarks.plan import Trial, read_plan
from qa_jax.files import read_record

Result: TypeAlias = dict[str, Any]

SPAN_F1 = "no_abstain_HasAns_f1"
HEADLINE_PLANS = ("gpu", "laptop", "encoders")


class Reported(NamedTuple):
    name: str
    recipe: str
    f1: float


REPORTED = (
    Reported("Report 1, BiDAF", "reports/bidaf_tuned", 63.19),
    Reported("Report 1, QANet", "reports/qanet_all", 60.59),
    Reported("Report 2, BiDAF", "reports/xl_baseline_chars", 64.19),
    Reported("Report 2, Transformer-XL", "reports/xl_words", 55.6),
)
REPORTED_HOURS = (12, 37)


def result_path(folder: Path, trial: Trial, source: str) -> Path:
    return folder / ".".join(filter(None, [trial.name, Path(source).stem, "json"]))


def results_of(folder: Path, trial: Trial) -> dict[str, Result]:
    """For each of the trial's sets that has one."""
    paths = {source: result_path(folder, trial, source) for source in trial.sets}
    return {source: read_record(path) for source, path in paths.items() if path.exists()}


def is_result_of(trial: Trial, result: Result) -> bool:
    recorded = result["recipe"], tuple(result["overrides"]), result["no_abstain"]
    return recorded == (trial.recipe, trial.overrides, trial.no_abstain)


def headline_trials(folder: Path) -> Iterator[tuple[Trial, Result | None]]:
    """Each with the result on its first set."""
    for plan in HEADLINE_PLANS:
        for trial in read_plan(plan):
            yield trial, results_of(folder, trial).get(trial.sets[0])
