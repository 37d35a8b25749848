"""A data file of any kind that we read, recognised by its content."""

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from qa_jax.data.sources import tables
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.nodes import Node
from qa_jax.data.sources.reading import json_values, read_bytes, read_text
from qa_jax.data.sources.records import Contents, Labelled, read_records
from qa_jax.errors import UserError

log = logging.getLogger(__name__)

_KINDS = (
    "questions are read from JSON or JSON Lines (SQuAD, Hugging Face, MRQA, Label Studio or "
    'doccano), and from CSV, TSV, Excel or Parquet tables with "question" and "context" columns'
)
_PARQUET = b"PAR1"
_IMAGES = b"\x89PNG", b"\xff\xd8\xff", b"GIF8"
_OTHER_KINDS = *_IMAGES, b"%PDF", b"SQLite format", b"ARROW1", b"\xff\xff\xff\xff"


def open_records(path: str | Path) -> Iterator[Node | UserError]:
    """Open a file's records, or refuse its kind at once. JSON is parsed only as they are taken."""
    content, name = read_bytes(path), str(path)
    if content.startswith(_PARQUET):
        return tables.parquet_rows(content, name)
    if content.startswith(tables.WORKBOOKS):
        if (rows := tables.workbook_rows(content, name)) is not None:
            return rows
    elif not content.startswith(_OTHER_KINDS):
        text = tables.decode_table(content, name)
        suffix = Path(name.lower().removesuffix(".gz")).suffix
        if not text or text.isspace():
            raise UserError(f"{name} is empty")
        looks_like_json = text.lstrip().startswith(("{", "[")) and suffix not in (".csv", ".tsv")
        if not looks_like_json and (separator := tables.separator_of(text)):
            return tables.text_rows(text, separator, name)
        if looks_like_json or suffix in (".json", ".jsonl"):
            return _json_records(text, name)
    raise UserError(f"{name} is not a data file that can be read: {_KINDS}")


def has_questions(path: str | Path) -> bool:
    """Tell whether it is a kind of file that holds questions, where it could also be a document."""
    try:
        next(open_records(path), None)
    except UserError as error:
        log.warning("Reading a file as a document, and not as questions: %s", error)
        return False
    return True


def read_contents(path: str | Path, *, labelled: Labelled = True) -> Contents:
    return read_records(open_records(path), labelled=labelled)


def read_examples(
    path: str | Path, *, labelled: Labelled = True, needs_context: bool = True
) -> list[Example]:
    contents = read_records(open_records(path), labelled=labelled, needs_context=needs_context)
    return _all_or_nothing(contents, str(path), "; qa-jax check lists")


def read_rows(
    rows: Iterable[object], *, labelled: Labelled = True, needs_context: bool = True
) -> list[Example]:
    """Read rows from memory, in any form that a JSON file may have them."""
    nodes = (Node(_plain(row), f"row {number}") for number, row in enumerate(rows))
    contents = read_records(nodes, labelled=labelled, needs_context=needs_context)
    return _all_or_nothing(contents, "the data", "; there are")


def read_predictions(path: str | Path) -> dict[str, str]:
    """Read SQuAD's format of predictions: one object from question id to answer text."""
    root, *more = _json_records(read_text(path), str(path))
    if isinstance(root, UserError):
        raise root
    if more:
        raise UserError(f"{path}: expected one object from ids to answers, but it has more")
    return {key: root.field(key).expect(str) for key in root.expect(dict)}


def _all_or_nothing(contents: Contents, name: str, others: str) -> list[Example]:
    if contents.problems:
        first, *more = contents.problems
        raise UserError(f"{first}{others} {len(more):,} more") if more else first
    unlabelled = [f"{place}: {why}" for place, why in contents.unlabelled[:1]]
    if not contents.examples:
        kind = f"labelled questions ({unlabelled[0]})" if unlabelled else "questions"
        raise UserError(f"{name} holds no {kind}")
    if unlabelled:
        count = len(contents.unlabelled)
        log.warning("Leaving out %d questions with no label, such as %s", count, unlabelled[0])
    return contents.examples


def _json_records(text: str, name: str) -> Iterator[Node | UserError]:
    values = json_values(text, name)
    for line, value in values:
        place = f"{name}, line {line}" if len(values) > 1 else name
        yield value if isinstance(value, UserError) else Node(value, place)


def _plain(value: object) -> object:
    """Convert mappings, tuples and NumPy's or pandas's values to the kinds that JSON has."""
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return value if (value == value) is True else None  # Not for NaN, or pandas's NA.
