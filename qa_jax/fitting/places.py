"""The places where a document has a sheet's value, in whatever form it stands there."""

import functools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import NamedTuple

from qa_jax.data.sources.cells import answer_as_written
from qa_jax.data.sources.examples import NO_OFFSET
from qa_jax.documents.extraction.fields import LIST, TEXT, YES, YES_NO
from qa_jax.documents.extraction.grading import Label, is_among, shortenings
from qa_jax.documents.extraction.search import Outline
from qa_jax.documents.extraction.values import mentions
from qa_jax.documents.terms import UNSPACED

_LETTER, _BETWEEN = rf"[^\W_{UNSPACED}]", r"[\W_]*"


class Place(NamedTuple):
    sentence: int  # The one that it starts in.
    start: int  # In the text of that sentence's passage.
    end: int


def find_places(label: Label, type: str, outline: Outline) -> dict[str, list[Place]]:
    """Return the places of a label's value, or of each item of its list. A Yes may be anywhere."""
    if type == YES_NO:
        anywhere = [Place(at, one.start, one.end) for at, one in enumerate(outline.sentences)]
        return {YES: anywhere} if YES in label.values else {}
    if not label.text:
        return {}
    if type == LIST:
        # An aside after an item is as often the labeller's as the document's.
        return {item: _of_text(shortenings(item)[1], outline) for item in label.values}
    if type == TEXT:
        whole = "\n".join(passage.text for passage in outline.passages)
        return {label.text: _of_text(answer_as_written(label.given, whole, NO_OFFSET), outline)}

    def spans(text: str) -> list[tuple[int, int]]:
        return [
            (one.start, one.end)
            for one in mentions(type, text)
            if any(is_among(value, label.values) for value in one.values(0) + one.values(1))
        ]

    return {label.text: _placed(spans, outline)}


def _of_text(value: str, outline: Outline) -> list[Place]:
    """Find a value's letters, whatever their case, accents and punctuation, or else a part."""
    for form in dict.fromkeys(shortenings(value.strip())):
        if letters := re.findall(r"[^\W_]", _folded(form)):
            # The value's own signs, such as a currency or a bracket, are taken if they are there.
            first, last = (f"{re.escape(s)}?" * (not s.isalnum()) for s in (form[0], form[-1]))
            body = rf"(?<!{_LETTER}){_BETWEEN.join(letters)}(?!{_LETTER})"
            pattern = re.compile(first + body + last)
            if found := _placed(functools.partial(_matches, pattern), outline):
                return found
    return []


def _matches(pattern: re.Pattern[str], text: str) -> list[tuple[int, int]]:
    return [found.span() for found in pattern.finditer(_folded(text))]


def _placed(spans: Callable[[str], Sequence[tuple[int, int]]], outline: Outline) -> list[Place]:
    found = [spans(passage.text) for passage in outline.passages]
    return [
        Place(at, start, end)
        for at, sentence in enumerate(outline.sentences)
        for start, end in found[sentence.passage]
        if sentence.start <= start < sentence.end
    ]


def _folded(text: str) -> str:
    """Drop case and accents, and keep each letter's offset."""
    if text.isascii():
        return text.lower()
    return "".join(unicodedata.normalize("NFD", letter.lower())[0] for letter in text)
