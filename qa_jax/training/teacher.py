"""What a teacher makes of each question, by character offset, so that any student can use it."""

import dataclasses
import logging
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from qa_jax.config import Config
from qa_jax.data.cache import cached
from qa_jax.data.progress import progress_bar
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.names import split_sources
from qa_jax.files import FORMAT, fingerprint, read_arrays, write_arrays
from qa_jax.inference.answers import Candidates
from qa_jax.inference.reader import Reader, candidates
from qa_jax.storage import migrations
from qa_jax.storage.export import is_export
from qa_jax.storage.loading import load_saved
from qa_jax.storage.saved import SavedReader

log = logging.getLogger(__name__)

_KEPT = 12  # The likeliest starts and ends, which are scaled up to stand for all of them.
_QUESTIONS_AT_ONCE = 256  # No more than this is lost when a run is stopped.
_NEARLY_CERTAIN = 1e-9


class Targets(NamedTuple):
    """Axis 1 is the start and then the end. What the chances lack of 1 is that of no answer."""

    offsets: Int[np.ndarray, "example 2 kept"]
    chances: Float[np.ndarray, "example 2 kept"]
    answer: Int[np.ndarray, "example 2"]  # The teacher's own, or -1 where it abstains.


class Teacher:
    def __init__(self, names: str, first_format: int = FORMAT) -> None:
        """One reader's name, or several with commas, as a run begun in `first_format` knew them."""
        saved = _load(names, first_format)
        self.reader = Reader(saved)
        self.identity = _identity(saved)
        self.parameters = sum(one.parameters for one in saved)

    def targets(self, examples: Sequence[Example]) -> Targets:
        starts = range(0, len(examples), _QUESTIONS_AT_ONCE)
        parts = [
            self._cached(examples[start : start + _QUESTIONS_AT_ONCE], start, len(examples))
            for start in progress_bar(starts, "Asking the teacher", unit=" batches")
        ]
        return Targets(*map(np.concatenate, zip(*parts, strict=True)))

    def _cached(self, examples: Sequence[Example], done: int, total: int) -> Targets:
        pairs = [(example.question, example.context) for example in examples]

        def write(folder: Path) -> None:
            log.info("The teacher has answered %s of %s questions", f"{done:,}", f"{total:,}")
            found = (
                targets_of(one, self.reader.threshold) for one in candidates(self.reader, pairs)
            )
            arrays = Targets(*map(np.stack, zip(*found, strict=True)))
            write_arrays(folder / "targets.npz", {}, arrays._asdict())

        def read(folder: Path) -> Targets:
            return Targets(**read_arrays(folder / "targets.npz")[1])

        return cached("teachers", [FORMAT, self.identity, pairs], write, read)


def teacher_identity(names: str | None, first_format: int = FORMAT) -> str | None:
    return _identity(_load(names, first_format)) if names else None


def targets_of(found: Candidates, threshold: float) -> Targets:
    """Of one question. Odds are shifted so that the teacher's own threshold is at even odds."""
    level = np.clip(threshold, _NEARLY_CERTAIN, 1 - _NEARLY_CERTAIN)
    odds = found.odds.astype(np.float64) + np.log(level / (1 - level))
    spans = np.exp(odds - np.logaddexp.reduce(odds, None, initial=0))
    firsts, extras = np.indices(spans.shape)
    characters = found.corpus.context_offsets(found.example)
    offsets, chances = np.zeros((2, _KEPT), np.int32), np.zeros((2, _KEPT), np.float32)
    for side, tokens in enumerate((firsts, firsts + extras)):
        by_token = np.bincount(tokens.ravel(), spans.ravel())[: len(spans)]
        kept = np.argsort(-by_token)[:_KEPT]
        offsets[side, : len(kept)] = characters[kept, side]
        chances[side, : len(kept)] = by_token[kept] * spans.sum() / (by_token[kept].sum() or 1)
    best = found.best(threshold)
    return Targets(offsets, chances, np.array((best.start, best.end) if best.text else (-1, -1)))


def _load(names: str, first_format: int) -> list[SavedReader]:
    def as_begun(saved: SavedReader) -> SavedReader:
        is_ours = saved.provenance.step or is_export(Path(saved.name).expanduser())
        return saved if is_ours else migrations.published_teacher_as_begun(first_format, saved)

    return [as_begun(load_saved(name)) for name in split_sources(names)]


def _identity(readers: Sequence[SavedReader]) -> str:
    return fingerprint(
        [(one.weights_fingerprint(), one.threshold, _own_settings(one.config)) for one in readers]
    )


def _own_settings(config: Config) -> dict[str, object]:
    """Without defaults, which a later release adds to, or strings, which may be paths that move."""
    return {
        field.name: value
        for section in (config.model, config.data)
        for field in dataclasses.fields(section)
        if (value := getattr(section, field.name)) != field.default and not isinstance(value, str)
    }
