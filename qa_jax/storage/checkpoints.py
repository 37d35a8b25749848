"""Orbax checkpoints: the newest two and the best, written in the background.

Orbax's `CheckpointManager` would change the layout that released runs have, and it does not fall
back from a damaged checkpoint.
"""

import dataclasses
import logging
import shutil
import tempfile
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeAlias, get_args

import numpy as np

from qa_jax.errors import UserError, first_line
from qa_jax.files import (
    PARTIAL,
    DamagedFileError,
    atomic_write,
    checksums,
    read_record,
    remove_abandoned,
    verify,
    write_record,
)

log = logging.getLogger(__name__)

Arrays: TypeAlias = dict[str, np.ndarray]
# "average" is all that answering needs; "training" is the rest of the training state.
Part: TypeAlias = Literal["average", "training"]

_NEWEST_KEPT = 2  # The second stands in if the first is damaged.
_METADATA_BYTES = 2**21  # More than Orbax writes beside the arrays.


class Mark(NamedTuple):
    """The point in a run at which a stage began."""

    step: int
    minutes: float


@dataclass(frozen=True)
class Progress:
    """A run's position at a checkpoint. Steps and minutes count on through its stages."""

    step: int = 0
    clock: float = 0.0  # Seconds counted against the stage's train.time_limit.
    minutes: float = 0.0  # All the time that it took to get here, compiling included.
    finished: bool = False  # Whether its stage is.
    scored_step: int = 0  # When the dev set was last scored.
    selection_metric: float | None = None  # The score that ranks it, if it was scored.
    scores: dict[str, float] | None = None
    core_minutes: float = 0.0  # The processor time within `minutes`, summed over the cores.
    marks: tuple[Mark, ...] = (Mark(0, 0.0),)  # Of each stage so far.

    @property
    def stage(self) -> int:
        return len(self.marks) - 1

    def ends_a_run_of(self, stages: int) -> bool:
        return self.finished and self.stage + 1 >= stages

    def at_step(self, step: int, clock: float, finished: bool) -> "Progress":
        unscored = dataclasses.replace(self, selection_metric=None, scores=None)
        return dataclasses.replace(unscored, step=step, clock=clock, finished=finished)

    def at_next_stage(self) -> "Progress":
        marks = *self.marks, Mark(self.step, self.minutes)
        return dataclasses.replace(self.at_step(self.step, 0.0, finished=False), marks=marks)


class Checkpoint(NamedTuple):
    progress: Progress
    average: Arrays
    training: Arrays  # Empty where the optimiser is to start afresh.


class Checkpoints:
    def __init__(self, folder: Path) -> None:
        self.folder = folder.absolute()  # Orbax refuses a relative path.
        self._writer = ThreadPoolExecutor(1)
        self._writing: Future[None] | None = None

    def steps(self) -> list[int]:
        return sorted(int(path.name) for path in self.folder.glob("*") if path.name.isdecimal())

    def progress(self, step: int) -> Progress:
        return self._record(step)[0]

    def ranked(self) -> list[Progress]:
        """List checkpoints best first, with ties to the latest, then the unscored from the newest.

        A later stage's outrank an earlier one's, whose scores may be by another measure.
        """
        readable = []
        for step in self.steps():
            try:
                readable.append(self.progress(step))
            except DamagedFileError as error:
                log.warning("Passing over a checkpoint: %s", error)
        return sorted(
            readable,
            key=lambda p: (p.selection_metric is not None, p.stage, p.selection_metric, p.step),
            reverse=True,
        )

    def restore(self, step: int, part: Part) -> Arrays:
        folder = self.folder / str(step) / part
        # Checked first, since Orbax may miss damage, and reports what it finds from stray threads.
        verify(folder, self._record(step)[1][part])
        return _checkpointer().restore(folder)

    def restore_newest(self) -> Checkpoint:
        """Restore the newest checkpoint that is whole."""
        for step in reversed(self.steps()):
            try:
                parts = (self.restore(step, part) for part in get_args(Part))
                return Checkpoint(self.progress(step), *parts)
            except DamagedFileError as error:
                log.warning("Passing over a checkpoint: %s", error)
        raise UserError(f"every checkpoint in {self.folder} is damaged; use another --workdir")

    def tidy(self, resumed: int) -> None:
        """Clear away half-written checkpoints, and set aside the damaged ones after `resumed`."""
        remove_abandoned(self.folder)
        for step in self.steps():
            if step > resumed:
                aside = tempfile.mkdtemp(prefix=f"damaged-{step}-", dir=self.folder)
                (self.folder / str(step)).replace(aside)

    def save(self, progress: Progress, average: Arrays, training: Arrays) -> None:
        """Start saving, and return at once. A failure is raised by the next `save` or `wait`."""
        self.wait()
        parts = {"average": average, "training": training}
        self._writing = self._writer.submit(self._write, progress, parts)

    def wait(self) -> None:
        writing, self._writing = self._writing, None
        if writing:
            writing.result()

    def _write(self, progress: Progress, parts: Mapping[str, Arrays]) -> None:
        sums = {}
        size = sum(array.nbytes for arrays in parts.values() for array in arrays.values())
        try:
            with atomic_write(self.folder / str(progress.step)) as draft:
                draft.mkdir()
                # Orbax would find out too, but with a traceback from each of its threads.
                if shutil.disk_usage(draft).free < size + _METADATA_BYTES:
                    raise OSError("No space left on device")
                for part, arrays in parts.items():
                    _checkpointer().save(draft / part, arrays)
                    files = (path for path in (draft / part).rglob("*") if path.is_file())
                    names = (path.relative_to(draft / part).as_posix() for path in files)
                    sums[part] = checksums(draft / part, names)
                stored = dataclasses.asdict(progress)
                stored["merit"] = stored.pop("selection_metric")
                write_record(draft / "progress.json", {"progress": stored, "checksums": sums})
        except Exception as error:  # Orbax and TensorStore raise many kinds, bare ones included.
            cause = "the disk is full" if "No space left" in str(error) else first_line(error)
            raise UserError(
                f"could not save step {progress.step} in {self.folder} ({cause}); "
                "earlier checkpoints are intact, and the same command resumes from them"
            ) from error
        self._prune()

    def _prune(self) -> None:
        _best, *others = self.ranked()
        newest = self.steps()[-_NEWEST_KEPT:]
        for progress in others:
            if progress.step not in newest:
                # Renamed first, so that a kill cannot leave half of one under a checkpoint's name.
                doomed = self.folder / f"{PARTIAL}{progress.step}"
                shutil.rmtree((self.folder / str(progress.step)).replace(doomed))

    def _record(self, step: int) -> tuple[Progress, dict[str, dict[str, int]]]:
        path = self.folder / str(step) / "progress.json"
        try:
            record = read_record(path)
            defaults = {"marks": Progress.marks, "core_minutes": 0.0}  # Before format 3.
            found: dict[str, Any] = defaults | record["progress"]
            found["selection_metric"] = found["merit"]
            stored = {key.name: found[key.name] for key in dataclasses.fields(Progress)}
            stored["marks"] = tuple(Mark(*mark) for mark in stored["marks"])
            if stored["scores"] and "threshold" not in stored["scores"]:
                raise KeyError("threshold")
            return Progress(**stored), {part: record["checksums"][part] for part in get_args(Part)}
        except (FileNotFoundError, KeyError, TypeError) as error:
            raise DamagedFileError(path, error) from error


def _checkpointer() -> Any:
    import jax
    import orbax.checkpoint as ocp

    # State is the same on every host, so each reads or writes alone, with no barrier.
    host = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=host, active_processes={host})
    # Weights hardly compress, and these are copies already. Either step would cost gigabytes.
    types = ocp.type_handlers.create_type_handler_registry(
        (np.ndarray, ocp.type_handlers.NumpyHandler(deepcopy_host_arrays=False)),
        (jax.Array, ocp.type_handlers.ArrayHandler()),  # Orbax warns without it.
    )
    handler = ocp.PyTreeCheckpointHandler(
        multiprocessing_options=alone, type_handler_registry=types, use_compression=False
    )
    return ocp.Checkpointer(handler, multiprocessing_options=alone)
