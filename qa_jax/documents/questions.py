"""Labelled questions for a collection, each with the file that it is about, if it names one."""

import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from qa_jax.data.sources.cells import as_text
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.formats import open_records, read_rows
from qa_jax.data.sources.names import read_source
from qa_jax.data.sources.nodes import Node
from qa_jax.data.sources.reading import read_bytes
from qa_jax.data.sources.records import read_records
from qa_jax.documents.extraction.inputs import plain_title, table_rows
from qa_jax.errors import UserError
from qa_jax.inference.reader import LabelledData

_FILE_TITLES = ("file", "file name", "file_name", "filename")


def read_questions(data: LabelledData) -> tuple[list[Example], list[Node]]:
    """Return the examples, and each one's file as the user wrote it, which may be empty."""
    if not isinstance(data, str | os.PathLike):
        examples = read_rows(rows := list(data or ()), needs_context=False)
        files = [_file_of(row, f"row {number}") for number, row in enumerate(rows)]
        if len(files) == len(examples):
            return examples, files
        if any(file.value for file in files):
            raise UserError('rows that have a "file" must each be one labelled question')
        return examples, [Node("", "")] * len(examples)
    if (path := Path(data).expanduser()).is_fifo():
        raise UserError(f"{data} is a pipe, which can be read only once; save it as a file")
    examples = read_source(name := os.fspath(data), needs_context=False)
    if not path.is_file():  # Such as SQuAD, by its name.
        return examples, [Node("", name)] * len(examples)
    records = [record for record in open_records(name) if isinstance(record, Node)]
    is_table = records[0].place.startswith(f"{name}, row ")
    named = dict(_in_table(name) if is_table else _in_json(records, Node("", name)))
    places = read_records(records, labelled=True, needs_context=False).places
    return examples, [named.get(place, Node("", place)) for place in places]


def _in_table(name: str) -> Iterator[tuple[str, Node]]:
    def is_header(titles: Sequence[str]) -> bool:
        has_questions = any(title.startswith(("question", "query")) for title in titles)
        return has_questions and any(title in _FILE_TITLES for title in titles)

    if read_bytes(name).startswith(b"PAR1"):
        import pyarrow.parquet

        cells = pyarrow.parquet.read_table(pyarrow.BufferReader(read_bytes(name))).to_pylist()
        rows = [(f"{name}, row {number}", row) for number, row in enumerate(cells, 1)]
    else:
        rows = table_rows(name, is_header) or []
    return ((place, _file_of(row, place)) for place, row in rows)


def _in_json(nodes: Sequence[Node], inherited: Node) -> Iterator[tuple[str, Node]]:
    """Yield each record's file, which an article or a paragraph may give for all that it holds."""
    for node in nodes:
        if isinstance(node.value, list):
            yield from _in_json(node.items(), inherited)
        elif isinstance(node.value, dict):
            file = own if (own := _file_of(node.value, node.place)).value else inherited
            yield node.place, file
            inner = [node.field(key) for key in ("data", "paragraphs", "qas") if node.has(key)]
            yield from _in_json(inner, file)


def _file_of(row: Any, place: str) -> Node:
    cells = row.items() if isinstance(row, Mapping) else ()
    cell = next((cell for title, cell in cells if plain_title(title) in _FILE_TITLES), None)
    if cell is None or (cell == cell) is not True:  # pandas has NaN or NA for an empty cell.
        return Node("", place)
    value = Node({"file": cell}, place).field("file").value  # Which refuses a broken cell.
    return Node(os.fspath(value) if isinstance(value, Path) else as_text(value).strip(), place)
