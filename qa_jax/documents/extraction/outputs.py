"""The table's columns, and its file as CSV, Excel or JSON Lines. Text stays text in each."""

import contextlib
import datetime
import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from qa_jax.data.text.tokenizer import without_surrogates
from qa_jax.documents.extraction.fields import Field
from qa_jax.errors import UserError, needing_extra
from qa_jax.inference.outputs import write_csv

Rows: TypeAlias = Sequence[Mapping[str, Any]]

_EXCELS_DIGITS = 15


def field_columns(name: str, is_marked: bool) -> list[str]:
    details = ["score", "page", "sentence", *["review"] * is_marked]
    return [name, *(f"{name}_{detail}" for detail in details)]


def columns_of(fields: Iterable[str], is_marked: bool) -> list[str]:
    return ["file", *(c for name in fields for c in field_columns(name, is_marked)), "problem"]


def writer_for(path: Path) -> Callable[[Path, Rows, Mapping[str, Field]], None]:
    """Return a table's writer, and refuse now what would otherwise fail only after the reading."""
    writers = {".csv": _write_csv, ".xlsx": _write_excel, ".jsonl": _write_json_lines}
    if (writer := writers.get(path.suffix.lower())) is None:
        raise UserError(f"the table's name must end in .csv, .xlsx or .jsonl; got {path}")
    if writer is _write_excel:
        with needing_extra("documents", "writing Excel"):
            import xlsxwriter  # noqa: F401
    return writer


def write_under_header(path: Path, header: Sequence[str], rows: Rows) -> None:
    cells = (["" if cell is None else cell for cell in row.values()] for row in rows)
    write_csv(path, [header, *cells])


def _write_csv(path: Path, rows: Rows, _: Mapping[str, Field]) -> None:
    write_under_header(path, list(rows[0]), rows)


def _write_json_lines(path: Path, rows: Rows, _: Mapping[str, Field]) -> None:
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def _write_excel(path: Path, rows: Rows, fields: Mapping[str, Field]) -> None:
    import xlsxwriter

    # In memory, or it would write temporary files, and hide a full disk in an error of its own.
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet, bold = workbook.add_worksheet(), workbook.add_format({"bold": True})
        styles = {
            (is_doubtful, is_date): workbook.add_format(
                ({"bg_color": "#FFEB9C"} if is_doubtful else {})
                | ({"num_format": "yyyy-mm-dd"} if is_date else {})
            )
            for is_doubtful, is_date in [(True, False), (False, True), (True, True)]
        }
        for column, name in enumerate(rows[0]):
            sheet.write_string(0, column, name, bold)
            for line, row in enumerate(rows, 1):
                is_sure = f". {name} is unsure" not in f". {row['problem']}"
                value = _for_a_spreadsheet(row[name], fields.get(name), is_sure)
                is_doubtful = row.get(f"{name}_review") is True
                style = styles.get((is_doubtful, isinstance(value, datetime.date)))
                if value and isinstance(value, str):  # `write` would run formulas.
                    sheet.write_string(line, column, without_surrogates(value), style)
                else:
                    sheet.write(line, column, value, style)
        sheet.set_column(0, len(rows[0]) - 1, 18)
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, len(rows), len(rows[0]) - 1)
    path.write_bytes(content.getvalue())


def _for_a_spreadsheet(cell: Any, field: Field | None, is_sure: bool) -> Any:
    """Return a number or a whole date as one, so that it can be summed and sorted."""
    with contextlib.suppress(ValueError):
        if field and is_sure and field.type == "number" and len(cell) <= _EXCELS_DIGITS:
            return float(cell)
        if field and field.type == "date" and cell >= "1901":  # Excel has no earlier ones.
            return datetime.date.fromisoformat(cell)
    return cell
