"""Sheets as their authors see them.

Calamine reads the values, and gives empty text for a formula that was never calculated, and for
most of a merged cell. An empty answer is a label, so we look for those.
"""

import contextlib
import io
import itertools
import posixpath
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    CellError,
    MergedCellsNotSupported,
)

from qa_jax.data.sources.nodes import BrokenCell
from qa_jax.errors import UserError, first_line

_MOST_ROWS = 2**20  # In Excel and in LibreOffice.
_UNCALCULATED = BrokenCell("is a formula with no stored value; open the workbook and save it again")
_SIDEWAYS = BrokenCell("is merged with a cell to its left")


class _Area(NamedTuple):
    rows: range
    columns: range
    broken: BrokenCell | None = None  # None for a merged cell.


def read_sheet(
    content: bytes, name: str, has_header: Callable[[Sequence[Sequence[Any]]], bool]
) -> list[list[Any]] | None:
    """Read the rows of the sheet that has a header, or return None if the file is no workbook."""
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(content))
    except CalamineError:
        return None
    with _reading(name):
        sheets = map(workbook.get_sheet_by_name, workbook.sheet_names)
        values = ((sheet, _values(sheet)) for sheet in sheets)
        tables = [(sheet, rows) for sheet, rows in values if has_header(rows)]
        if len(tables) > 1:
            titles = ", ".join(sheet.name for sheet, _ in tables)
            raise UserError(
                f"{name} has questions on several sheets ({titles}); save each as a file"
            )
        return _as_shown(content, *tables[0]) if tables else []


def _values(sheet: CalamineSheet) -> list[list[Any]]:
    return [
        [BrokenCell.of_error(cell.value) if isinstance(cell, CellError) else cell for cell in row]
        for row in sheet.to_python(skip_empty_area=False, preserve_errors=True)
    ]


@contextlib.contextmanager
def _reading(name: str) -> Iterator[None]:
    damage = (zipfile.BadZipFile, zlib.error, ElementTree.ParseError, KeyError, ValueError)
    try:
        yield
    except (CalamineError, *damage) as error:
        raise UserError(f"{name} is a damaged workbook ({first_line(error)})") from error


def _as_shown(content: bytes, sheet: CalamineSheet, rows: list[list[Any]]) -> list[list[Any]]:
    areas = []
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            for part, find in (("xl/workbook.xml", _in_xlsx), ("content.xml", _in_ods)):
                if part in archive.namelist():
                    areas = list(find(archive, sheet.name))
    with contextlib.suppress(MergedCellsNotSupported):
        areas += [
            _Area(range(top, bottom + 1), range(left, right + 1))
            for (top, left), (bottom, right) in sheet.merged_cell_ranges or ()
        ]
    width = len(rows[0])
    height = min(_MOST_ROWS, max((area.rows.stop for area in areas if area.broken), default=0))
    rows += [[""] * width for _ in range(height - len(rows))]
    for area in sorted(areas, key=lambda area: not area.broken):  # A merged cell may be broken.
        _fill(rows[area.rows.start : area.rows.stop], area)
    return rows


def _fill(rows: list[list[Any]], area: _Area) -> None:
    for row in rows:
        # A row with nothing of its own only makes a merged cell taller.
        if area.broken or any(cell != "" for cell in row):
            for column in range(area.columns.start, min(area.columns.stop, len(row))):
                merged = rows[0][column] if column == area.columns.start else _SIDEWAYS
                row[column] = area.broken or merged


def _in_xlsx(archive: zipfile.ZipFile, title: str) -> Iterator[_Area]:
    row = -1
    for _, line in ElementTree.iterparse(archive.open(_xlsx_part(archive, title))):
        if not line.tag.endswith("}row"):
            continue
        row, column = int(line.get("r", row + 2)) - 1, -1  # Both kinds of address are optional.
        for cell in line.iterfind("{*}c"):
            column = _position(cell.attrib["r"])[1] if "r" in cell.attrib else column + 1
            stored, formula = cell.findtext("{*}v"), cell.find("{*}f")
            here = range(row, row + 1), range(column, column + 1)
            is_text = cell.get("t") == "inlineStr" or (cell.get("t") == "str" and stored == "")
            if formula is not None and not stored and not is_text:
                if formula.get("t") == "array":  # It fills cells that the file leaves out.
                    bottom, right = _position(formula.attrib["ref"].split(":")[-1])
                    here = range(row, bottom + 1), range(column, right + 1)
                yield _Area(*here, _UNCALCULATED)
        line.clear()


def _xlsx_part(archive: zipfile.ZipFile, title: str) -> str:
    sheets = ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
    ids = {sheet.get("name"): _attributes(sheet)["id"] for sheet in sheets}
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.attrib["Target"] for link in links}
    return posixpath.normpath(posixpath.join("/xl", targets[ids[title]])).lstrip("/")


def _position(address: str) -> tuple[int, int]:
    """Convert an address such as B3 to its row and column, here 2 and 1."""
    letters, digits = re.split(r"(?=\d)", address.upper().replace("$", ""), maxsplit=1)
    column = sum((ord(letter) - 64) * 26**place for place, letter in enumerate(letters[::-1]))
    return int(digits) - 1, column - 1


def _in_ods(archive: zipfile.ZipFile, title: str) -> Iterator[_Area]:
    tables = ElementTree.parse(archive.open("content.xml")).iterfind(".//{*}table")
    table = {_attributes(table).get("name"): table for table in tables}[title]
    for rows, line in _repeated(table.findall(".//{*}table-row"), "number-rows-repeated"):
        for columns, cell in _repeated(list(line), "number-columns-repeated"):
            facts = _attributes(cell)
            # LibreOffice adds a type of its own, after the standard's.
            if facts.get("value-type") == "error":
                yield _Area(rows, columns, BrokenCell.of_error("".join(cell.itertext())))
            elif "formula" in facts and "value-type" not in facts and not len(cell):
                yield _Area(rows, columns, _UNCALCULATED)
            tall, wide = (int(facts.get(f"number-{way}-spanned", 1)) for way in ("rows", "columns"))
            if tall * wide > 1:
                yield _Area(range(rows[0], rows[0] + tall), range(columns[0], columns[0] + wide))


def _repeated(
    elements: list[ElementTree.Element], count: str
) -> Iterator[tuple[range, ElementTree.Element]]:
    """Pair each element with the rows or columns that it stands for."""
    edges = itertools.accumulate((int(_attributes(e).get(count, 1)) for e in elements), initial=0)
    return zip(itertools.starmap(range, itertools.pairwise(edges)), elements, strict=True)


def _attributes(element: ElementTree.Element) -> dict[str, str]:
    """Return an element's attributes without their namespaces."""
    return {key.rpartition("}")[2]: value for key, value in element.attrib.items()}
