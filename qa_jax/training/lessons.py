"""A teacher's targets in the student's own tokens and windows."""

import dataclasses
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float, Int

from qa_jax.data.batching.batch import Labels
from qa_jax.data.batching.features import FILLER, Features
from qa_jax.data.sources.examples import Example
from qa_jax.data.text.corpus import UNANSWERABLE, Corpus, covering_tokens
from qa_jax.training.teacher import Teacher


@dataclass(frozen=True)
class Lessons:
    tokens: Int[np.ndarray, "example 2 kept"]
    chances: Float[np.ndarray, "example 2 kept"]
    weights: Float[np.ndarray, "example"]  # The teacher's share of each example's loss.

    def added_to(
        self, labels: Labels, features: Features, rows: Int[np.ndarray, "batch"], size: int
    ) -> Labels:
        """To a window, an answer that lies outside it is no answer.

        But a question may have several, and a window that holds one takes such chances for its own.
        """
        windows = features.windows
        # Examples that were made after the lessons, as mismatched ones are, have none.
        is_taught = (rows != FILLER) & (windows.example[rows] < len(self.weights))
        examples = windows.example[rows] * is_taught
        tokens, (start, stop) = (
            self.tokens[examples],
            (edge[rows, None, None] for edge in (windows.start, windows.stop)),
        )
        own = np.stack([labels.start, labels.end], 1)[..., None]
        outside = own * (features.answer_counts[examples] > 1)[:, None, None]
        positions = np.where((start <= tokens) & (tokens < stop), tokens - start + 1, outside)
        wanted = np.zeros((len(rows), 2, size), np.float32)
        positions *= is_taught[:, None, None]
        np.add.at(wanted, (*np.indices(positions.shape)[:2], positions), self.chances[examples])
        wanted[..., 0] = (1 - wanted[..., 1:].sum(-1)).clip(min=0)
        return labels._replace(teacher=wanted, teacher_weight=self.weights[examples] * is_taught)


def taught(
    corpus: Corpus, examples: Sequence[Example], teacher: Teacher, weight: float
) -> tuple[Corpus, Lessons]:
    """`examples` are the corpus's, as the teacher is to read them.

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
    return dataclasses.replace(corpus, spans=spans), Lessons(tokens, chances, weights)
