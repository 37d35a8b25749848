"""The two tables that a user writes: the fields, and the right values for some documents."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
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
from qa_jax.documents.sources import Document
from qa_jax.errors import UserError

Fields: TypeAlias = str | Path | Mapping[str, str]
Labels: TypeAlias = str | Path | Iterable[Mapping[str, Any]]


def read_fields(fields: Fields) -> dict[str, str]:
    """Each field's question, under its name."""
    if isinstance(fields, Mapping):
        rows = [(f"the field {n!r}", {"name": n, "question": q}) for n, q in fields.items()]
    else:
        rows = list(_rows(fields, ["name", "question"]))
    pairs = [(_text(row, "name", place), _text(row, "question", place)) for place, row in rows]
    if not pairs:
        raise UserError("there are no fields; give each a name and a question")
    columns = Counter(map(_plain, columns_of([name for name, _ in pairs], is_marked=True)))
    if repeated := [column for column, count in columns.items() if count > 1]:
        raise UserError(f"the table would have two columns called {repeated[0]!r}; rename a field")
    return dict(pairs)


def read_labels(
    labels: Labels, fields: Iterable[str], documents: Sequence[Document]
) -> dict[tuple[str, str], Any]:
    """Each right value, under its document's name and its field. An empty one means none."""
    if isinstance(labels, str | os.PathLike):
        rows = list(_rows(labels, ["file"]))
    else:
        named = ({_plain(key): value for key, value in row.items()} for row in labels)
        rows = [(f"label {number}", row) for number, row in enumerate(named)]
    by_name: dict[str, list[Document]] = {}
    for document in documents:
        by_name.setdefault(Path(document.name).name, []).append(document)
    values: dict[tuple[str, str], Any] = {}
    for place, row in rows:
        file = _document_called(Path(_text(row, "file", place)), by_name, place)
        values |= {(file, f): _sound(row, _plain(f), place) for f in fields if _plain(f) in row}
    if not values:
        raise UserError("the labels have no value; give them a column for each field, by its name")
    return values


def _document_called(file: Path, by_name: Mapping[str, Sequence[Document]], place: str) -> str:
    """By its path, or by as much of the end of it as tells it from the others."""
    alike = by_name.get(file.name, ())
    found = [d for d in alike if d.path.absolute() == file.absolute()]
    found = found or [d for d in alike if d.path.absolute().parts[-len(file.parts) :] == file.parts]
    if len(found) != 1:
        raise UserError(
            f"{place}: {str(file)!r} is {'several' if found else 'none'} of the documents"
        )
    return found[0].name


def _rows(path: str | Path, needed: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Those under the first row that has the needed columns, each with its place."""

    def is_header(row: Sequence[Any]) -> bool:
        return set(map(_plain, row)).issuperset(needed)

    def header_in(rows: Sequence[Sequence[Any]]) -> int | None:
        top = enumerate(rows[:ROWS_TO_FIND_A_HEADER_IN])
        return next((at for at, row in top if is_header(row)), None)

    if (content := read_bytes(path)).startswith(WORKBOOKS):
        from qa_jax.data.sources.workbooks import read_sheet

        sheet = read_sheet(content, str(path), lambda rows: header_in(rows) is not None)
        rows = sheet.rows if sheet else []
    else:
        text = decode_table(content, str(path))
        separator = separator_for(text, is_header)
        rows = text_cells(text, separator, str(path), is_header) if separator else []
    if (at := header_in(rows)) is None:
        raise UserError(f"{path} has no header row with {' and '.join(map(repr, needed))}")
    header = list(map(_plain, rows[at]))
    if repeated := [title for title in header if title and header.count(title) > 1]:
        raise UserError(f"{path} has more than one column called {repeated[0]!r}")
    for number, row in enumerate(rows[at + 1 :], at + 2):
        if any(row[len(header) :]):
            problem = "more cells than the header has; quote text that holds the separator"
            raise UserError(f"{path}, row {number}: {problem}")
        if any(str(cell).strip() for cell in row) and list(map(_plain, row)) != header:
            yield f"{path}, row {number}", dict(zip(header, row, strict=False))


def _text(row: Mapping[str, Any], key: str, place: str) -> str:
    if not (text := as_text(_sound(row, key, place)).strip()):
        raise UserError(f"{place}: the {key} is empty")
    return text


def _sound(row: Mapping[str, Any], key: str, place: str) -> Any:
    if isinstance(cell := row.get(key), BrokenCell):
        raise UserError(f"{place}: the cell under {key!r} {cell.problem}")
    return "" if cell is None or cell != cell else cell  # pandas has NaN for an empty cell.


def _plain(title: Any) -> str:
    return " ".join(as_text(title).casefold().split()).strip("\"' ")
