"""Scores by kind of question, and the errors with their surroundings."""

import bisect
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.offsets import locate_first
from qa_jax.inference.answers import Answer

_QUESTION_WORDS = ("what", "who", "when", "where", "which", "why", "how", "other")
_QUESTION_WORD = re.compile(r"\b(what|who|when|where|which|why|how)(?:m|se)?\b")
_AROUND = 150  # Characters shown on each side of a span.


class Outcome(NamedTuple):
    example: Example
    answer: Answer  # The best span, whether or not it was given.
    answered: bool
    exact: float
    f1: float

    @property
    def fault(self) -> str:
        if not self.answered:
            return "abstained"
        if not self.example.answers:
            return "answered the unanswerable"
        return "wrong bounds" if self.f1 else "wrong span"


class Group(NamedTuple):
    name: str
    questions: int
    exact: float
    f1: float


class Piece(NamedTuple):
    text: str
    gold: bool = False
    predicted: bool = False


def breakdowns(outcomes: Sequence[Outcome]) -> dict[str, list[Group]]:
    def answer_words(example: Example) -> int:
        return len(example.answers[0].text.split()) if example.answers else 0

    return {
        "Question word": _groups(outcomes, _question_word),
        "Answer length, in words": _groups(
            outcomes, _ranges(answer_words, [1, 2, 3, 6, 11], "no answer")
        ),
        "Context length, in words": _groups(
            outcomes,
            _ranges(lambda e: len(e.context.split()), [100, 150, 200, 400, 2000], "under 100"),
        ),
    }


def confusion(outcomes: Sequence[Outcome]) -> dict[str, list[int]]:
    """How many answerable and unanswerable questions were answered, and how many were not."""
    return {
        name: [
            sum(bool(o.example.answers) == answerable and o.answered == answered for o in outcomes)
            for answered in (True, False)
        ]
        for name, answerable in (("Answerable", True), ("Unanswerable", False))
    }


def excerpt(outcome: Outcome) -> list[Piece]:
    """The context around the gold and predicted spans, cut wherever either starts or ends."""
    context = outcome.example.context
    located = locate_first(outcome.example)
    gold = (located.start, located.end) if located else None
    predicted = (outcome.answer.start, outcome.answer.end) if outcome.answered else None
    spans = [span for span in (gold, predicted) if span]
    shown = [(max(0, start - _AROUND), min(len(context), end + _AROUND)) for start, end in spans]

    def inside(at: int, span: tuple[int, int] | None) -> bool:
        return span is not None and span[0] <= at < span[1]

    cuts = sorted({0, len(context), *itertools.chain(*spans, *shown)})
    return [
        Piece(context[start:end], inside(start, gold), inside(start, predicted))
        if any(inside(start, span) for span in shown)
        else Piece(" … ")
        for start, end in itertools.pairwise(cuts)
    ]


def _question_word(example: Example) -> tuple[int, str]:
    found = _QUESTION_WORD.search(example.question.lower())
    word = found[1] if found else "other"
    return _QUESTION_WORDS.index(word), word


def _ranges(
    size: Callable[[Example], int], edges: list[int], lowest: str
) -> Callable[[Example], tuple[int, str]]:
    middle = [
        str(low) if high == low + 1 else f"{low} to {high - 1}"
        for low, high in itertools.pairwise(edges)
    ]
    names = [lowest, *middle, f"{edges[-1]} or more"]
    ranked = list(enumerate(names))
    return lambda example: ranked[bisect.bisect(edges, size(example))]


def _groups(
    outcomes: Sequence[Outcome], classify: Callable[[Example], tuple[int, str]]
) -> list[Group]:
    members = defaultdict(list)
    for outcome in outcomes:
        members[classify(outcome.example)].append(outcome)
    return [
        Group(
            name,
            len(group),
            100 * sum(o.exact for o in group) / len(group),
            100 * sum(o.f1 for o in group) / len(group),
        )
        for (_, name), group in sorted(members.items())
    ]
