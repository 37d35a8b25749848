"""Sentence boundaries, found by punctuation and blank lines."""

import re

SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s++(?![a-z])|(?<=[\u3002\uff01\uff1f])\s*|\n[^\S\n]*\n\s*")
_MOST_AROUND = 300  # Characters on each side of an answer whose sentence runs on.


def sentence_around(text: str, start: int, end: int) -> tuple[int, int]:
    """Find the sentence, or sentences, that a slice of the text lies in."""
    before = SENTENCE_BREAK.split(text[max(0, start - _MOST_AROUND) : start + 1])[-1][:-1]
    after = SENTENCE_BREAK.split(text[end - 1 : end + _MOST_AROUND])[0][1:]
    return start - len(before.lstrip()), end + len(after.rstrip())
