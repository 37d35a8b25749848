"""The table's columns, and its file as CSV, Excel or JSON Lines. Text stays text in each."""

import io
import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from qa_jax.data.text.tokenizer import without_surrogates
from qa_jax.errors import UserError, needing_extra
from qa_jax.files import atomic_write
from qa_jax.inference.outputs import write_csv

Rows: TypeAlias = Sequence[Mapping[str, Any]]


def field_columns(name: str, is_marked: bool) -> list[str]:
    details = ["score", "page", "sentence", *["review"] * is_marked]
    return [name, *(f"{name}_{detail}" for detail in details)]


def columns_of(fields: Iterable[str], is_marked: bool) -> list[str]:
    return ["file", *(c for name in fields for c in field_columns(name, is_marked)), "problem"]


def writer_for(path: Path) -> Callable[[Path, Rows], None]:
    """Return a table's writer, and refuse now what would otherwise fail only after the reading."""
    writers = {".csv": _write_csv, ".xlsx": _write_excel, ".jsonl": _write_json_lines}
    if (writer := writers.get(path.suffix.lower())) is None:
        raise UserError(f"the table's name must end in .csv, .xlsx or .jsonl; got {path}")
    if writer is _write_excel:
        with needing_extra("documents", "writing Excel"):
            import xlsxwriter  # noqa: F401
    return writer


def _write_csv(path: Path, rows: Rows) -> None:
    cells = (["" if cell is None else cell for cell in row.values()] for row in rows)
    write_csv(path, [list(rows[0]), *cells])


def _write_json_lines(path: Path, rows: Rows) -> None:
    with atomic_write(path) as draft:
        draft.write_text("".join(f"{json.dumps(row)}\n" for row in rows))


def _write_excel(path: Path, rows: Rows) -> None:
    import xlsxwriter

    # In memory, or it would write temporary files, and hide a full disk in an error of its own.
    with xlsxwriter.Workbook(content := io.BytesIO(), {"in_memory": True}) as workbook:
        sheet, bold = workbook.add_worksheet(), workbook.add_format({"bold": True})
        doubtful = workbook.add_format({"bg_color": "#FFEB9C"})
        for column, name in enumerate(rows[0]):
            sheet.write_string(0, column, name, bold)
            for line, row in enumerate(rows, 1):
                style = doubtful if row.get(f"{name}_review") is True else None
                if (value := row[name]) and isinstance(value, str):  # `write` would run formulas.
                    sheet.write_string(line, column, without_surrogates(value), style)
                else:
                    sheet.write(line, column, value, style)
        sheet.set_column(0, len(rows[0]) - 1, 18)
        sheet.freeze_panes(1, 1)
        sheet.autofilter(0, 0, len(rows), len(rows[0]) - 1)
    with atomic_write(path) as draft:
        draft.write_bytes(content.getvalue())
