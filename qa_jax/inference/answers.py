"""Spans to slices of the original text."""

import dataclasses
import math
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from jaxtyping import Float

from qa_jax.data.corpus import Corpus
from qa_jax.inference.decoder import best_spans, log_total, no_answer_probability


@dataclass(frozen=True)
class Answer:
    """`text` is `context[start:end]`, and is empty when the reader abstains."""

    text: str
    start: int
    end: int
    score: float  # The probability of this outcome, among all spans and no answer.
    no_answer_probability: float  # Of no answer, against the best span alone.
    document: Hashable | None = None  # Which of several documents `text` is from.


@dataclass(frozen=True)
class Candidates:
    """The answers that one or more contexts offer to a question."""

    corpus: Corpus
    examples: Sequence[int]  # The question, paired with each context.
    odds: Float[np.ndarray, "token length"]  # The contexts' tokens, one context after another.
    documents: Sequence[Hashable] = (None,)

    def ranked(self) -> Iterator[Answer]:
        """Best first. None overlaps or repeats an earlier one."""
        total, no_answer = log_total(self.odds), no_answer_probability(self.odds)
        lengths = self.corpus.lengths(self.corpus.contexts[list(self.examples)])
        ends, seen = np.cumsum(lengths), set()
        for first, last, log_odds in best_spans(self.odds):
            which = int(ends.searchsorted(first, "right"))
            example, before = self.examples[which], ends[which] - lengths[which]
            start, end = self.corpus.characters(example, first - before, last - before)
            text = self.corpus.examples[example].context[start:end]
            if text and (key := tuple(text.casefold().split())) not in seen:
                seen.add(key)
                score = min(1.0, math.exp(log_odds - total))
                yield Answer(text, start, end, score, no_answer, self.documents[which])

    def best(self, threshold: float = 1.0) -> Answer:
        """Abstains above `threshold`, and where there is no text to answer from."""
        answer = next(self.ranked(), Answer("", 0, 0, 1.0, 1.0))
        if answer.no_answer_probability <= threshold:
            return answer
        score = math.exp(-log_total(self.odds))
        return dataclasses.replace(answer, text="", start=0, end=0, score=score, document=None)
