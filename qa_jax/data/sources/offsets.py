"""The search for a labelled answer in its context, when its offset is wrong or missing."""

import bisect
import functools
import itertools
import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from qa_jax.data.sources.examples import Example, Gold

_Rewrite = Callable[[str], str]
# How the text may have differed when the offset was counted, and the unit it was counted in.
_SPACINGS: dict[str, _Rewrite] = {
    "": lambda text: text,
    "LF line ends": lambda text: text.replace("\r\n", "\n"),
    "CRLF line ends": lambda text: re.sub(r"\r?\n", "\r\n", text),
    "no leading white space": lambda text: text.lstrip("\ufeff").lstrip(),
    "single spaces": lambda text: re.sub(r"\s+", " ", text),
    "single spaces, and none leading": lambda text: re.sub(r"\s+", " ", text).lstrip(),
}
_NORMAL_FORMS: dict[str, _Rewrite] = {"": lambda text: text} | {
    f"{form} text": functools.partial(unicodedata.normalize, form)
    for form in ("NFC", "NFD", "NFKC")
}
_UNITS: dict[str, Callable[[str], int]] = {
    "": len,
    "UTF-16 units": lambda text: len(text.encode("utf-16-le", "surrogatepass")) // 2,
    "UTF-8 bytes": lambda text: len(text.encode("utf-8", "surrogatepass")),
}
_LOOKALIKES = ("'\u2018\u2019", '"\u201c\u201d', "-\u2010\u2011\u2013\u2014")
_MOST_OCCURRENCES = 100_000
_SHORTEST_PART = 4  # Of a word. "No" and "NA" are inside other words by chance.


class Located(NamedTuple):
    start: int
    end: int
    # "found" is for an answer with no offset and one place that it can be.
    outcome: Literal["as stated", "found", "repaired", "guessed"] = "as stated"
    reason: str = ""


class _Occurrence(NamedTuple):
    start: int
    end: int


def locate_all(example: Example) -> list[Located]:
    """Locate each of the example's answers that occurs in its context, in their order."""
    places: list[Located] = []
    for gold in example.answers:
        found = locate(gold, example.context)
        if places and found and found.outcome == "guessed":
            if cuts_a_word(found, example.context):
                continue
            if gold.start < 0:  # It is likeliest to be another wording of the first answer.
                found = locate(gold._replace(start=places[0].start), example.context)
        if found:
            places.append(found)
    return places


def locate(gold: Gold, context: str) -> Located | None:
    """Locate an answer by the known causes of a wrong offset, as whole words, or else nearby."""
    if not (text := gold.text.strip()):
        return None
    has_offset, stated = gold.start >= 0, gold.start + len(gold.text) - len(gold.text.lstrip())
    if has_offset and context.startswith(text, stated):
        return Located(stated, stated + len(text))
    if has_offset and context.startswith(text, gold.start):
        return Located(gold.start, gold.start + len(text), "repaired", "its leading space left out")
    if not (found := _occurrences(text, context)):
        return None
    if has_offset and (explained := _explain(stated, found, context)):
        return explained
    words = [occurrence for occurrence in found if _is_whole_words(occurrence, context)]
    if len(words) == 1:
        return Located(
            *words[0], "repaired" if has_offset else "found", "its only place as whole words"
        )
    if not (words or has_offset) and text.isalpha() and len(text) < _SHORTEST_PART:
        return None
    nearest = min(words or found, key=lambda occurrence: abs(occurrence.start - max(0, stated)))
    which = f"the {'nearest' if has_offset else 'first'} of {len(words or found)} places"
    return Located(*nearest, "guessed", which if words else f"{which}, each only part of a word")


def span_at(start: int, end: int, context: str, *, in_utf16: bool) -> Gold | None:
    """Return the answer that offsets alone mark, or None if they mark no text.

    Labelling tools differ, even between versions, in how they count an emoji and a CRLF. The
    tool's usual way is taken, unless it cuts a word where another way does not.
    """

    def counted(unit: str, spacing: str) -> _Occurrence:
        def offset(at: int) -> int:
            return _UNITS[unit](_SPACINGS[spacing](context[:at]))

        places = range(len(context) + 1)
        return _Occurrence(*(bisect.bisect_left(places, at, key=offset) for at in (start, end)))

    def is_clean(span: _Occurrence) -> bool:
        text = context[span.start : span.end]
        return text == text.strip() and _is_whole_words(span, context)

    units = ("UTF-16 units", "") if in_utf16 else ("", "UTF-16 units")
    spans = [counted(unit, spacing) for spacing in ("", "LF line ends") for unit in units]
    spans = [s for s in spans if s.end <= len(context) and context[s.start : s.end].strip()]
    if start < 0 or not spans:
        return None
    first, last = next(filter(is_clean, spans), spans[0])
    return Gold(context[first:last], first)


def cuts_a_word(at: Located, context: str) -> bool:
    return not _is_whole_words(_Occurrence(at.start, at.end), context)


def occurs_as_words(text: str, context: str) -> bool:
    return any(_is_whole_words(occurrence, context) for occurrence in _occurrences(text, context))


def _occurrences(text: str, context: str) -> list[_Occurrence]:
    """Find a text in any wrapping and normal form, or else in any case, quotes and dashes."""
    # Label Studio writes a line break within an answer as a backslash and an n.
    spellings = {text, text.replace("\\n", " "), *(form(text) for form in _NORMAL_FORMS.values())}

    def search(escape: _Rewrite, flags: int) -> list[_Occurrence]:
        ordered = sorted(filter(str.strip, spellings), key=len, reverse=True)
        pattern = "|".join(r"\s+".join(map(escape, one.split())) for one in ordered)
        matches = itertools.islice(
            re.finditer(f"(?=({pattern}))", context, flags), _MOST_OCCURRENCES
        )
        return [_Occurrence(*match.span(1)) for match in matches]

    strict = search(_escape_in_any_form, 0)
    if any(_is_whole_words(occurrence, context) for occurrence in strict):
        return strict
    return search(_escape_loosely, re.IGNORECASE)


def _escape_in_any_form(word: str) -> str:
    """Match each letter in either normal form, as a text that was pasted together may mix them."""
    pairs = ((letter, unicodedata.normalize("NFD", letter)) for letter in word)
    return "".join(
        re.escape(whole) if whole == apart else f"(?:{re.escape(whole)}|{re.escape(apart)})"
        for whole, apart in pairs
    )


def _escape_loosely(word: str) -> str:
    return "".join(
        next((f"[{re.escape(kind)}]" for kind in _LOOKALIKES if letter in kind), re.escape(letter))
        for letter in word
    )


def _explain(stated: int, found: Sequence[_Occurrence], context: str) -> Located | None:
    """Find the occurrence at `stated`, under the fewest changes to how offsets are counted."""
    ways = _ways_to_count(context[: found[-1].start])
    for _, equally_simple in itertools.groupby(ways, lambda way: len(way.causes)):
        hits: dict[_Occurrence, _WayToCount] = {}
        for way in equally_simple:
            if hit := way.find(stated, found, context):
                hits.setdefault(hit, way)
        if likely := [hit for hit in hits if len(found) == 1 or _is_whole_words(hit, context)]:
            (start, end), causes = likely[0], " and ".join(hits[likely[0]].causes)
            reason = f"counted with {causes}" if causes else "written differently there"
            return Located(start, end, "repaired" if len(likely) == 1 else "guessed", reason)
    return None


class _WayToCount(NamedTuple):
    spacing: str
    normal_form: str
    unit: str

    @property
    def causes(self) -> list[str]:
        return [cause for cause in self if cause]

    def find(self, stated: int, found: Sequence[_Occurrence], context: str) -> _Occurrence | None:
        def offset(occurrence: _Occurrence) -> int:
            before = _SPACINGS[self.spacing](context[: occurrence.start])
            return _UNITS[self.unit](_NORMAL_FORMS[self.normal_form](before))

        at = bisect.bisect_left(found, stated, key=offset)
        return found[at] if at < len(found) and offset(found[at]) == stated else None


def _ways_to_count(text: str) -> list[_WayToCount]:
    """List the ways to count that make a difference to `text`, the simplest first."""
    spacings, forms = (
        [name for name, change in table.items() if not name or change(text) != text]
        for table in (_SPACINGS, _NORMAL_FORMS)
    )
    units = [name for name, unit in _UNITS.items() if not name or unit(text) != len(text)]
    ways = itertools.starmap(_WayToCount, itertools.product(spacings, forms, units))
    return sorted(ways, key=lambda way: len(way.causes))


def _is_whole_words(occurrence: _Occurrence, context: str) -> bool:
    return not any(_splits_a_word(context, at) for at in occurrence)


def _splits_a_word(text: str, at: int) -> bool:
    if not 0 < at < len(text):
        return False
    around = text[max(0, at - 2) : at], text[at : at + 2]
    if re.search(r"\d[.,]\0\d|\d\0[.,]\d", "\0".join(around)):  # Within 3.14 or 1,000.
        return True
    before, after = (unicodedata.category(letter) for letter in text[at - 1 : at + 1])
    # Chinese, Japanese and Thai, which are of category Lo, put no space between words.
    return after[0] == "M" or all(kind[0] in "LNM" and kind != "Lo" for kind in (before, after))
