"""A table's row as text. Readers have learned from prose, and lose their way in bare values."""

import itertools
import re
from collections.abc import Sequence

from qa_jax.documents.blocks import Row

_LONGEST_SUBJECT = 100
_PREPOSITIONS = (" after", " at", " by", " for", " from", " in", " on", " to", " until")
_PHRASE = re.compile(r"[A-Z]?[a-z]+( [a-z]+){1,3}")  # Such as "Due date", but no proper name.


def as_sentences(row: Row) -> str:
    """Such as "City: Berlin. The hotel per night for Berlin is €160." An empty cell has none."""
    named = zip(row.columns, row.cells, strict=True)
    cells = list(dict.fromkeys((name, cell) for name, cell in named if cell))
    # A row is known by its first cell, unless that only numbers it.
    key = next(
        (pair for pair in cells[:2] if len(pair[1]) > 3 or not pair[1][0].isdigit()), cells[0]
    )
    subject = key[1][:_LONGEST_SUBJECT]
    sentences = (_sentence(subject, name, cell) for name, cell in cells if (name, cell) != key)
    return " ".join(map(_finished, [": ".join(filter(None, key)), *sentences]))


def as_labelled(cells: Sequence[str]) -> str:
    """A row with no header, which is most often a label and its value, or several such."""
    filled = [cell for cell, _ in itertools.groupby(cells) if cell]
    if len(filled) == 2:
        label, value = filled[0].rstrip(":"), filled[1]
        is_a_phrase = _PHRASE.fullmatch(label) and not label.endswith(_PREPOSITIONS)
        return _finished(f"The {label.lower()} is {value}" if is_a_phrase else f"{label}: {value}")
    return _finished("".join(c + (" " if c.endswith(":") else "; ") for c in filled).rstrip("; "))


def _sentence(subject: str, name: str, value: str) -> str:
    if not name:
        return f"{subject}: {value}"
    name = name[0].lower() + name[1:] if name[1:2].islower() else name  # But not that of "VAT".
    if name.endswith(_PREPOSITIONS):  # As in "Kept for".
        return f"{subject} is {name} {value}"
    return f"The {name} for {subject} is {value}"


def _finished(sentence: str) -> str:
    return sentence if sentence.endswith((".", "!", "?")) else f"{sentence}."
