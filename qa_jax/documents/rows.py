"""A table's row as text. Readers have learned from prose, and lose their way in bare values."""

import itertools
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from qa_jax.documents.blocks import Row

_LONGEST_SUBJECT = 100
_PREPOSITIONS = (" after", " at", " by", " for", " from", " in", " on", " to", " until")
_PHRASE = re.compile(r"[A-Z]?[a-z]+( [a-z]+){1,3}")  # Such as "Due date", but no proper name.


class Cell(NamedTuple):
    column: str  # Empty in a table that has no header.
    text: str
    start: int  # Where its text is in the sentences.


class TableRow(NamedTuple):
    """A row's filled cells as they stand, and the part of a passage that puts them as sentences."""

    start: int
    end: int
    cells: tuple[Cell, ...]

    def to_dict(self) -> dict[str, Any]:
        return self._asdict() | {"cells": [cell._asdict() for cell in self.cells]}

    def as_line(self, start: int, end: int) -> tuple[str, int]:
        """Return the cells on one line, and where a slice of the passage is in it, or else -1."""
        line, place = "", -1
        for cell in self.cells:
            line += " | " * bool(line) + f"{cell.column}: " * bool(cell.column)
            if cell.start <= start and end <= cell.start + len(cell.text):
                place = len(line) + start - cell.start
            line += cell.text
        return line, place


def as_sentences(row: Row) -> tuple[str, list[Cell]]:
    """Write a row as "City: Berlin. The hotel per night for Berlin is €160.", with its cells."""
    named = zip(row.columns, row.cells, strict=True)
    cells = list(dict.fromkeys((name, cell) for name, cell in named if cell))
    # A row is known by its first cell, unless that only numbers it.
    key = next(
        (pair for pair in cells[:2] if len(pair[1]) > 3 or not pair[1][0].isdigit()), cells[0]
    )
    subject = key[1][:_LONGEST_SUBJECT]
    sentences = {key: ": ".join(filter(None, key))}
    sentences |= {pair: _sentence(subject, *pair) for pair in cells if pair != key}
    text, starts = "", {}
    for (name, cell), sentence in sentences.items():  # Each ends with its cell.
        starts[name, cell] = len(text) + len(sentence) - len(cell)
        text += f"{_finished(sentence)} "
    return text[:-1], [Cell(*pair, starts[pair]) for pair in cells]


def as_labelled(cells: Sequence[str]) -> tuple[str, list[Cell]]:
    """Write a row with no header, which is most often a label and its value, or several such."""
    filled = [cell for cell, _ in itertools.groupby(cells) if cell]
    if len(filled) == 2:
        label, value = filled[0].rstrip(":"), filled[1]
        is_a_phrase = _PHRASE.fullmatch(label) and not label.endswith(_PREPOSITIONS)
        text = f"The {label.lower()} is {value}" if is_a_phrase else f"{label}: {value}"
        starts = [len("The ") if is_a_phrase else 0, len(text) - len(value)]
    else:
        pieces = [cell + (" " if cell.endswith(":") else "; ") for cell in filled]
        text = "".join(pieces).rstrip("; ")
        starts = list(itertools.accumulate(map(len, pieces), initial=0))
    return _finished(text), [Cell("", *pair) for pair in zip(filled, starts, strict=False)]


def _sentence(subject: str, name: str, value: str) -> str:
    if not name:
        return f"{subject}: {value}"
    name = name[0].lower() + name[1:] if name[1:2].islower() else name  # But not that of "VAT".
    if name.endswith(_PREPOSITIONS):  # As in "Kept for".
        return f"{subject} is {name} {value}"
    return f"The {name} for {subject} is {value}"


def _finished(sentence: str) -> str:
    return sentence if sentence.endswith((".", "!", "?")) else f"{sentence}."
