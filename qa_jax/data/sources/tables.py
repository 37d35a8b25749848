"""Tables as people keep them, in CSV, TSV, Excel or Parquet, read as one record for each row."""

import codecs
import csv
import itertools
import re
import string
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from qa_jax.data.sources.cells import as_structure, as_text
from qa_jax.data.sources.examples import MAX_CONTEXT_CHARACTERS
from qa_jax.data.sources.nodes import BrokenCell, Node
from qa_jax.data.sources.reading import decode
from qa_jax.errors import UserError, first_line

# Each field, and the headers that may stand for it, in order of preference.
_HEADERS = {
    "id": ("id", "qid", "question_id"),
    "question": ("question", "questions", "question_text", "query"),
    "context": ("context", "contexts", "passage", "paragraph", "text", "document"),
    "answers": ("answers", "answer", "answer_text", "answers_text"),
    "answer_start": ("answer_start", "answers_answer_start", "answer_starts", "start", "offset"),
    "is_impossible": ("is_impossible",),
    "annotation_id": ("annotation_id",),
    "title": ("title",),
}
WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")  # How their files start.
_UTF16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)  # Excel's "Unicode Text" starts so.
_SEPARATORS = ",;\t|"
ROWS_TO_FIND_A_HEADER_IN = 50
# As a spreadsheet writes it into a text file, in English or another language.
SHOWN_ERROR = re.compile(r"#(N/[ABD]|NV|[\u00a1\u00bf]?[A-Z][A-Z/0]+[!?])|Err:\d{3}")

Rows = Iterator[Node | UserError]


def decode_table(content: bytes, name: str, encoding: str | None = None) -> str:
    return decode(content, name, "UTF-16" if content.startswith(_UTF16) else encoding)


def separator_of(text: str) -> str | None:
    """Find the separator under which the text has a header, or None if it is no such table."""
    first = next(_lines(text), "")
    bare = (one for one in _SEPARATORS if _is_bare_header(first.split(one)))
    return separator_for(text, _is_header) or next(bare, None)


def separator_for(text: str, is_header: Callable[[Sequence[str]], bool]) -> str | None:
    for separator in _SEPARATORS:
        # Line by line, so that a stray quote in a title cannot hide the header.
        lines = itertools.islice(_lines(text), ROWS_TO_FIND_A_HEADER_IN)
        if any(is_header(line.split(separator)) for line in lines):
            return separator
    return None


def text_rows(text: str, separator: str, name: str) -> Rows:
    return _records(text_cells(text, separator, name, _is_header), name)


def text_cells(
    text: str, separator: str, name: str, is_header: Callable[[Sequence[str]], bool]
) -> list[list[str]]:
    """Split a text into rows of cells. Each line above the header is an empty row."""
    csv.field_size_limit(max(csv.field_size_limit(), 2 * MAX_CONTEXT_CHARACTERS))
    headers = (n for n, line in enumerate(_lines(text)) if is_header(line.split(separator)))
    above, seen = next(headers, 0), dict[str, str]()  # A context that repeats is held once.

    def parse(**dialect: Any) -> list[list[str]]:
        rows: list[list[str]] = [[]] * above
        lines = itertools.islice(_lines(text), above, None)
        try:
            for row in csv.reader(lines, delimiter=separator, strict=True, **dialect):
                rows.append([seen.setdefault(cell, cell) for cell in row])
        except csv.Error as error:
            problem = f"its quotes do not pair up ({error}), so it may be cut"
            raise UserError(f"{name}, row {len(rows) + 1}: {problem}") from error
        return rows

    # A context's own leading spaces count towards offsets, unless the header has them too.
    is_spaced = f"{separator} " in next(itertools.islice(_lines(text), above, None))
    try:
        rows = parse(skipinitialspace=is_spaced)
    except UserError:
        # Scripts write TSV with no quoting, so a cell may open with a quote that is only text.
        rows = parse(quoting=csv.QUOTE_NONE)
        if separator != "\t" or len({len(row) for row in rows if row}) > 1:
            raise
    return rows


def _lines(text: str) -> Iterator[str]:
    """Yield lines with their ends. StringIO would first copy the text, at four bytes a letter."""
    return (line[0] for line in re.finditer(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n", text))


def workbook_rows(content: bytes, name: str) -> Rows | None:
    """Read a workbook's records, or return None if the file is no workbook."""
    from qa_jax.data.sources.workbooks import read_sheet

    rows = read_sheet(
        content, name, lambda rows: _header_number(rows[:ROWS_TO_FIND_A_HEADER_IN]) is not None
    )
    return None if rows is None else _records(rows, name)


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
    """Yield the record of each row, numbered as a spreadsheet shows it."""
    if (above := _header_number(rows := list(rows))) is None:
        raise UserError(f'{name} has no header row with a "question" and a "context" column')
    header, numbered = rows[above], enumerate(rows[above + 1 :], first + above + 1)
    columns = _columns(header, name)
    texts = {columns[key] for key in ("question", "context") if key in columns}
    width = max(at for at, title in enumerate(header, 1) if not _is_blank(title))
    for number, row in numbered:
        # A formula that was dragged down past the last question makes no row.
        own = (cell for at, cell in enumerate(row) if at in texts or not _is_broken(cell))
        if all(map(_is_blank, own)) or list(row) == list(header):
            continue
        place, record = f"{name}, row {number}", _record(row, number, columns, width)
        if not all(map(_is_blank, row[len(header) :])):
            yield UserError(
                f"{place}: more cells than the header has; quote text that holds the separator"
            )
        elif empty := [key for key in ("question", "context") if record.get(key, "") is None]:
            yield UserError(f"{place}: the {empty[0]} is empty")
        elif broken := [
            record[key] for key in ("question", "context") if _is_broken(record.get(key))
        ]:
            yield UserError(f"{place}: {broken[0].problem}")
        else:
            yield Node(_parsed(record), place)


def _record(row: Sequence[Any], number: int, columns: dict[str, int], width: int) -> dict[str, Any]:
    """Name a row's cells. An empty one is None, and so is a broken one in an optional column."""
    record = {key: row[at] if at < len(row) else None for key, at in columns.items()}
    for key, cell in record.items():
        is_quoted = (
            key == "answers" and isinstance(cell, str) and cell in str(record.get("context"))
        )
        if _is_blank(cell):
            cell = None
        elif isinstance(cell, str) and _is_broken(cell) and not is_quoted:
            cell = BrokenCell.of_error(cell)
        if key not in ("question", "context", "answers"):
            cell = None if isinstance(cell, BrokenCell) else cell
        elif isinstance(cell, BrokenCell):
            address = f"{_column_letters(columns[key])}{number}"
            cell = BrokenCell(f"the {key.removesuffix('s')}, in cell {address}, {cell.problem}")
        elif cell is None and len(row) < width:
            cell = BrokenCell(
                f"it has {len(row)} of the header's {width} cells, so it may be cut; "
                "an empty cell still needs its separator"
            )
        record[key] = cell
    return record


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
    if "annotation_id" in columns and "answers" not in columns:  # Label Studio's CSV.
        if "label" in titles:
            columns["answers"] = titles.index("label")
        else:  # Its spans are in a column that we do not know.
            del columns["annotation_id"]
    return columns


def _header_number(rows: Sequence[Sequence[Any]]) -> int | None:
    bare = 0 if rows and _is_bare_header(rows[0]) else None
    return next((number for number, row in enumerate(rows) if _is_header(row)), bare)


def _is_bare_header(row: Sequence[Any]) -> bool:
    """Tell whether it heads a list of questions alone. A fuller header in any row comes first."""
    titles = set(map(_plain, row)) - {"", *_HEADERS["id"]}
    return len(titles) == 1 and titles <= set(_HEADERS["question"])


def _is_header(row: Sequence[Any]) -> bool:
    titles = set(map(_plain, row))
    fields = {key for key, synonyms in _HEADERS.items() if titles.intersection(synonyms)}
    return "question" in fields and bool(fields & {"context", "answers"})


def _plain(title: Any) -> str:
    return re.sub(r"[\W_]+", "_", str(title)[:100].casefold()).strip("_")


def _column_letters(column: int) -> str:
    before, last = divmod(column, 26)
    return (_column_letters(before - 1) if before else "") + string.ascii_uppercase[last]


def _is_broken(cell: Any) -> bool:
    shows_error = isinstance(cell, str) and SHOWN_ERROR.fullmatch(cell.strip())
    return bool(shows_error) or isinstance(cell, BrokenCell)


def _is_blank(cell: Any) -> bool:
    return cell is None or cell != cell or (isinstance(cell, str) and not cell.strip())
