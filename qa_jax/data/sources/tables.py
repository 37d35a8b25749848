"""Tables as people keep them, in CSV, TSV, Excel or Parquet, to one record for each row."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from qa_jax.data.sources.cells import as_structure, as_text
from qa_jax.data.sources.examples import MAX_CONTEXT_CHARACTERS
from qa_jax.data.sources.nodes import Node
from qa_jax.errors import UserError, first_line

# Each field, and the headers that may stand for it, in order of preference.
_HEADERS = {
    "id": ("id", "qid", "question_id"),
    "question": ("question", "questions", "question_text", "query"),
    "context": ("context", "contexts", "passage", "paragraph", "text", "document"),
    "answers": ("answers", "answer", "answer_text", "answers_text"),
    "answer_start": ("answer_start", "answers_answer_start", "answer_starts", "start", "offset"),
    "is_impossible": ("is_impossible",),
}
_SEPARATORS = ",;\t|"
_ROWS_TO_FIND_A_HEADER_IN = 50

Rows = Iterator[Node | UserError]


def separator_of(text: str) -> str | None:
    """The one under which the text has a header; None if it is no table of questions."""
    for separator in _SEPARATORS:
        # Line by line, so that a stray quote in a title cannot hide the header.
        lines = itertools.islice(io.StringIO(text, newline=None), _ROWS_TO_FIND_A_HEADER_IN)
        if any(_is_header(line.split(separator)) for line in lines):
            return separator
    return None


def text_rows(text: str, separator: str, name: str) -> Rows:
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_CONTEXT_CHARACTERS))
    lines = io.StringIO(text, newline="").readlines()
    above = next(n for n, line in enumerate(lines) if _is_header(line.split(separator)))

    def parse(**dialect: Any) -> list[list[str]]:
        rows: list[list[str]] = [[]] * above
        try:
            rows += csv.reader(lines[above:], delimiter=separator, strict=True, **dialect)
        except csv.Error as error:
            problem = f"its quotes do not pair up ({error}), so it may be cut"
            raise UserError(f"{name}, row {len(rows) + 1}: {problem}") from error
        return rows

    # A context's own leading spaces count towards offsets, unless the header has them too.
    is_spaced = f"{separator} " in lines[above]
    try:
        rows = parse(skipinitialspace=is_spaced)
    except UserError:
        # Scripts write TSV with no quoting, so a cell may open with a quote that is only text.
        rows = parse(quoting=csv.QUOTE_NONE)
        if separator != "\t" or len({len(row) for row in rows if row}) > 1:
            raise
    return _records(rows, name)


def workbook_rows(content: bytes, name: str) -> Rows | None:
    """None if it is no workbook."""
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except CalamineError:
        return None
    try:
        sheets = {
            title: workbook.get_sheet_by_name(title).to_python(skip_empty_area=False)
            for title in workbook.sheet_names
        }
    except CalamineError as error:
        raise UserError(f"{name} is a damaged workbook ({first_line(error)})") from error
    tables = [
        t for t, rows in sheets.items() if any(map(_is_header, rows[:_ROWS_TO_FIND_A_HEADER_IN]))
    ]
    if len(tables) > 1:
        raise UserError(
            f"{name} has questions on several sheets ({', '.join(tables)}); save each as a file"
        )
    return _records(sheets[tables[0]] if tables else [], name)


def parquet_rows(content: bytes, name: str) -> Rows:
    import pyarrow
    import pyarrow.parquet

    try:
        table = pyarrow.parquet.ParquetFile(pyarrow.BufferReader(content)).read()
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{name} is a cut or damaged Parquet file ({first_line(error)})") from error
    rows = zip(*(column.to_pylist() for column in table.columns), strict=True)
    return _records([table.column_names, *rows], name, first=0)


def _records(rows: Iterable[Sequence[Any]], name: str, first: int = 1) -> Rows:
    """Rows are numbered as a spreadsheet shows them."""
    numbered = enumerate(rows, first)
    if (header := next((row for _, row in numbered if _is_header(row)), None)) is None:
        raise UserError(f'{name} has no header row with a "question" and a "context" column')
    columns = _columns(header, name)
    for number, row in numbered:
        if all(map(_is_blank, row)) or list(row) == list(header):
            continue
        place, cells = f"{name}, row {number}", [None if _is_blank(cell) else cell for cell in row]
        record = {key: cells[at] if at < len(cells) else None for key, at in columns.items()}
        if any(cell is not None for cell in cells[len(header) :]):
            yield UserError(
                f"{place}: more cells than the header has; quote text that holds the separator"
            )
        elif empty := [key for key in ("question", "context") if record.get(key, "") is None]:
            yield UserError(f"{place}: the {empty[0]} is empty")
        else:
            yield Node(_parsed(record), place)


def _parsed(record: dict[str, Any]) -> dict[str, Any]:
    record |= {key: as_text(record[key]) for key in ("question", "context") if key in record}
    record["question"] = record["question"].strip()
    if record.get("id") is not None:
        record["id"] = as_text(record["id"]).strip()
    # An answer such as "[3]" is only text, if the context has it.
    if isinstance(cell := record.get("answers"), str) and (
        cell == "[]" or cell not in record.get("context", "")
    ):
        record["answers"] = as_structure(cell)
    if "answer_start" in record:
        record["answer_start"] = as_structure(record["answer_start"])
    return record


def _columns(header: Sequence[Any], name: str) -> dict[str, int]:
    titles, columns = [_plain(cell) for cell in header], {}
    for key, synonyms in _HEADERS.items():
        if title := next((title for title in synonyms if title in titles), None):
            if titles.count(title) > 1:
                raise UserError(f"{name} has more than one column called {title!r}")
            columns[key] = titles.index(title)
    if "answers" not in columns and {"context", "text"} <= set(titles):  # SQuAD's JSON, flattened.
        columns["answers"] = titles.index("text")
    return columns


def _is_header(row: Sequence[Any]) -> bool:
    titles = set(map(_plain, row))
    fields = {key for key, synonyms in _HEADERS.items() if titles.intersection(synonyms)}
    return "question" in fields and bool(fields & {"context", "answers"})


def _plain(title: Any) -> str:
    return re.sub(r"[\W_]+", "_", str(title)[:100].casefold()).strip("_")


def _is_blank(cell: Any) -> bool:
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())
