"""A run's folder. Nothing in it depends on where it lies."""

import contextlib
import itertools
import json
import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qa_jax.data.hub import public_name
from qa_jax.data.prepared import Prepared, SetName, set_path
from qa_jax.data.sources.names import identify, short_name, split_sources
from qa_jax.data.text.corpus import Corpus
from qa_jax.data.vectors.vocabulary import Vocabulary
from qa_jax.errors import UserError
from qa_jax.files import DamagedFileError, read_record, reading, remove_abandoned, write_record
from qa_jax.storage import migrations
from qa_jax.storage.checkpoints import Checkpoints, Mark, Progress
from qa_jax.storage.fields import FittedField, as_records, fields_in
from qa_jax.storage.record import RunRecord
from qa_jax.storage.saved import (
    NEVER_ABSTAIN,
    UNTUNED_THRESHOLD,
    Provenance,
    SavedReader,
    Stage,
    for_answering,
)

log = logging.getLogger(__name__)

_NAMING = ("data.train", "train.teacher")  # Their values may be paths on this machine.


class Run:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.checkpoints = Checkpoints(self.folder / "checkpoints")
        self.log_path = self.folder / "log.jsonl"
        self._record_path = self.folder / "run.json"
        self.fields_path = self.folder / "fields.json"

    def exists(self) -> bool:
        return self._record_path.is_file()

    def has_started(self) -> bool:
        return self.exists() and bool(self.checkpoints.steps())

    def is_finished(self) -> bool:
        newest = max(self.checkpoints.ranked(), key=lambda one: one.step, default=Progress())
        return newest.ends_a_run_of(len(self.record().settings.get("stages", ())))

    def record(self) -> RunRecord:
        if not self.exists():
            problem = (
                "is not a run: it has no run.json" if self.folder.exists() else "does not exist"
            )
            raise UserError(f"{self.folder} {problem}")
        return RunRecord.load(self._record_path)

    def best_reader(self) -> SavedReader:
        record = self.record()
        configs = migrations.stored_config(for_answering(record.settings)).by_stage()
        for progress in self.checkpoints.ranked():
            try:
                weights = self.checkpoints.restore(progress.step, "average")
            except DamagedFileError as error:
                log.warning("Passing over a checkpoint: %s", error)
                continue
            threshold, provenance = _threshold(record, progress), _provenance(record, progress)
            name, config = str(self.folder), configs[progress.stage]
            return SavedReader(
                *(config, self.vocabulary(), weights, threshold, provenance, name, self.folder),
                fields=self.fields(),
            )
        raise UserError(f"{self.folder} has no checkpoint to load")

    def fields(self) -> list[FittedField]:
        """Read what `fit` has learned. Any other run has no fields."""
        with reading(self.fields_path):
            return fields_in(read_record(self.fields_path)) if self.fields_path.exists() else []

    def save_fields(self, fields: Iterable[FittedField]) -> None:
        write_record(self.fields_path, as_records(fields))

    def vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.folder / "vocabulary.npz")

    def dev_set(self) -> Corpus:
        return Corpus.load(set_path(self.folder, 0))

    def held_out_contexts(self) -> set[str]:
        """Return the contexts that were taken from the training data to make the dev set."""
        if self.record().settings["data.dev"]:
            return set()
        return {example.context for example in self.dev_set().examples}

    def stored_set(self, source: str) -> Corpus | None:
        """Find the run's own copy of a set, by content or, where no such file is, by name."""
        record = self.record()
        sets, matches = [SetName(*name) for name in record.sets], []
        as_given = [record.settings["data.dev"], *split_sources(record.settings["data.extra"])]
        if Path(source).expanduser().exists():
            identity = identify(source)
            matches = [number for number, name in enumerate(sets) if name.identity == identity]
        elif source in (*as_given, *(name.name for name in sets)):
            log.info("Scoring the run's own copy of %s", source)
            matches = [
                number for number, name in enumerate(sets) if name.name == short_name(source)
            ]
            if len(matches) > 1:
                raise UserError(
                    f"the run has several sets named {short_name(source)}; give the file itself"
                )
        return Corpus.load(set_path(self.folder, matches[0])) if matches else None

    def read_log(self) -> list[dict[str, Any]]:
        """Read the entries of log.jsonl, less any line that a kill or a full disk cut short."""
        entries = []
        for line in self.log_path.read_bytes().splitlines() if self.log_path.exists() else []:
            with contextlib.suppress(ValueError):
                entries.append(json.loads(line))
        return entries

    def create(self, record: RunRecord, prepared: Prepared) -> None:
        prepared.save_for_scoring(self.folder)
        record.save(self._record_path)

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other trainers out. The system releases the lock if the process is killed."""
        lock_path = self.folder / ".lock"
        # A first start that was cut short leaves its lock and vocabulary, and nothing to lose.
        foreign = (self.folder / "vocabulary.npz").exists() and not lock_path.exists()
        if not self.exists() and (foreign or self.checkpoints.steps() or self.log_path.exists()):
            raise UserError(
                f"{self.folder} has no run.json, but holds files that a run would overwrite; "
                "use another --workdir"
            )
        self.folder.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(lock_path).acquire(blocking=False)
        except Timeout as error:
            raise UserError(
                f"another trainer is using {self.folder}; use another --workdir"
            ) from error
        with held:
            remove_abandoned(self.folder)
            remove_abandoned(set_path(self.folder, 0).parent)
            yield


def _threshold(record: RunRecord, progress: Progress) -> float:
    if record.fixed_threshold is not None:
        return record.fixed_threshold
    if progress.scores is None:
        log.warning("Step %d has not been scored, so its threshold is untuned", progress.step)
        return UNTUNED_THRESHOLD
    return progress.scores["threshold"]


def stages_until(record: RunRecord, progress: Progress) -> list[Stage]:
    """List all the training that led to a checkpoint."""
    settings, marks = record.settings, [*progress.marks, Mark(progress.step, progress.minutes)]
    planned = settings.get("stages", {record.recipe: {}}).items()
    return record.inherited + [
        Stage(
            name=name,
            train_data=short_names((settings | changes)["data.train"]),
            steps=end.step - start.step,
            minutes=end.minutes - start.minutes,
            device=record.device,
            changes={key: value for key, value in changes.items() if key not in _NAMING},
            teachers=list(
                map(public_name, split_sources((settings | changes).get("train.teacher")))
            ),
        )
        for (name, changes), (start, end) in zip(planned, itertools.pairwise(marks), strict=False)
    ]


def short_names(sources: str) -> list[str]:
    return [short_name(source) for source in split_sources(sources)]


def _provenance(record: RunRecord, progress: Progress) -> Provenance:
    learned, stages = record.fixed_threshold != NEVER_ABSTAIN, stages_until(record, progress)
    if record.first_format == 1:
        learned = migrations.learned_to_abstain(progress)
    return Provenance(
        train_data=record.train_data,
        dev_data=record.sets[0][0],
        step=progress.step,
        minutes=sum(stage.minutes for stage in stages),
        stages=stages,
        device=record.device,
        scores=progress.scores,
        learned_to_abstain=learned,
    )
