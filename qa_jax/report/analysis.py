"""Scores by kind of question, and the errors that each kind holds."""

import bisect
import enum
import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias, cast

from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.offsets import locate
from qa_jax.inference.answers import Answer
from qa_jax.inference.evaluation import Evaluation
from qa_jax.inference.metrics import grade

_QUESTION_WORDS = ("what", "who", "when", "where", "which", "why", "how", "other")
_QUESTION_WORD = re.compile(r"\b(what|who|when|where|which|why|how)(?:m|se)?\b")


class Verdict(enum.Enum):
    """The outcome of a collection's search for a question."""

    FOUND = "found the answer"
    UNREAD = "ranked it too low to be read"
    LOOKALIKE = "found its words in the wrong passage"
    MISSED = "missed the answer"
    NOWHERE = "answer not in the documents"
    UNANSWERABLE = "no answer to find"


class Retrieval(NamedTuple):
    verdict: Verdict
    found: bool  # Whether it counts towards `search_recall`.
    gold_spans: list[tuple[int, int]]
    gold_source: str  # The files that those are in.
    labels: list[tuple[int, int]]  # Where the context names the file of each passage.


class Outcome(NamedTuple):
    example: Example
    answer: Answer  # The best span, whether or not it was given.
    answered: bool
    exact: float
    f1: float
    retrieval: Retrieval | None = None  # For a collection.

    @property
    def cause(self) -> str:
        """The party at fault, if this is an error."""
        verdict = self.retrieval.verdict if self.retrieval else None
        if verdict in (Verdict.UNREAD, Verdict.LOOKALIKE, Verdict.MISSED):
            return "search"
        return "label or document" if verdict is Verdict.NOWHERE else "reader"

    @property
    def fault(self) -> str:
        if self.cause != "reader":
            return "missed by the search" if self.cause == "search" else Verdict.NOWHERE.value
        if not self.answered:
            return "abstained"
        if not self.example.answers:
            return "answered the unanswerable"
        return "wrong bounds" if self.f1 else "wrong span"


def outcomes_of(evaluation: Evaluation, threshold: float) -> list[Outcome]:
    given = evaluation.predictions(threshold).values()
    return [
        Outcome(example, answer, bool(text), *grade(example, text))
        for example, answer, text in zip(
            evaluation.examples, evaluation.answers, given, strict=True
        )
    ]


class Group(NamedTuple):
    name: str
    questions: int
    exact: float
    f1: float
    errors: int


class Breakdown(NamedTuple):
    key: str  # Its name in the page's address, and in each error's record.
    title: str
    groups: list[Group]


def breakdowns(outcomes: Sequence[Outcome]) -> list[Breakdown]:
    return [
        Breakdown(key, title, _groups(outcomes, classify))
        for key, (title, classify) in _breakdowns_for(outcomes[0]).items()
    ]


def error_records(outcomes: Sequence[Outcome]) -> dict[str, list[Any]]:
    """Return the errors that the page's script lists and searches, with each passage once."""
    errors = [outcome for outcome in outcomes if not outcome.exact]
    passages = list(dict.fromkeys(outcome.example.context for outcome in errors))
    numbers = {passage: number for number, passage in enumerate(passages)}
    records = [_record(error) | {"passage": numbers[error.example.context]} for error in errors]
    return {"passages": passages, "errors": records}


def _record(outcome: Outcome) -> dict[str, Any]:
    example, answer = outcome.example, outcome.answer

    def in_utf16(*offsets: int) -> list[int]:  # Which is how JavaScript counts.
        prefixes = (example.context[:at].encode("utf-16-le", "surrogatepass") for at in offsets)
        return [len(prefix) // 2 for prefix in prefixes]

    if retrieval := outcome.retrieval:
        golds, sources = retrieval.gold_spans, [retrieval.gold_source, answer.source]
    else:
        places = (locate(gold, example.context) for gold in example.answers)
        golds, sources = [(place.start, place.end) for place in places if place], ["", ""]
    groups = {key: classify(outcome)[1] for key, (_, classify) in _breakdowns_for(outcome).items()}
    return {
        "id": example.id,
        "question": example.question,
        "golds": list(dict.fromkeys(answer.text for answer in example.answers)),
        "goldSpans": [in_utf16(*span) for span in dict.fromkeys(golds)],
        "best": answer.text,
        "bestSpan": in_utf16(answer.start, answer.end) if answer.text else None,
        "answered": outcome.answered,
        "f1": round(100 * outcome.f1),
        "noAnswer": float(f"{answer.no_answer_probability:.3g}"),
        "groups": groups | {"fault": outcome.fault, "cause": outcome.cause},
        "sources": sources,
        "labels": [in_utf16(*span) for span in retrieval.labels] if retrieval else [],
    }


_Classifier: TypeAlias = Callable[[Outcome], tuple[int, str]]  # A group's rank, and its name.


def _groups(outcomes: Sequence[Outcome], classify: _Classifier) -> list[Group]:
    members = defaultdict(list)
    for outcome in outcomes:
        members[classify(outcome)].append(outcome)
    return [
        Group(
            name,
            len(group),
            100 * sum(o.exact for o in group) / len(group),
            100 * sum(o.f1 for o in group) / len(group),
            sum(not o.exact for o in group),
        )
        for (_, name), group in sorted(members.items())
    ]


def _question_word(outcome: Outcome) -> tuple[int, str]:
    found = _QUESTION_WORD.search(outcome.example.question.lower())
    word = found[1] if found else "other"
    return _QUESTION_WORDS.index(word), word


def _decision(outcome: Outcome) -> tuple[int, str]:
    unanswerable, abstained = not outcome.example.answers, not outcome.answered
    kind = "unanswerable" if unanswerable else "answerable"
    return 2 * unanswerable + abstained, f"{kind}, {'abstained' if abstained else 'answered'}"


def _search(outcome: Outcome) -> tuple[int, str]:
    verdict = cast(Retrieval, outcome.retrieval).verdict
    return list(Verdict).index(verdict), verdict.value


def _by_length(text_of: Callable[[Example], str], edges: list[int], lowest: str) -> _Classifier:
    middle = [
        str(low) if high == low + 1 else f"{low} to {high - 1}"
        for low, high in itertools.pairwise(edges)
    ]
    ranked = list(enumerate([lowest, *middle, f"{edges[-1]} or more"]))
    return lambda outcome: ranked[bisect.bisect(edges, len(text_of(outcome.example).split()))]


_BREAKDOWNS: dict[str, tuple[str, _Classifier]] = {
    "word": ("Question word", _question_word),
    "answer": (
        "Words in the answer",
        _by_length(lambda e: e.answers[0].text if e.answers else "", [1, 2, 3, 6, 11], "no answer"),
    ),
    "passage": (
        "Words in the passage",
        _by_length(lambda e: e.context, [100, 150, 200, 400, 2000], "under 100"),
    ),
    "decision": ("Answering and abstaining", _decision),
}


def _breakdowns_for(outcome: Outcome) -> dict[str, tuple[str, _Classifier]]:
    if outcome.retrieval is None:
        return _BREAKDOWNS
    others = {key: kind for key, kind in _BREAKDOWNS.items() if key != "passage"}
    return {"found": ("The search", _search), **others}
