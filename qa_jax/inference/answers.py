"""Answers, as slices of the original text, and their ranking across documents."""

import functools
import heapq
import html
import itertools
import math
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float

from qa_jax.data.text.corpus import Corpus
from qa_jax.inference.decoder import best_spans, log_total, no_answer_probability
from qa_jax.inference.sentences import sentence_around
from qa_jax.inference.span_cleanup import clean_span


@dataclass(frozen=True)
class Answer:
    """An answer. Its `text` is `context[start:end]`, and is empty when the reader abstains."""

    text: str
    start: int
    end: int
    score: float  # The probability of this outcome, among all spans and no answer.
    no_answer_probability: float  # Of no answer, against the best span alone.
    document: Hashable | None = None  # Which of several documents `text` is from.
    sentence: str = field(default="", compare=False)  # The sentence of the context around `text`.
    sentence_start: int = field(default=0, compare=False, repr=False)

    @property
    def source(self) -> str:
        """The name of its document, for display."""
        return "" if self.document is None else str(self.document)

    def to_dict(self) -> dict[str, Any]:
        return dict(vars(self))

    def _repr_html_(self) -> str:
        if not self.text:
            return f"<i>No answer</i> (no-answer probability {self.no_answer_probability:.2f})"
        before, found, after = map(html.escape, sentence_parts(self))
        facts = html.escape("; ".join(filter(None, [f"score {self.score:.2f}", self.source])))
        marked = f"<blockquote>{before}<mark>{found}</mark>{after}</blockquote>"
        # Or a notebook would take the text between two dollar signs for mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore"><b>{found}</b> ({facts}){marked}</div>'


def sentence_parts(answer: Answer) -> tuple[str, str, str]:
    """Split an answer's sentence into what comes before it, the answer, and what comes after."""
    start, end = (at - answer.sentence_start for at in (answer.start, answer.end))
    return answer.sentence[:start], answer.text, answer.sentence[end:]


@dataclass(frozen=True)
class Found:
    log_odds: float
    text: str
    start: int
    end: int

    @property
    def key(self) -> tuple[str, ...]:
        """A value that is equal for answers that say the same."""
        return tuple(self.text.casefold().split())


@dataclass(frozen=True)
class Candidates:
    """The spans that one context offers in answer to a question."""

    corpus: Corpus
    example: int
    odds: Float[np.ndarray, "token length"]
    # Added to a row of `odds`, this gives log-probabilities within that token's window.
    slots: Float[np.ndarray, "token"] | None = None

    @property
    def context(self) -> str:
        return self.corpus.examples[self.example].context

    def found(self) -> Iterator[Found]:
        """Yield spans, best first. None overlaps an earlier one, and none is punctuation alone."""
        context = self.context
        for first, last, log_odds in best_spans(self.odds):
            start, end = clean_span(context, *self.corpus.characters(self.example, first, last))
            if start < end:
                yield Found(log_odds, context[start:end], start, end)

    def best(self, threshold: float = 1.0) -> Answer:
        return Pooled({None: self}).best(threshold)


@dataclass(frozen=True)
class Pooled:
    """The answers that one or more documents offer to a question.

    Documents compete for probability, except that those with the same best answer do not.
    """

    documents: Mapping[Hashable, Candidates]

    def ranked(self) -> Iterator[Answer]:
        """Yield answers, best first. None overlaps or repeats an earlier one."""
        streams = (zip(c.found(), itertools.repeat(name)) for name, c in self.documents.items())
        seen, score, no_answer = set[tuple[str, ...]](), 1.0, 1.0
        for found, name in heapq.merge(*streams, key=lambda pair: -pair[0].log_odds):
            if not seen:
                no_answer = no_answer_probability(found.log_odds)
            if found.key not in seen:
                seen.add(found.key)
                rivals = self._groups.get(found.key, {}) | {name: found.log_odds}
                log_score = max(odds - self._log_total_for(doc) for doc, odds in rivals.items())
                score = min(score, math.exp(log_score))
                context = self.documents[name].context
                first, last = sentence_around(context, found.start, found.end)
                sentence = context[first:last], first
                yield Answer(found.text, found.start, found.end, score, no_answer, name, *sentence)

    def best(self, threshold: float = 1.0) -> Answer:
        """Return the best answer, or abstain above `threshold` and where there is no text."""
        answer = next(self.ranked(), None)
        if answer is None:
            return Answer("", 0, 0, 1.0, 1.0)
        if answer.no_answer_probability <= threshold:
            return answer
        score = math.exp(-np.logaddexp.reduce([0.0, *self._masses.values()]))
        return Answer("", 0, 0, score, answer.no_answer_probability)

    @functools.cached_property
    def _masses(self) -> dict[Hashable, float]:
        return {name: log_total(candidates.odds) for name, candidates in self.documents.items()}

    @functools.cached_property
    def _bests(self) -> dict[Hashable, Found]:
        """Each document's best answer. One document alone has nothing to agree with."""
        others = self.documents.items() if len(self.documents) > 1 else ()
        return {name: best for name, c in others if (best := next(c.found(), None))}

    @functools.cached_property
    def _groups(self) -> dict[tuple[str, ...], dict[Hashable, float]]:
        """The documents that give each best answer, and their log-odds."""
        groups: dict[tuple[str, ...], dict[Hashable, float]] = {}
        for name, best in self._bests.items():
            groups.setdefault(best.key, {})[name] = best.log_odds
        return groups

    @functools.cached_property
    def _log_total_for(self) -> Callable[[Hashable], float]:
        """The odds of no answer, of a document's spans, and of those in documents that disagree."""

        @functools.cache
        def outside(key: tuple[str, ...]) -> float:
            group = self._groups[key]
            return np.logaddexp.reduce(
                [0.0, *(m for n, m in self._masses.items() if n not in group)]
            )

        def total(name: Hashable) -> float:
            others = outside(self._bests[name].key) if name in self._bests else 0.0
            return float(np.logaddexp(others, self._masses[name]))

        return total
