"""The trimming of a span to the characters that a person would mark as the answer."""

import re
import unicodedata

_JOINER = "\u200d"
_MOST_MARKS = 32  # On one letter. Any more are noise, and following them would be unbounded.
_PAIRS = dict(
    zip(
        "([{<\u201c\u2018\u00ab\uff08\u300c\u300e\u300a",
        ")]}>\u201d\u2019\u00bb\uff09\u300d\u300f\u300b",
        strict=True,
    )
)
_OPENERS = {closer: opener for opener, closer in _PAIRS.items()}
_MINUS = re.compile(r"(?<!\w)[-\u2013][$\u00a3\u20ac.]?\d")
_MARKUP = "*`|"  # But not the underscore, as in __init__.
_SEPARATORS = ",;:!?\u2026\u2013\u2014\u3001\u3002\uff0c\uff1b\uff1a\uff01\uff1f\u060c\u061b\u061f"
# A full stop stays after an initial, a dotted abbreviation, or one of these.
_ABBREVIATION = re.compile(
    r"(?:\b(?:[^\W\d_]{1,2}\.)+[^\W\d_]|(?<![\w\u00b0])[A-Z]|\b(?:Inc|Ltd|Co|Corp|Bros|Jr|Sr|St|Mt|Dr|etc|al))\.$"
)
_ENDING = r"(?i:Inc|Ltd|Co|Corp|Jr|Sr|L\.?L\.?[CP]|L\.?P|plc|N\.A|S\.A)\b"  # Of a name.
_BETWEEN_ITEMS = re.compile(
    rf"(?:,?\s+and\s|;\s|,\s+(?!\d{{4}}\b|{_ENDING})|\n\s*[-*\u2022]\s)(?![^(]*\))"
)
_MOST_WORDS_IN_AN_ITEM = 8


def items_of(text: str, start: int, end: int) -> list[tuple[int, int]]:
    """Split a span that is a plain list, such as "A, B and C". "Paris, France" is none."""
    gaps = list(_BETWEEN_ITEMS.finditer(text, start, end))
    edges = [start, *(edge for gap in gaps for edge in gap.span()), end]
    items = [clean_span(text, *pair) for pair in zip(edges[::2], edges[1::2], strict=True)]
    is_plain = all(0 < len(text[a:b].split()) <= _MOST_WORDS_IN_AN_ITEM for a, b in items)
    return items if is_plain and [gap[0].strip() for gap in gaps] != [","] else [(start, end)]


def clean_span(text: str, start: int, end: int) -> tuple[int, int]:
    """Widen a span to whole letters, and trim stray punctuation. Nothing may be left of it."""
    while start < end:
        is_sign = _MINUS.match(text, start, end)
        if _is_stray_at_start(text[start:end]) and not is_sign:
            start += 1
        elif _is_stray_at_end(text[start:end]):
            end -= 1
        else:
            break
    if not any(map(_means_something, text[start:end])):
        return start, start
    first, last = max(0, start - _MOST_MARKS), min(len(text), end + _MOST_MARKS)
    while start > first and _continues(text, start):
        start -= 1
    while end < last and _continues(text, end):
        end += 1
    return start, end


def _is_stray_at_start(span: str) -> bool:
    first, rest = span[0], span[1:]
    if first in ".-":  # But not in .NET, .5 or -3.
        return not rest[:1].isalnum()
    if first in _PAIRS:  # But not in <5.
        return _PAIRS[first] not in rest and first != "<"
    if first == '"':
        return first not in rest
    return (
        first.isspace()
        or first in _MARKUP + _SEPARATORS
        or (first in _OPENERS and first not in ">\u2019")
    )


def _is_stray_at_end(span: str) -> bool:
    rest, last = span[:-1], span[-1]
    if last == ".":
        return not _ABBREVIATION.search(span)
    if last in _OPENERS:  # A right single quote is also an apostrophe.
        return rest.count(_OPENERS[last]) <= rest.count(last) and not (
            last == "\u2019" and rest.endswith("s")
        )
    if last == '"':  # But not in 12".
        return rest.count(last) % 2 == 0 and not rest[-1:].isdigit()
    if last in "-/":  # But not in O- or a URL.
        return rest[-1:].isspace()
    if last == "*" and len(rest) == 1:  # As in A*.
        return False
    return last.isspace() or last in _MARKUP + _SEPARATORS or last in _PAIRS


def _means_something(character: str) -> bool:
    """Tell whether it is a letter, a number, a currency or a pictograph."""
    category = unicodedata.category(character)
    return category[0] in "LN" or category in ("Sc", "So")


def _continues(text: str, at: int) -> bool:
    """Tell whether the character at `at` is part of the letter before it."""
    character = text[at]
    is_skin_tone = "\U0001f3fb" <= character <= "\U0001f3ff"
    is_hangul_tail = "\u1160" <= character <= "\u11ff"
    is_mark = unicodedata.category(character)[0] == "M"
    return is_mark or is_skin_tone or is_hangul_tail or _JOINER in text[at - 1 : at + 1]
