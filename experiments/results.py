"""Where this project's plans and results are."""

from collections.abc import Iterator
from pathlib import Path

from qa_jax.sweeps.plan import PlannedRun, read_plan
from qa_jax.sweeps.results import USUAL_FOLDER, Result, read_result, results_of

ROOT = Path(__file__).parent.parent
PLANS = ROOT / "experiments" / "plans"
RESULTS = ROOT / "experiments" / "results"


def plan_path(name: str | Path) -> Path:
    """Of a file, or of one of this project's plans by name."""
    return Path(name) if Path(name).suffix else PLANS / f"{name}.toml"


def results_folder(plan: str | Path) -> Path:
    """This project's plans keep their results beside them. Others use `qa-jax sweep`'s folder."""
    return RESULTS if plan_path(plan).resolve().parent == PLANS.resolve() else USUAL_FOLDER


def gpu_runs(folder: Path) -> Iterator[tuple[PlannedRun, Result]]:
    """Those that have been run, each with the result on its first set."""
    for planned in read_plan(plan_path("gpu")):
        if result := results_of(folder, planned).get(planned.sets[0]):
            yield planned, result


def suite_figures(folder: Path) -> Iterator[Result]:
    """Those that `benchmarks.suite` has written to the folder's `gpu`, but for rehearsals."""
    for part in map(read_result, sorted(folder.glob("gpu/*.json"))):
        if not part["rehearsal"]:
            yield from (figure for figure in part.values() if isinstance(figure, dict))
