"""The dates, numbers and lengths of time that a text mentions, each in one form."""

import contextlib
import datetime
import re
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from typing import NamedTuple

_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|"
    r"sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_ORDINAL = r"(?:(?:twenty|thirty)[- ])?(?:first|second|third|[efnst][a-z]{2,8}th)"
_DAY = rf"(?P<day>\d\d?(?: ?(?:s ?t|n ?d|r ?d|t ?h))?|{_ORDINAL})"  # PDFs give "1s t".
_YEAR, _SHORT_YEAR = r"(?P<year>(?:1[5-9]|2[01])\d\d)", r"(?P<year>(?:1[5-9]|2[01])?\d\d)"
_GAP = r"[\s,./-]{0,20}"
_BLANK = r"[\s,._\[\]*?\u2022\u25cf/-]{0,40}"  # Where a form's day was never filled in.
_DATES = [
    re.compile(rf"(?<![^\W_])(?<!\d[.,/]){form}(?![^\W_T]|[.,/]\d)", re.IGNORECASE)
    for form in (  # The first that matches somewhere has that place.
        rf"{_YEAR}(?P<mark>[./-])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        rf"(?P<either>\d\d?(?P<mark> ?[./-] ?)\d\d?)(?P=mark){_SHORT_YEAR}",
        rf"{_DAY}{_GAP}(?:day{_GAP})?(?:of{_GAP})?{_MONTH}{_GAP}{_YEAR}",
        rf"{_MONTH}{_GAP}(?:the )?{_DAY}[\s,./-]{{1,20}}{_YEAR}",
        rf"{_DAY}[ /-]?{_MONTH}[ /-]?(?P<year>\d\d)(?!:\d)",
        rf"{_MONTH}{_BLANK}(?:of )?{_YEAR}",
        rf"(?P<month>\d\d?)/(?:[\[\]_*?x ]{{1,4}}/)?{_YEAR}",
        rf"{_YEAR}-(?P<month>\d\d)(?!-)",
        rf"(?<![$\u20ac\u00a3#])(?<!\w-){_YEAR}(?!-\w)",
    )
]

_SCALES = {"k": 10**3, "m": 10**6, "b": 10**9, "thousand": 10**3, "trillion": 10**12}
_SCALE = r"k|thousand|(?:m|b|tr)illion|[mb]n|(?(money)[mb]|(?-i:M))"  # Or 5 m is in metres.
_CURRENCY = r"[$\u20ac\u00a3]"
_WORD = (
    r"(?:zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|hundred|thousand|"
    r"[mb]illion|(?:thir|four|fif|six|seven|eigh|nine)teen|"
    r"(?:twen|thir|for|fif|six|seven|eigh|nine)ty)\b"
)
_WORDS = rf"\b{_WORD}(?:(?:[\s-]+|(?<=hundred) and |(?<=thousand) and ){_WORD}){{0,12}}"
_GROUPED = r"\d{1,3}(?:[ '\u2019\u00a0\u202f]\d{3})+(?!\d)(?:[.,]\d+)?"
_NUMBER = re.compile(
    rf"(?P<minus>(?<![\w)%-])[-\u2013\u2212](?:{_CURRENCY} ?)?|(?<={_CURRENCY})\((?=[\d.,]+\)))?"
    rf"(?:(?P<money>(?<={_CURRENCY}))?(?<![\d.,])"
    rf"(?P<digits>{_GROUPED}|\d+(?:[.,]\d+)*|(?<!\w)\.\d+)"
    rf"(?: ?(?P<scale>{_SCALE})\b)?|(?P<words>{_WORDS}))"
    r"(?P<percent> ?(?:%|per ?cent\b))?",
    re.IGNORECASE,
)
_UNITS = "second|minute|hour|day|week|month|year"
_DURATION = re.compile(
    rf"(?:(?P<words>{_WORDS})(?:\s*\(\w{{1,4}}\))?|(?<![\d.,])(?<!\b\d/)\(?(?P<digits>\d[\d.,]*)\)?"
    r"|\b(?P<one>an?|each|every|additional|another|further))"
    r"(?P<half>[ -]and[ -](?:a|one)[ -]half|[ -]1/2| ?\u00bd)?[\s~-]{0,9}"
    r"(?:(?P<working>business|working)\s+|(?:additional|calendar|consecutive|full|further|more)\s+)?"
    rf"(?P<unit>(?:{_UNITS})(?(one)(?<!second)|s?))\b(?P<late_half> and a half)?"
    rf"|\b(?P<rolling>{_UNITS})[ -]to[ -](?P=rolling)\b"
    r"|\b(?<!\bbi-)(?<!twice[ -])(?P<semi>(?:semi|half)[ -]?)?"  # "Bi-weekly" means two things.
    r"(?P<regular>annual|yearly|quarterly|monthly|weekly|daily)(?:ly)?\b",
    re.IGNORECASE,
)
_REGULAR = {"annual": (1, "year"), "quarterly": (3, "month"), "daily": (1, "day")}
_IN_SMALLER_UNITS = {"year": (12, "month"), "week": (7, "day"), "hour": (60, "minute")}


class Mention(NamedTuple):
    """A value's place in a text, and what it is by each of two conventions, if it is anything.

    The first puts the month before the day, or has a decimal point. The second does the opposite.
    """

    start: int
    end: int
    readings: tuple[str | None, str | None]
    is_usual: bool = False  # Whether the first holds unless the second is shown, as for 1,200.
    is_bracketed: bool = False  # Which accounts, but not prose, mean as a minus.

    def values(self, convention: int | None = None) -> list[str]:
        """List what it may be, which is several values only if nothing settles it."""
        convention = 0 if convention is None and self.is_usual else convention
        settled = None if convention is None else self.readings[convention]
        values = [settled] if settled else list(dict.fromkeys(filter(None, self.readings)))
        return values + [f"-{value}" for value in values if self.is_bracketed]


def mentions(type: str, text: str) -> list[Mention]:
    return sorted(one for one in FINDERS[type](text) if any(one.readings))


def convention_of(type: str, texts: Iterable[str]) -> int | None:
    """Return the convention of all those values that can be read by only one, if they agree."""
    shown = {
        one.readings.index(None)
        for text in texts
        for one in mentions(type, text)
        # "1,2" may be a list, and "4.1" a section.
        if None in one.readings and re.search(r"[.,/ -]\d\d", text[one.start : one.end])
    }
    return 1 - shown.pop() if len(shown) == 1 else None


def comparable(value: str) -> str:
    """Return a form in which 2 years is 24 months."""
    count, _, unit = value.removesuffix("s").partition(" ")
    if unit not in _IN_SMALLER_UNITS:
        return value
    factor, smaller = _IN_SMALLER_UNITS[unit]
    return _duration(Decimal(count) * factor, smaller)


def _dates(text: str) -> Iterator[Mention]:
    taken = bytearray(len(text))
    for found in (found for form in _DATES for found in form.finditer(text)):
        start, end = found.span()
        if not any(taken[start:end]):
            taken[start:end] = b"\1" * (end - start)
            parts = found.groupdict()
            numbers = re.findall(r"\d+", parts.get("either", ""))
            orders = [numbers, numbers[::-1]] if numbers else [map(parts.get, ("month", "day"))]
            readings = [_date(parts["year"], *order) for order in orders]
            yield Mention(start, end, (readings[0], readings[-1]))


def _date(year: str, month: str | None, day: str | None) -> str | None:
    """Write as much of a date as is known, in ISO's form. Return None if there is no such day."""
    from dateutil.parser import parse as parse_date  # Here, since other commands do without them.
    from text_to_num import alpha2digit

    if not month:
        return year
    number = re.match(r"\d+", alpha2digit(day or "1", "en", 0))
    if not number or (month.isdigit() and not 1 <= int(month) <= 12):
        return None
    name = f"{datetime.date(2000, int(month), 1):%b}" if month.isdigit() else month
    with contextlib.suppress(ValueError):
        date = parse_date(f"{name} {number[0]}, {year}")
        if date.day == int(number[0]):  # Or it has taken 45 for the year.
            return date.date().isoformat()[: 10 if day else 7]
    return None


def _numbers(text: str) -> Iterator[Mention]:
    after_words = None
    for found in _NUMBER.finditer(text):
        scale = (found["scale"] or "").lower()
        factor = _SCALES.get(scale, _SCALES.get(scale[:1], 1)) * (-1 if found["minus"] else 1)
        point, comma = (
            None if value is None else _plain(value * factor) + "%" * bool(found["percent"])
            for value in _amounts(found)
        )
        start, end = found.span()
        # "Two (2)" only repeats itself.
        is_plain = found["digits"] and not found["minus"] and start - 2 != after_words
        is_bracketed = bool(is_plain) and text[start - 1 : end + 1] == f"({found[0]})"
        place = start - is_bracketed, end + is_bracketed
        yield Mention(*place, (point, comma), "," in found[0], is_bracketed)
        after_words = end if found["words"] else None


def _amounts(found: re.Match[str]) -> list[Decimal | None]:
    """Read a match's words, or its digits with a decimal point and then with a decimal comma."""
    if found["words"]:
        from text_to_num import text2num

        with contextlib.suppress(ValueError):
            return [Decimal(text2num(" ".join(found["words"].lower().split()), "en"))] * 2
        return [None, None]
    digits, amounts = re.sub(r"[^\d.,]", "", found["digits"]).rstrip(".,"), []
    for group, mark in (",.", ".,"):
        form = rf"(\d{{0,30}}|[1-9]\d{{0,2}}(\{group}\d\d\d?){{0,9}}(?<=\d{{3}}))(\{mark}\d+)?"
        plain = digits.replace(group, "").replace(mark, ".")
        amounts.append(Decimal(plain) if re.fullmatch(form, digits) else None)
    return amounts


def _durations(text: str) -> Iterator[Mention]:
    before = None
    for found in _DURATION.finditer(text):
        if regular := (found["regular"] or "").lower():
            times, unit = _REGULAR.get(regular, (1, regular.removesuffix("ly")))
            value = _duration(Decimal(times) / (2 if found["semi"] else 1), unit)
            value = comparable(value) if found["semi"] else value
        else:
            is_counted = found["words"] or found["digits"]
            amounts = _amounts(found) if is_counted else [Decimal(1)]
            if (count := next((one for one in amounts if one is not None), None)) is None:
                continue
            count += Decimal("0.5") * bool(found["half"] or found["late_half"])
            count /= 2 if text.endswith(("half ", "Half "), 0, found.start()) else 1
            unit = (found["unit"] or found["rolling"]).lower().removesuffix("s")
            value = _duration(count, "business " * bool(found["working"]) + unit)
        one = Mention(*found.span(), (value, value))
        if before and not (whole := _joined(before, one, text)):
            yield before
        before = (before and whole) or one
    if before:
        yield before


def _joined(first: Mention, second: Mention, text: str) -> Mention | None:
    """Join "1 year and 6 months" as 18 months."""
    larger, smaller = first.values()[0], second.values()[0]
    (count, unit), (more, own) = (
        one.removesuffix("s").split(" ", 1) for one in (comparable(larger), smaller)
    )
    is_next = text[first.end : second.start].strip(" ,") in ("", "and")
    if not is_next or unit != own or comparable(larger) == larger:
        return None
    value = _duration(Decimal(count) + Decimal(more), unit)
    return Mention(first.start, second.end, (value, value))


def _duration(count: Decimal, unit: str) -> str:
    return f"{_plain(count)} {unit}{'s' * (count != 1)}"


def _plain(number: Decimal) -> str:
    return f"{number.normalize():f}"


FINDERS: dict[str, Callable[[str], Iterable[Mention]]] = {
    "date": _dates,
    "number": _numbers,
    "duration": _durations,
}
