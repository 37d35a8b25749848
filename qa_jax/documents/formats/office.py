"""The reader of Word, Excel, PowerPoint and CSV files, through anydoc's model of a document."""

import io
import itertools
import zipfile
from collections.abc import Iterable, Iterator, Set
from typing import Any

from qa_jax.documents.blocks import Block, Content, Heading, Paragraph, Row, with_appendix
from qa_jax.documents.formats.marks import list_marker
from qa_jax.documents.formats.office_xml import Shown, margin_texts
from qa_jax.documents.formats.tables import table_blocks

_LIST_STYLES = {
    "decimal": "1",
    "lower_alpha": "a",
    "upper_alpha": "A",
    "lower_roman": "i",
    "upper_roman": "I",
}


def read_office(content: bytes) -> Content:
    import anydoc

    margins, bold, uncalculated = [], set[str](), 0
    if content.startswith(b"PK"):
        with zipfile.ZipFile(io.BytesIO(content)) as package:
            content, margins = (shown := Shown(package)).content, margin_texts(shown)
        bold, uncalculated = shown.bold, shown.uncalculated
    document = anydoc.to_document(content)
    body = [*map(Paragraph, margins), *_blocks(document.blocks, bold)]
    notes = [block for note in document.notes for block in _blocks(note.blocks)]
    lack = f"no value is stored for {uncalculated:,} of its formulas; open it and save it again"
    return Content(with_appendix(body, notes), [lack] if uncalculated else [])


def read_csv(text: str) -> Content:
    import anydoc

    return Content(list(_blocks(anydoc.to_document(text.encode(), "csv").blocks)))


def _blocks(parts: Iterable[Any], bold: Set[str] = frozenset()) -> Iterator[Block]:
    for part in parts:
        if part.kind == "heading":
            yield Heading("".join(map(_text, part.content)).strip(), part.level)
        elif part.kind == "list":
            yield from _list(part.list)
        elif part.kind == "table":
            yield from _table(part.table, bold)
        elif part.kind == "block_quote":
            yield from _blocks(part.blocks)
        elif text := (part.text or "".join(map(_text, part.content or ()))).strip():
            yield Paragraph(text)


def _list(listed: Any) -> Iterator[Block]:
    style = _LIST_STYLES.get(listed.marker)
    for number, item in enumerate(listed.items, listed.start):
        marker = style and (item.marker_label or list_marker(number, style))
        for block in _blocks(item.blocks):
            if marker and not isinstance(block, Row):
                block, marker = block._replace(text=f"{marker} {block.text}"), None
            yield block


def _table(table: Any, bold: Set[str]) -> Iterator[Block]:
    grid = table.grid
    cells = [[slot.cell and list(_blocks(slot.cell.blocks)) for slot in row] for row in grid]
    inner = [block for row in cells for cell in row for block in cell or ()]
    if table.kind == "layout" or any(isinstance(block, Row) for block in inner):
        yield from inner
        return

    def text(row: int, column: int) -> str:
        if (slot := grid[row][column]).kind == "covered":
            row, column = slot.origin_row, slot.origin_col
        return " ".join(word for block in cells[row][column] for word in block.text.split())

    rows = [Row(tuple(text(at, n) for n in range(len(row)))) for at, row in enumerate(grid)]
    slots = zip(itertools.chain(*grid), (text for row in rows for text in row.cells), strict=True)
    bold = bold or {text for slot, text in slots if slot.cell and _is_bold(slot.cell)}
    # anydoc calls the first row of almost any table a header.
    yield from table_blocks(rows, table.header_rows if table.header_rows > 1 else 0, bold)


def _is_bold(cell: Any) -> bool:
    styles = (inline.style for block in cell.blocks for inline in block.content or ())
    return all(style.bold for style in styles if style)


def _text(inline: Any) -> str:
    """Return an inline's text, without pictures, the marks of footnotes, or what is struck out."""
    if inline.kind == "link":
        return "".join(map(_text, inline.content))
    if inline.kind == "checkbox":
        return "☒" if inline.checked else "☐"
    if inline.kind == "line_break":
        return "\n"
    return "" if inline.style and inline.style.strike else inline.text or ""
