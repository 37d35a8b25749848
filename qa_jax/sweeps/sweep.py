"""The sweep, which trains and scores the runs of a plan."""

import dataclasses
import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from qa_jax.config import load_recipe
from qa_jax.config.resolve import requested
from qa_jax.config.values import parse_overrides
from qa_jax.data.prepared import read_description
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.names import read_source, short_name, split_sources
from qa_jax.errors import UserError
from qa_jax.files import read_record, write_record
from qa_jax.inference.intervals import sum_by_paragraph
from qa_jax.inference.metrics import grade
from qa_jax.storage.run import Run, stages_until
from qa_jax.sweeps.jobs import Jobs
from qa_jax.sweeps.plan import PlannedRun
from qa_jax.sweeps.results import Result, is_result_of, result_path, results_of, write_result


@dataclass(frozen=True)
class Sweep:
    data: Path  # Where a plan's paths start.
    work: Path
    out: Path
    commit: str
    jobs: Jobs
    includes: Sequence[str] = ()

    def attempt(self, planned: PlannedRun) -> str:
        """Do whatever has no result yet. Return "done", or else what went wrong."""
        try:
            self._complete(planned)
        except UserError as error:
            return str(error)
        return "done"

    def _complete(self, planned: PlannedRun) -> None:
        found = results_of(self.out, planned)
        if not all(is_result_of(planned, result) for result in found.values()):
            raise UserError(
                f"failed, as {self.out} has its result under other settings; remove that"
            )
        if not (missing := [source for source in planned.sets if source not in found]):
            return
        folder = self.work / planned.name
        self._require_same_row(planned, Run(folder))
        self._call(
            planned, "train", "--config", planned.recipe, "--workdir", folder, *planned.overrides
        )
        # A recipe of the user's may define the reader.
        scoring = [f"--include={planned.recipe}"] * planned.recipe.endswith(".py")
        scoring += ["--no-abstain"] * planned.no_abstain
        for source in missing:
            out = folder / "scores" / (Path(source).stem or "dev")
            flags = [*scoring, f"--out={out}", *([f"--data={source}"] if source else [])]
            scores = json.loads(self._call(planned, "eval", "--checkpoint", folder, *flags))
            result = self._describe(planned, Run(folder), source) | scores
            result |= _by_paragraph(self._examples(Run(folder), source), out / "predictions.json")
            write_result(result_path(self.out, planned, source), result)

    def _examples(self, run: Run, source: str) -> Sequence[Example]:
        if (self.data / source).is_file():
            return read_source(str(self.data / source))
        stored = run.stored_set(source) if source else run.dev_set()
        return stored.examples if stored else read_source(source)

    def _require_same_row(self, planned: PlannedRun, run: Run) -> None:
        """Refuse a changed row. A run resumes with its own settings, so it would miss a removal."""
        path = self.work / f"{planned.name}.planned"
        row = {"recipe": planned.recipe, "overrides": list(planned.overrides)}
        if run.has_started() and path.exists() and read_record(path) != row:
            raise UserError(f"failed, as {run.folder} was begun under other settings; remove that")
        write_record(path, row)

    def _describe(self, planned: PlannedRun, run: Run, source: str) -> Result:
        record, last = run.record(), run.checkpoints.progress(run.checkpoints.steps()[-1])
        vectors = record.settings["data.vectors"]
        return {
            "recipe": planned.recipe,
            "overrides": planned.overrides,
            "train_data": record.train_data,
            "dev_data": short_name(source) or record.sets[0][0],
            "tuned_on": record.sets[0][0],
            "vectors": vectors and short_name(vectors),
            "no_abstain": planned.no_abstain,
            "device": record.device,
            "minutes": round(last.minutes, 2),
            "core_hours": round(last.core_minutes / 60, 3),
            "steps": last.step,
            "stages": [dataclasses.asdict(stage) for stage in stages_until(record, last)],
            "parameters": record.parameters,
            "seed": planned.seed,
            "commit": self.commit,
        }

    def _call(self, planned: PlannedRun, command: str, *arguments: str | Path) -> str:
        includes = (f"--include={name}" for name in self.includes)
        log = self.work / f"{planned.name}.log"
        full = ["qa_jax", command, *arguments, *includes]
        return self.jobs.run(full, self.data, log, capture=command == "eval")


def _by_paragraph(examples: Sequence[Example], predictions: Path) -> Result:
    """Sum scores by paragraph, which a table needs for the interval of a difference."""
    texts = json.loads(predictions.read_bytes())
    f1 = [grade(example, texts[example.id])[1] for example in examples]
    return {
        "questions_by_paragraph": sum_by_paragraph(examples, 1).astype(int).tolist(),
        "f1_by_paragraph": sum_by_paragraph(examples, f1).round(3).tolist(),
    }


def refuse_mistakes(runs: Sequence[PlannedRun]) -> None:
    """Refuse mistakes in recipes, overrides and sets to score, before any time goes on training."""
    readable = set[str]()
    for planned in runs:
        recipe, changes = load_recipe(planned.recipe), parse_overrides(planned.overrides)
        if not requested(recipe, changes, "train.init_from"):  # Or the reader is not yet known.
            recipe.with_settings(changes)
        held = _prepared_sets(requested(recipe, changes, "data.prepared"))
        for source in set(planned.sets) - held - readable - {""}:
            try:
                read_source(source)
            except UserError as error:
                raise UserError(f"score_on of {planned.row}: {error}") from error
            readable.add(source)


def _prepared_sets(folder: str | None) -> set[str]:
    """Name the sets that a run can score without their files."""
    if folder is None:
        return set()
    sources, sets = read_description(Path(folder).expanduser())
    as_given = [sources["data.dev"], *split_sources(sources["data.extra"])]
    return {*as_given, *(held.name for held in sets)}
