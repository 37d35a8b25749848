"""A run's folder. Nothing in it depends on where it lies."""

import contextlib
import json
import logging
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from qa_jax.config import Config
from qa_jax.data.corpus import Corpus
from qa_jax.data.prepared import SOURCE_SETTINGS, Prepared, SetName, set_path
from qa_jax.data.sources import identify, short_name, split_sources
from qa_jax.data.vocabulary import Vocabulary
from qa_jax.errors import UserError
from qa_jax.runs.checkpoints import Checkpoints
from qa_jax.runs.record import RunRecord, describe

log = logging.getLogger(__name__)

# These leave the result alone, so a resumed run may change them. The training data is known by its
# content, and the global batch is the run's own however it is split.
FREE_SETTINGS = ("train.checkpoint_every", "train.profile", "data.train", "data.prepared")
BATCH_SETTINGS = ("train.batch_size", "train.accumulate")


class Run:
    def __init__(self, folder: str | Path) -> None:
        self.folder = Path(folder).expanduser()
        self.checkpoints = Checkpoints(self.folder / "checkpoints")
        self.log_path = self.folder / "log.jsonl"
        self._record_path = self.folder / "run.json"

    def exists(self) -> bool:
        return self._record_path.is_file()

    def has_started(self) -> bool:
        return self.exists() and bool(self.checkpoints.steps())

    def record(self) -> RunRecord:
        if not self.exists():
            problem = (
                "is not a run: it has no run.json" if self.folder.exists() else "does not exist"
            )
            raise UserError(f"{self.folder} {problem}")
        return RunRecord.load(self._record_path)

    def vocabulary(self) -> Vocabulary:
        return Vocabulary.load(self.folder / "vocabulary.npz")

    def dev_set(self) -> Corpus:
        return Corpus.load(set_path(self.folder, 0))

    def stored_set(self, source: str) -> Corpus | None:
        """The run's own copy of a set, known by content or, where no such file is, by name."""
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
        """The entries of log.jsonl, less any line that a kill or a full disk cut short."""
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
            yield

    def require_settings(self, config: Config) -> None:
        before, now, free = self.record().settings, describe(config), {*FREE_SETTINGS}
        if len({math.prod(side[key] for key in BATCH_SETTINGS) for side in (before, now)}) == 1:
            free.update(BATCH_SETTINGS)
        if config.data.prepared:
            free.update(SOURCE_SETTINGS)
        if changes := [
            f"{key} was {before[key]!r} and is now {value!r}"
            for key, value in now.items()
            if key in before and key not in free and before[key] != value
        ]:
            raise UserError(
                f"{self.folder} holds a run with other settings ({'; '.join(changes)}); "
                "repeat its settings, or use another --workdir"
            )
