"""A teacher's soft targets for distillation.

They are cached by character offset, which suits any student, and then put in the student's tokens.
"""

import dataclasses
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from qa_jax.config import Config
from qa_jax.data.batching.batch import Labels
from qa_jax.data.batching.features import FILLER, Features
from qa_jax.data.cache import cached
from qa_jax.data.progress import progress_bar
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.names import split_sources
from qa_jax.data.text.corpus import UNANSWERABLE, Corpus, covering_tokens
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
_READING_SETTINGS = (
    "data.window",
    "data.overlap",
    "data.max_answer",
    "data.respell",
    "model.memory",
)


class Targets(NamedTuple):
    """A teacher's starts and ends, on axis 1. What the chances lack of 1 is that of no answer."""

    offsets: Int[np.ndarray, "example 2 kept"]
    chances: Float[np.ndarray, "example 2 kept"]
    answer: Int[np.ndarray, "example 2"]  # The teacher's own, or -1 where it abstains.


class Teacher:
    def __init__(self, names: str, first_format: int = FORMAT) -> None:
        """Load one reader, or several with commas, as a run begun in `first_format` knew them."""
        saved = _load(names, first_format)
        self.reader = Reader(saved)
        self.identity = _identity(saved, first_format)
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

        return cached("teachers", [self.identity, pairs], write, read)


@dataclass(frozen=True)
class SoftTargets:
    """The teacher's likeliest starts and ends for each example, in the student's tokens."""

    tokens: Int[np.ndarray, "example 2 kept"]
    chances: Float[np.ndarray, "example 2 kept"]
    weights: Float[np.ndarray, "example"]  # The teacher's share of each example's loss.

    def added_to(
        self, labels: Labels, features: Features, rows: Int[np.ndarray, "batch"], size: int
    ) -> Labels:
        """Add the targets to a batch's labels. To a window, an answer outside it is no answer.

        But a question may have several, and a window that holds one takes such chances for its own.
        """
        windows = features.windows
        # Examples that were made later, as hard negatives are, have none.
        has_targets = (rows != FILLER) & (windows.example[rows] < len(self.weights))
        examples = windows.example[rows] * has_targets
        tokens = self.tokens[examples]
        start, stop = (edge[rows, None, None] for edge in (windows.start, windows.stop))
        own = np.stack([labels.start, labels.end], 1)[..., None]
        outside = own * (features.answer_counts[examples] > 1)[:, None, None]
        positions = np.where((start <= tokens) & (tokens < stop), tokens - start + 1, outside)
        wanted = np.zeros((len(rows), 2, size), np.float32)
        positions *= has_targets[:, None, None]
        np.add.at(wanted, (*np.indices(positions.shape)[:2], positions), self.chances[examples])
        wanted[..., 0] = (1 - wanted[..., 1:].sum(-1)).clip(min=0)
        return labels._replace(teacher=wanted, teacher_weight=self.weights[examples] * has_targets)


def with_soft_targets(
    corpus: Corpus, examples: Sequence[Example], teacher: Teacher, weight: float
) -> tuple[Corpus, SoftTargets]:
    """Ask the teacher `examples`, which are the corpus's as it is to read them.

    In the corpus that is returned, a question with no label has the teacher's answer as its span,
    which is what excerpts and windows are chosen by.
    """
    weights = np.array([weight if one.is_labelled else 1 for one in examples], np.float32)
    asked = np.flatnonzero(weights).tolist() or [0]
    targets = teacher.targets([examples[number] for number in asked])
    tokens = np.zeros((len(corpus), *targets.offsets.shape[1:]), np.int32)
    chances, spans = np.zeros(tokens.shape, np.float32), corpus.spans.copy()
    chances[asked] = targets.chances
    for number, offsets, answer in zip(asked, targets.offsets, targets.answer, strict=True):
        ours = corpus.context_offsets(number)
        tokens[number] = covering_tokens(ours, *offsets)
        if not examples[number].is_labelled:
            first, last = covering_tokens(ours, *answer)
            spans[number] = (first, max(first, last)) if answer[0] >= 0 else UNANSWERABLE
    return dataclasses.replace(corpus, spans=spans), SoftTargets(tokens, chances, weights)


def teacher_identity(names: str | None, first_format: int = FORMAT) -> str | None:
    return _identity(_load(names, first_format), first_format) if names else None


def targets_of(found: Candidates, threshold: float) -> Targets:
    """Make one question's targets, with the teacher's own threshold shifted to even odds."""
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


def _identity(readers: Sequence[SavedReader], first_format: int) -> str:
    """Hash what decides the teacher's answers, which leaves out paths, since those may move."""

    def settings(config: Config) -> dict[str, object]:
        if first_format < 4:
            return migrations.teacher_settings_as_begun(config)
        return {key: config.settings().get(key) for key in _READING_SETTINGS}

    return fingerprint(
        [(r.weights_fingerprint(), r.threshold, settings(r.config)) for r in readers]
    )
