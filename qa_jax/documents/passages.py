"""A page's text as passages of whole sentences, short enough to read in one window."""

import bisect
import re
from collections.abc import Iterator
from dataclasses import dataclass

from qa_jax.inference.sentences import SENTENCE_BREAK

PASSAGE_WORDS = 200
_MOST_SHARED_WORDS = 50
_WORD = re.compile(r"\S{1,50}")  # Longer runs count as several, as in text without spaces.


@dataclass(frozen=True)
class Passage:
    text: str
    file: str | None = None
    page: int | None = None


def split_passages(text: str) -> Iterator[str]:
    """Each repeats the last sentence or two of the one before, so that no answer is cut in both."""
    words = [word.span() for word in _WORD.finditer(text)]
    starts = [start for start, _ in words]
    sentences = [bisect.bisect_left(starts, gap.end()) for gap in SENTENCE_BREAK.finditer(text)]

    def openings(after: int, upto: int) -> list[int]:
        return sentences[
            bisect.bisect_right(sentences, after) : bisect.bisect_right(sentences, upto)
        ]

    first = 0
    while first + PASSAGE_WORDS < len(words):
        limit = first + PASSAGE_WORDS
        stop = max(openings(first + PASSAGE_WORDS // 2, limit), default=limit)
        yield text[starts[first] : words[stop - 1][1]]
        earliest = stop - _MOST_SHARED_WORDS
        first = min(openings(earliest - 1, stop), default=earliest)
    if words:
        yield text[starts[first] : words[-1][1]]
