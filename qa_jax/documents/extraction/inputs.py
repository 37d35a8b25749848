"""The two tables that a user writes: the fields, and the right values for some documents."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from qa_jax.data.sources.cells import as_text
from qa_jax.data.sources.nodes import BrokenCell
from qa_jax.data.sources.reading import read_bytes
from qa_jax.data.sources.tables import (
    ROWS_TO_FIND_A_HEADER_IN,
    WORKBOOKS,
    decode_table,
    separator_for,
    text_cells,
)
from qa_jax.documents.extraction.outputs import columns_of
from qa_jax.documents.filters import PathFinder
from qa_jax.documents.sources import Document
from qa_jax.errors import UserError

Fields: TypeAlias = str | Path | Mapping[str, str]
Labels: TypeAlias = str | Path | Iterable[Mapping[str, Any]]


def read_fields(fields: Fields) -> dict[str, str]:
    """Return each field's question, under its name."""
    if isinstance(fields, Mapping):
        rows = [(f"the field {n!r}", {"name": n, "question": q}) for n, q in fields.items()]
    else:
        rows = _rows(fields, ["name", "question"])
    pairs = [(_text(row, "name", place), _text(row, "question", place)) for place, row in rows]
    if not pairs:
        raise UserError("there are no fields; give each a name and a question")
    columns = Counter(map(plain_title, columns_of([name for name, _ in pairs], is_marked=True)))
    if repeated := [column for column, count in columns.items() if count > 1]:
        raise UserError(f"the table would have two columns called {repeated[0]!r}; rename a field")
    return dict(pairs)


def read_labels(
    labels: Labels, fields: Iterable[str], documents: Sequence[Document]
) -> dict[tuple[str, str], Any]:
    """Return each right value, under its document's name and its field. Empty means none."""
    if isinstance(labels, str | os.PathLike):
        rows = _rows(labels, ["file"])
    else:
        named = ({plain_title(key): value for key, value in row.items()} for row in labels)
        rows = [(f"label {number}", row) for number, row in enumerate(named)]
    finder = PathFinder(document.name for document in documents)
    values: dict[tuple[str, str], Any] = {}
    for place, row in rows:
        file = finder.name_of(_text(row, "file", place), place)
        values |= {
            (file, f): _sound(row, plain_title(f), place) for f in fields if plain_title(f) in row
        }
    if not values:
        raise UserError("the labels have no value; give them a column for each field, by its name")
    return values


def _rows(path: str | Path, needed: Sequence[str]) -> list[tuple[str, dict[str, Any]]]:
    if (rows := table_rows(path, lambda titles: set(titles).issuperset(needed))) is None:
        raise UserError(f"{path} has no header row with {' and '.join(map(repr, needed))}")
    return rows


def table_rows(
    path: str | Path, are_titles: Callable[[Sequence[str]], bool]
) -> list[tuple[str, dict[str, Any]]] | None:
    """Return the rows under a header of the wanted titles, each with its place, or else None."""

    def is_header(row: Sequence[Any]) -> bool:
        return are_titles(list(map(plain_title, row)))

    def header_in(rows: Sequence[Sequence[Any]]) -> int | None:
        top = enumerate(rows[:ROWS_TO_FIND_A_HEADER_IN])
        return next((at for at, row in top if is_header(row)), None)

    if (content := read_bytes(path)).startswith(WORKBOOKS):
        from qa_jax.data.sources.workbooks import read_sheet

        rows = read_sheet(content, str(path), lambda rows: header_in(rows) is not None) or []
    else:
        text = decode_table(content, str(path))
        separator = separator_for(text, is_header)
        rows = text_cells(text, separator, str(path), is_header) if separator else []
    if (at := header_in(rows)) is None:
        return None
    header, records = list(map(plain_title, rows[at])), []
    if repeated := [title for title in header if title and header.count(title) > 1]:
        raise UserError(f"{path} has more than one column called {repeated[0]!r}")
    for number, row in enumerate(rows[at + 1 :], at + 2):
        if any(row[len(header) :]):
            problem = "more cells than the header has; quote text that holds the separator"
            raise UserError(f"{path}, row {number}: {problem}")
        if any(str(cell).strip() for cell in row) and list(map(plain_title, row)) != header:
            records.append((f"{path}, row {number}", dict(zip(header, row, strict=False))))
    return records


def _text(row: Mapping[str, Any], key: str, place: str) -> str:
    if not (text := as_text(_sound(row, key, place)).strip()):
        raise UserError(f"{place}: the {key} is empty")
    return text


def _sound(row: Mapping[str, Any], key: str, place: str) -> Any:
    if isinstance(cell := row.get(key), BrokenCell):
        raise UserError(f"{place}: the cell under {key!r} {cell.problem}")
    return "" if cell is None or cell != cell else cell  # pandas has NaN for an empty cell.


def plain_title(title: Any) -> str:
    return " ".join(as_text(title).casefold().split()).strip("\"' ")
