"""Whether a hyphen at a line's end belongs to its word. The document is the only dictionary."""

import re
from collections.abc import Iterable, Set

from qa_jax.documents.terms import UNSPACED

_WORD = re.compile(r"\w+(?:-\w+)*")
_BROKEN_OFF = re.compile(r"(?<![\w-])([\w-]*\w)-$")
_NEEDS_NO_SPACE = re.compile(
    f"\\S[\u00ad\u2013\u2014]\n|[{UNSPACED}\u3001\u3002\uff0c]\n[{UNSPACED}]"
)
_BEGINNINGS = ("all", "half", "non", "self", "well")  # That keep their hyphen.
_ENDING = re.compile(r".{1,3}|(ment|ness|ship|tion|ance|ence|able|ing|less|hood|ally|ful)(s|ly)?")


def whole_words(lines: Iterable[str]) -> set[str]:
    """Each word that no line's end broke, and the parts of those with a hyphen."""
    words = {w for line in lines for w in _WORD.findall(_BROKEN_OFF.sub("", line).casefold())}
    return words | {part for word in words for part in word.split("-")}


def at_a_line_end(before: str, after: str, words: Set[str]) -> tuple[str, str]:
    """The first line without a hyphen that only broke a word, and what goes between the two."""
    head, tail = _BROKEN_OFF.search(before), _WORD.match(after)
    if not head or not tail:
        return before, "" if _NEEDS_NO_SPACE.search(f"{before[-2:]}\n{after[0]}") else " "
    left, right = head[1].casefold(), tail[0].casefold()
    if left + right in words and left.isalpha() and f"{left}-{right}" not in words:
        return before[:-1], ""
    if right in ("and", "or"):  # As in "short- and long-term".
        return before, " "
    is_a_code = not (left + right).isalpha() or head[1][-1].isupper() or tail[0][0].isupper()
    is_a_word = left in _BEGINNINGS or (left in words and len(left) > 3)
    is_a_compound = f"{left}-{right}" in words or (is_a_word and not _ENDING.fullmatch(right))
    return before if is_a_code or is_a_compound else before[:-1], ""
