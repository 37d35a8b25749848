"""What a user gives: the documents, the fields, and the right values for some documents."""

import logging
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from qa_jax.data.sources.cells import as_text
from qa_jax.data.sources.nodes import BrokenCell
from qa_jax.data.sources.reading import read_bytes
from qa_jax.data.sources.tables import (
    ROWS_TO_FIND_A_HEADER_IN,
    SHOWN_ERROR,
    WORKBOOKS,
    decode_table,
    separator_for,
    text_cells,
)
from qa_jax.documents.extraction.fields import TEXT, TYPES, YES_NO, Field
from qa_jax.documents.extraction.grading import Label, read_label
from qa_jax.documents.extraction.outputs import columns_of
from qa_jax.documents.extraction.values import FINDERS, convention_of, mentions
from qa_jax.documents.filters import PathFinder
from qa_jax.documents.index import is_index
from qa_jax.documents.sources import Document, Listing
from qa_jax.errors import UserError

log = logging.getLogger(__name__)

Paths: TypeAlias = str | Path | Sequence[str | Path]
Fields: TypeAlias = str | Path | Mapping[str, str | tuple[str, str]]
Labels: TypeAlias = str | Path | Iterable[Mapping[str, Any]]


def documents_in(given: Paths, but: Sequence[Any]) -> list[Document]:
    """List the documents, without the files among `but`, which may lie in their folder."""
    paths = [given] if isinstance(given, str | os.PathLike) else given
    sources = [Path(path).expanduser() for path in paths]
    if indexes := list(filter(is_index, sources)):
        raise UserError(f"{indexes[0]} is an index; give the documents themselves")
    (listing := Listing.of(sources)).require_documents()
    for reason in (*listing.unlisted.values(), *listing.unfollowed):
        log.warning("Skipped: %s", reason)
    ours = {bytes(Path(p).expanduser().resolve()) for p in but if isinstance(p, str | os.PathLike)}
    return [document for key, document in listing.documents.items() if key not in ours]


def read_fields(fields: Fields, encoding: str | None = None) -> dict[str, Field]:
    """Return each field under its name."""
    if isinstance(fields, Mapping):
        given = {
            n: Field(one) if isinstance(one, str) else Field(*one) for n, one in fields.items()
        }
        rows = [(f"the field {n!r}", {"name": n, **one._asdict()}) for n, one in given.items()]
    else:
        rows = _rows(fields, ["name", "question"], encoding)
    pairs = [
        (_text(row, "name", place), Field(_text(row, "question", place), _type(row, place)))
        for place, row in rows
    ]
    if not pairs:
        raise UserError("there are no fields; give each a name and a question")
    columns = Counter(map(plain_title, columns_of([name for name, _ in pairs], is_marked=True)))
    if repeated := [column for column, count in columns.items() if count > 1]:
        raise UserError(f"the table would have two columns called {repeated[0]!r}; rename a field")
    return dict(pairs)


def read_labels(
    labels: Labels,
    fields: Mapping[str, Field],
    documents: Sequence[Document],
    encoding: str | None = None,
) -> dict[tuple[str, str], Label]:
    """Return each right value, under its document's name and its field. Empty means none."""
    if isinstance(labels, str | os.PathLike):
        rows = _rows(labels, ["file"], encoding)
    else:
        named = ({plain_title(key): value for key, value in row.items()} for row in labels)
        rows = [(f"label {number}", row) for number, row in enumerate(named)]
    known = {"", *map(plain_title, columns_of(fields, is_marked=True))}
    if unknown := dict.fromkeys(title for _, row in rows for title in row if title not in known):
        log.warning(
            "No field has the name of these label columns: %s", ", ".join(map(repr, unknown))
        )
    finder = PathFinder(document.name for document in documents)
    cells: dict[tuple[str, str], tuple[str, Any]] = {}
    for place, row in rows:
        file = finder.name_of(_text(row, "file", place), place)
        for name in (name for name in fields if plain_title(name) in row):
            if (file, name) in cells:
                first = cells[file, name][0].rpartition(", ")[2]
                raise UserError(f"{place}: {file} is labelled in {first} too; keep one of them")
            cells[file, name] = place, _sound(row, plain_title(name), place)
    if not cells:
        raise UserError("the labels have no value; give them a column for each field, by its name")
    return _by_type(cells, fields)


def _by_type(
    cells: Mapping[tuple[str, str], tuple[str, Any]], fields: Mapping[str, Field]
) -> dict[tuple[str, str], Label]:
    """Read each cell, which comes with its place, by the conventions that the whole sheet shows."""
    texts = defaultdict[str, list[str]](list)
    for (_, name), (_, cell) in cells.items():
        texts[fields[name].type] += [cell] * isinstance(cell, str)
    conventions = {type: convention_of(type, texts[type]) for type in FINDERS}
    labels, unsure = {}, []
    for (file, name), (place, cell) in cells.items():
        type = fields[name].type
        labels[file, name] = label = read_label(cell, type, conventions.get(type))
        if type == YES_NO and not label.values:
            raise UserError(f"{place}: {name!r} must be Yes or No; got {label.text!r}")
        if type in FINDERS and len(label.values) > len(mentions(type, label.text)) > 0:
            unsure.append(f"{place}: {label.text} may be {' or '.join(label.values)}")
    if unsure:
        log.warning("%s. Either is taken as right, in %d such labels", unsure[0], len(unsure))
    return labels


def _type(row: Mapping[str, Any], place: str) -> str:
    given = plain_title(_sound(row, "type", place))
    if (type := re.sub(r"\W+", "/", given) or TEXT) not in TYPES:
        raise UserError(f"{place}: the type must be one of {', '.join(TYPES)}; got {given!r}")
    return type


def _rows(
    path: str | Path, needed: Sequence[str], encoding: str | None
) -> list[tuple[str, dict[str, Any]]]:
    if (rows := table_rows(path, set(needed).issubset, encoding)) is None:
        raise UserError(f"{path} has no header row with {' and '.join(map(repr, needed))}")
    return rows


def table_rows(
    path: str | Path, are_titles: Callable[[Sequence[str]], bool], encoding: str | None = None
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
        text = decode_table(content, str(path), encoding)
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
    if isinstance(cell := row.get(key), str) and SHOWN_ERROR.fullmatch(cell.strip()):
        cell = BrokenCell.of_error(cell)
    if isinstance(cell, BrokenCell):
        raise UserError(f"{place}: the cell under {key!r} {cell.problem}")
    return "" if cell is None or cell != cell else cell  # pandas has NaN for an empty cell.


def plain_title(title: Any) -> str:
    return " ".join(as_text(title).casefold().split()).strip("\"' ")
