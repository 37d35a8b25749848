"""The meaning of a label by its field's type, and whether a cell agrees with it."""

import datetime
import re
import unicodedata
from collections.abc import Sequence
from decimal import Decimal
from typing import Any, NamedTuple

from qa_jax.data.sources.cells import DAY_ZERO, answer_as_written, as_text
from qa_jax.data.sources.examples import NO_OFFSET
from qa_jax.data.text.english import STOP_WORDS
from qa_jax.documents.extraction.fields import LIST, NO, TEXT, YES, YES_NO
from qa_jax.documents.extraction.values import comparable, mentions

_WORD = re.compile(r"(?<![\w-])-(?=\W?\d)|\d+(?:[.,]\d+)*|[^\W\d_]+")
_ASIDE = re.compile(r"\([^()]*(?:\)|$)")
_LAST_ASIDES = re.compile(rf"(?:{_ASIDE.pattern}[\s,]*){{1,4}}$")
_ITEM = re.compile(r"(?:\([^()]*\)|[^;])+")
_LAST_WORD = re.compile(r",\s+[^\W\d_][^\s,]*\s*$")
_GRADE = re.compile(r"(?<=\w)(?:[+#-]+|\sA)(?=[\s.]*$)")  # As in "AA-" or "Class A".
_KINDS_OF_PLACE = {"city", "commonwealth", "county", "kingdom", "province", "republic", "state"}
_ANSWERS = dict.fromkeys(["yes", "y", "true", "1", "x"], YES) | dict.fromkeys(
    ["no", "n", "false", "0", ""], NO
)
_NO_VALUE = ("n/a", "na", "nan", "none", "-")


class Label(NamedTuple):
    given: Any  # As its sheet has it.
    # A list's items, or else those of which any is right. There are none if it is not of its type.
    values: Sequence[str]

    @property
    def text(self) -> str:
        return as_text(self.given).strip()


def read_label(given: Any, type: str, convention: int | None = None) -> Label:
    """Read a sheet's cell. `convention` is the one that the sheet's other values show."""
    text = as_text(given).strip()
    if type == YES_NO:
        return Label(given, [answer] if (answer := _ANSWERS.get(text.lower().rstrip("."))) else [])
    if type in (TEXT, LIST):
        return Label(given, _items(text) if type == LIST else [text] * bool(text))
    if (text := unicodedata.normalize("NFKC", text)).lower() in _NO_VALUE:
        return Label("", [])
    if type == "number":
        text = f"{given:.14e}" if isinstance(given, float) else text  # Without a formula's error.
        if re.fullmatch(r"-?\d(\.\d+)?[eE][-+]?\d\d?", text):
            return Label(given, [f"{Decimal(text).normalize():f}"])
        text = re.sub(r"^\D{0,4}\(\D{0,4}([\d.,%]+)\)$", r"-\1", text)  # As accounts show a minus.
    if type == "date" and re.fullmatch(r"[0-9]{5}(\.[0-9]+)?", text):
        text = str(DAY_ZERO + datetime.timedelta(int(text[:5])))
    convention = convention if isinstance(given, str) else 0  # Python wrote the text.
    return Label(given, [value for one in mentions(type, text) for value in one.values(convention)])


def is_right(text: str, label: Label, type: str) -> bool:
    if type == LIST:
        items = [item for item in text.split(";") if item.strip()]
        same = [[says_the_same(item, value) for item in items] for value in label.values]
        return all(map(any, same)) and all(any(row[n] for row in same) for n in range(len(items)))
    if type == YES_NO:
        return text in label.values
    if type == TEXT or not label.values:
        signs = [{c for c in one if unicodedata.category(c) == "Sc"} for one in (text, label.text)]
        if all(signs) and signs[0] != signs[1]:  # Another currency.
            return False
        return says_the_same(text, answer_as_written(label.given, text, NO_OFFSET))
    ours = 0 if type == "number" else None  # We write a decimal point.
    found = (value for one in mentions(type, text) for value in one.values(ours))
    return any(is_among(value, label.values) for value in found)


def is_among(value: str, labelled: Sequence[str]) -> bool:
    """Compare typed values. A spreadsheet may hold 12% as 12 or as 0.12."""
    forms = {comparable(value)}
    if value.endswith("%"):
        forms |= {value[:-1], f"{Decimal(value[:-1]) / 100:f}"}
    return not forms.isdisjoint(map(comparable, labelled))


def says_the_same(one: str, other: str) -> bool:
    """Compare texts, ignoring case, articles and punctuation, and what only qualifies a name.

    SQuAD's exact match would not do, since it takes 1.5 for 15.
    """
    return any(
        not _without_openings(a).isdisjoint(map(_words_and_grade, shortenings(b)))
        for a, b in ((one, other), (other, one))
    )


def shortenings(text: str) -> list[str]:
    """List a text, and the same without its last asides, any asides, or a word after a comma."""
    ended, bare = (aside.sub(" ", text).strip(" ,") for aside in (_LAST_ASIDES, _ASIDE))
    return [
        text,
        *(form if words_of(form) else text for form in (ended, bare, _LAST_WORD.sub("", bare))),
    ]


def words_of(text: str) -> tuple[str, ...]:
    words = _WORD.findall(unicodedata.normalize("NFKC", text).casefold())
    return tuple(word for word in words if word not in ("a", "an", "the")) or tuple(words)


def _words_and_grade(text: str) -> tuple[str, ...]:
    return *words_of(text), *_GRADE.findall(text)


def _without_openings(text: str) -> set[tuple[str, ...]]:
    """Return a text's words, and those of the place in "State of Ohio", but not "Bank of Ohio"."""
    forms = set(map(_words_and_grade, shortenings(text)[:-1]))
    return forms | {
        words[at + 1 :]
        for words in forms
        for at in range(1, len(words) - 1)
        if words[at] == "of" and words[at - 1] in _KINDS_OF_PLACE
    }


def _items(text: str) -> list[str]:
    """Split a list, leaving out remarks: an aside alone, or "A and B" after A and B themselves."""
    items: list[str] = []
    for item in map(str.strip, _ITEM.findall(text) if ";" in text else text.splitlines()):
        words, known = words_of(_ASIDE.sub(" ", item)), {*words_of(" ".join(items)), *STOP_WORDS}
        if words and not ("and" in words and known.issuperset(words)):
            items.append(item)
    return items
