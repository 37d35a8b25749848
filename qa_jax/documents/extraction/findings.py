"""The values that a reader's spans give a field, by its type, and the cell that they make."""

import dataclasses
import math
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from qa_jax.data.text.english import AUXILIARY
from qa_jax.documents.answers import PassageAnswer, below_heading, quotation
from qa_jax.documents.extraction.fields import LIST, NO, SEPARATOR, TEXT, YES, YES_NO
from qa_jax.documents.extraction.grading import words_of
from qa_jax.documents.extraction.search import BREAK, Shown, sentence_spans, telling_stems
from qa_jax.documents.extraction.values import comparable, mentions
from qa_jax.documents.passages import Passage
from qa_jax.inference.answers import LIST_SPREAD, Candidates
from qa_jax.inference.decoder import likeliest_spans, log_total, no_answer_probability
from qa_jax.inference.sentences import sentence_around
from qa_jax.inference.span_cleanup import clean_span

_SPANS = 20  # Of a passage. The rest hold next to no probability.
_ACROSS_A_BREAK = -5.0  # In log-odds, since readers learn from single paragraphs.
_TEMPERATURE = 3.0  # A fitted reader and its search are each too sure, and much alike.
_ITEM_LEEWAY = 3.0  # In log-odds. An item so far below the best is as often wrong as right.
# A span that runs from a heading into the sentence that repeats it.
_REPEATED = re.compile(r"\b(\w+(?:\s+\w+){1,12})\b.*\b(\1)$", re.IGNORECASE | re.DOTALL)
_POLAR = re.compile(rf"\W*(?:{AUXILIARY})\b", re.IGNORECASE)
_EXCEPTION = re.compile(r"\b(?:without|unless|except|until)\b", re.IGNORECASE)


class Question(NamedTuple):
    """A field, as it is asked of one document."""

    text: str
    type: str
    is_fitted: bool = False
    convention: int | None = None  # Of the document's dates or numbers.


class Value(NamedTuple):
    text: str
    log_odds: float  # Against there being none.
    page: int | None
    sentence: str
    doubt: str = ""  # Why it could not be put in its type's form.


class Finding(NamedTuple):
    """A field's values in one document, from which any threshold makes a cell."""

    values: Sequence[Value]  # The best one, or a list's items.
    log_total: float  # Of the odds of all values, with those that lost.


class Cell(NamedTuple):
    text: str = ""  # Empty where the reader abstains. The score is then that of abstaining.
    score: float | None = None  # None if the document could not be read.
    page: int | None = None
    sentence: str = ""
    doubt: str = ""


class _Span(NamedTuple):
    start: int  # In the passage's text.
    end: int
    log_odds: float
    values: Sequence[str]  # Several if it is ambiguous.


def find(question: Question, read: Sequence[tuple[Shown, Candidates]]) -> Finding:
    """Pool the passages' spans. Those of one value add up within a passage, but not across them."""
    type, best = question.type, dict[object, Value]()
    for (passage, boosts), found in read:
        own: dict[object, Value] = {}
        for span in _spans(question, passage, below_heading(passage, found)):
            boost = next(boost for at, boost in reversed(boosts) if at <= span.start)
            value = _value(span._replace(log_odds=span.log_odds + boost), passage)
            key = words_of(value.text) if type in (TEXT, LIST) else comparable(value.text)
            if other := own.get(key):
                total = float(np.logaddexp(value.log_odds, other.log_odds))
                value = max(other, value, key=_odds)._replace(log_odds=total)
            own[key] = value
        best |= {key: max(best.get(key, one), one, key=_odds) for key, one in own.items()}
    values = sorted((v for v in best.values() if v.log_odds > -np.inf), key=_odds, reverse=True)
    count = sum(_odds(v) > _odds(values[0]) - LIST_SPREAD for v in values) if type == LIST else 1
    if question.is_fitted:
        values = [value._replace(log_odds=value.log_odds / _TEMPERATURE) for value in values]
    return Finding(values[:count], log_total(np.array(list(map(_odds, values)))))


def cell_of(finding: Finding, type: str, threshold: float) -> Cell:
    taken = [one for one in finding.values if no_answer_probability(one.log_odds) <= threshold]
    if not taken:
        return Cell(NO * (type == YES_NO), round(no_answer_probability(finding.log_total), 4))
    first = taken[0]
    score = math.exp(first.log_odds - np.logaddexp(0, finding.log_total))
    if type == LIST:  # That of the weakest item, against no answer and against the best item.
        weakest = taken[-1].log_odds
        score = math.prod(
            no_answer_probability(-odds)
            for odds in (weakest, weakest - first.log_odds + _ITEM_LEEWAY)
        )
    sentences = " \u2026 ".join(dict.fromkeys(one.sentence for one in taken))
    text = SEPARATOR.join(one.text for one in taken)
    return Cell(text, round(score, 4), first.page, sentences, first.doubt)


def _spans(question: Question, passage: Passage, found: Candidates) -> Iterator[_Span]:
    text, type, odds = passage.text, question.type, found.odds
    lead = len(passage.context) - len(text)
    offsets = found.corpus.context_offsets(found.example) - lead
    tokens, lengths = np.arange(len(odds))[:, None], np.arange(odds.shape[1])
    starts, ends = offsets[tokens, 0], offsets[np.minimum(tokens + lengths, len(offsets) - 1), 1]
    if type in (TEXT, LIST):
        breaks = np.array([gap.start() for gap in BREAK.finditer(text)])
        odds = odds + _ACROSS_A_BREAK * (breaks.searchsorted(starts) < breaks.searchsorted(ends))
    if type == TEXT:
        for first, last, log_odds in likeliest_spans(odds, _SPANS):
            start, end = clean_span(text, int(offsets[first, 0]), int(offsets[last, 1]))
            if repeated := _REPEATED.search(text, start, end):
                start = repeated.start(2)
            if start < end:
                yield _Span(start, end, log_odds, [text[start:end]])
    elif type == LIST:
        for item in dataclasses.replace(found, odds=odds).listed(split=not question.is_fitted):
            start, end = item.start - lead, item.end - lead
            value = " ".join(text[start:end].replace(";", ",").split())
            yield _Span(start, end, item.log_odds, [value])
    elif type == YES_NO:
        for start, end in sentence_spans(text):
            is_denied = not question.is_fitted and _denies(text[start:end], question.text)
            own = odds[((start <= starts) & (starts < end))[:, 0]]
            yield _Span(start, end, log_total(own), [NO if is_denied else YES])
    else:
        typed = mentions(type, text)
        touching = [(starts < one.end) & (one.start < ends) for one in typed]
        odds = odds - np.log(np.maximum(sum(touching), 1))  # Those in one span share its odds.
        for one, own in zip(typed, touching, strict=True):
            yield _Span(one.start, one.end, log_total(odds[own]), one.values(question.convention))


def _denies(clause: str, question: str) -> bool:
    """Tell whether it negates a word of a yes-or-no question: "not refundable", or "Paid: No"."""
    word = rf"(?:{'|'.join(map(re.escape, telling_stems(question)))})\w*"
    negation = r"(?:\b(?:no|not|non|never|cannot)|n['\u2019]t)[\s-]+(?:\w+\s+)?"
    denial = rf"{negation}{word}|\b{word}(?:\s?[:?]|\sis)\s+(?:no|none|false)\b"
    is_negated = re.search(denial, clause, re.IGNORECASE) and not _EXCEPTION.search(clause)
    return bool(is_negated and _POLAR.match(question))


def _value(span: _Span, passage: Passage) -> Value:
    written = passage.text[span.start : span.end]
    first, last = sentence_around(passage.text, span.start, span.end)
    around = passage.text[first:last], first
    answer = PassageAnswer(written, span.start, span.end, 0, 0, None, *around, rows=passage.rows)
    place = span.log_odds, passage.page_at(span.start), "".join(quotation(answer))
    if len(span.values) > 1:
        return Value(written, *place, f"{written} may be {' or '.join(span.values)}")
    return Value(span.values[0], *place)


def _odds(value: Value) -> float:
    return value.log_odds
