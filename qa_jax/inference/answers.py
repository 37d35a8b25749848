"""Answers, as slices of the original text, and their ranking across documents."""

import dataclasses
import functools
import heapq
import html
import itertools
import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from jaxtyping import Float

from qa_jax.data.text.corpus import Corpus
from qa_jax.inference.decoder import (
    Span,
    best_spans,
    listed_spans,
    log_total,
    no_answer_probability,
)
from qa_jax.inference.sentences import sentence_around
from qa_jax.inference.span_cleanup import clean_span, items_of

LIST_SPREAD = 7.0  # In log-odds, below its context's best span. An item lies within it.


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
        return self._cleaned(best_spans(self.odds))

    def listed(self, *, split: bool = True) -> Iterator[Found]:
        """Yield, best first, the spans that are likely enough to be the items of one list.

        Unless it has learned otherwise, a reader gives "A, B and C" as one, which is then `split`.
        """
        best = float(self.odds.max(initial=-np.inf))
        offsets, whole = self.corpus.context_offsets(self.example), list[Span]()
        for span in listed_spans(self.odds, best - LIST_SPREAD):
            # What only a space parts is one name.
            if whole and self.context[offsets[whole[-1].last, 1] : offsets[span.first, 0]] in " ":
                before = whole.pop()
                span = Span(before.first, span.last, max(before.log_odds, span.log_odds))
            whole.append(span)
        for one in self._cleaned(sorted(whole, key=lambda span: -span.log_odds)):
            items = items_of(self.context, one.start, one.end) if split else [(one.start, one.end)]
            yield from (Found(one.log_odds, self.context[a:b], a, b) for a, b in items)

    def best(self, threshold: float = 1.0) -> Answer:
        return Pooled({None: self}).best(threshold)

    def _cleaned(self, spans: Iterable[Span]) -> Iterator[Found]:
        context = self.context
        for first, last, log_odds in spans:
            start, end = clean_span(context, *self.corpus.characters(self.example, first, last))
            if start < end:
                yield Found(log_odds, context[start:end], start, end)


@dataclass(frozen=True)
class Pooled:
    """The answers that one or more documents offer to a question.

    Documents compete for probability, except that those with the same best answer do not.
    """

    documents: Mapping[Hashable, Candidates]

    def ranked(self) -> Iterator[Answer]:
        """Yield answers, best first. None overlaps or repeats an earlier one."""
        no_answer = None
        for answer in self._merged(Candidates.found):
            no_answer = answer.no_answer_probability if no_answer is None else no_answer
            yield dataclasses.replace(answer, no_answer_probability=no_answer)

    def listed(self, threshold: float) -> list[Answer]:
        """List every answer that passes `threshold` on its own, each once and best first."""
        answers = self._merged(Candidates.listed)
        return list(itertools.takewhile(lambda a: a.no_answer_probability <= threshold, answers))

    def _merged(self, spans: Callable[[Candidates], Iterator[Found]]) -> Iterator[Answer]:
        streams = (zip(spans(c), itertools.repeat(name)) for name, c in self.documents.items())
        seen, score = set[tuple[str, ...]](), 1.0
        for found, name in heapq.merge(*streams, key=lambda pair: -pair[0].log_odds):
            if found.key not in seen:
                seen.add(found.key)
                rivals = self._groups.get(found.key, {}) | {name: found.log_odds}
                log_score = max(odds - self._log_total_for(doc) for doc, odds in rivals.items())
                score = min(score, math.exp(log_score))
                context = self.documents[name].context
                first, last = sentence_around(context, found.start, found.end)
                sentence = context[first:last], first
                no_answer = no_answer_probability(found.log_odds)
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
