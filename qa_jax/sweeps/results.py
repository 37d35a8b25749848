"""The JSON file that a sweep writes for each run and scored set. See docs/experiments.md."""

import json
import subprocess
from pathlib import Path
from typing import Any, TypeAlias

import qa_jax
from qa_jax.files import atomic_write, reading
from qa_jax.sweeps.plan import PlannedRun

Result: TypeAlias = dict[str, Any]

USUAL_FOLDER = Path("results")


def result_path(folder: Path, planned: PlannedRun, source: str) -> Path:
    return folder / ".".join(filter(None, [planned.name, Path(source).stem, "json"]))


def write_result(path: Path, result: Result) -> None:
    """Write a result with a line for each key, since its lists are long."""
    lines = (f"  {json.dumps(k)}: {json.dumps(v)}" for k, v in {"format": 2, **result}.items())
    with atomic_write(path) as draft:
        draft.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def read_result(path: Path) -> Result:
    with reading(path):
        return dict(json.loads(path.read_bytes()))


def results_of(folder: Path, planned: PlannedRun) -> dict[str, Result]:
    """Read the result of each of the run's sets that has one."""
    paths = {source: result_path(folder, planned, source) for source in planned.sets}
    return {source: read_result(path) for source, path in paths.items() if path.exists()}


def is_result_of(planned: PlannedRun, result: Result) -> bool:
    recorded = [result.get(key) for key in ("recipe", "overrides", "no_abstain")]
    return recorded == [planned.recipe, list(planned.overrides), planned.no_abstain]


def code_version() -> str:
    """Return the commit, in a checkout, or else the package's version."""
    root = Path(qa_jax.__file__).resolve().parent.parent
    command = ["git", "--git-dir=.git", "describe", "--always", "--dirty", "--exclude=*"]
    try:
        return subprocess.check_output(command, cwd=root, stderr=subprocess.PIPE, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        return qa_jax.__version__
