"""Whether a hyphen at a line's end belongs to its word. The document is the only dictionary."""

import itertools
import re
from collections.abc import Sequence, Set

from qa_jax.documents.terms import UNSPACED

_WORD = re.compile(r"\w+(?:-\w+)*")
_BROKEN_OFF = re.compile(r"(?<![\w-])([\w-]*\w)-$")
_NEEDS_NO_SPACE = re.compile(
    f"\\S[\u00ad\u2013\u2014]\n|[{UNSPACED}\u3001\u3002\uff0c]\n[{UNSPACED}]"
)
_BEGINNING = re.compile(  # That keeps its hyphen.
    "all|half|non|self|well|part|full|long|short|high|low|cross|first|second|third|two|three|four"
)
_NUMBER = re.compile("(twen|thir|for|fif|six|seven|eigh|nine)ty")
_ENDING = re.compile(
    r"(.{1,3}|ment|ness|ship|tion|ance|ence|able|less|hood|ally|ful|teen(th)?|i[acs].*|ish.*)(s|ly)?"
)
_LINES_TO_SHOW_A_HABIT = 40


def whole_words(lines: Sequence[str]) -> set[str]:
    """Each word that no line's end broke, and the parts of those with a hyphen."""
    whole = (_BROKEN_OFF.sub("", line) if line[-1] == "-" else line for line in lines)
    words = set(_WORD.findall(" ".join(set(" ".join(whole).casefold().split()))))
    return words | {part for word in words if "-" in word for part in word.split("-")}


def breaks_words(lines: Sequence[str], words: Set[str]) -> bool:
    """Whether a document may have broken words. Word processors do not, unless asked to."""
    ends = filter(None, itertools.starmap(_halves, itertools.pairwise(lines)))
    joined = ("".join(halves).casefold() for halves in ends)
    return len(lines) < _LINES_TO_SHOW_A_HABIT or not words.isdisjoint(joined)


def at_a_line_end(
    before: str, after: str, words: Set[str], may_break: bool = True
) -> tuple[str, str]:
    """The first line without a hyphen that only broke a word, and what goes between the two."""
    if not (halves := _halves(before, after)):
        return before, "" if _NEEDS_NO_SPACE.search(f"{before[-2:]}\n{after[0]}") else " "
    head, tail = halves
    left, right = head.casefold(), tail.casefold()
    if left + right in words and left.isalpha() and f"{left}-{right}" not in words:
        return before[:-1], ""
    if right in ("and", "or"):  # As in "short- and long-term".
        return before, " "
    is_a_code = not (left + right).isalpha() or head[-1].isupper() or tail[0].isupper()
    is_a_word = _BEGINNING.fullmatch(left) or (left in words and len(left) > 3)
    is_a_compound = f"{left}-{right}" in words or (is_a_word and not _ENDING.fullmatch(right))
    stays = is_a_code or is_a_compound or _NUMBER.fullmatch(left) or not may_break
    return before if stays else before[:-1], ""


def _halves(before: str, after: str) -> tuple[str, str] | None:
    head, tail = before[-1] == "-" and _BROKEN_OFF.search(before), _WORD.match(after)
    return (head[1], tail[0]) if head and tail else None
