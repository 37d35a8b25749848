"""The inference of a grid's tables and headers, so that each row knows its columns' names."""

import itertools
import re
from collections.abc import Iterator, Sequence, Set

from qa_jax.documents.blocks import Block, Paragraph, Row

_AMOUNT = re.compile(r"(?!(?:19|20)\d\d$)\W{0,3}\d[\d\W]*(?:\s?[^\W\d]{1,8})?")  # But no year.
_DIGIT = re.compile(r"\d")
_NUMBER_OR_NONE = re.compile(r"(?i).*\d.*|\W*|n/?a|tb[acd]|none|nil|free|unknown|yes|no")
# A header such as "Item | Value" says only that each row is a label and its value.
_LABEL_AND_VALUE = re.compile(
    r"(?i)(?:item|field|key|label|term|property|attribute|parameter|description|question)?s?"
    r"\|(?:value|detail|answer|response|information)s?"
)
_LONGEST_NAME = 80
_MOST_LABELLED_VALUES = 25

Cells = tuple[str, ...]


def table_blocks(
    rows: Sequence[Row], header_rows: int = 0, bold: Set[str] = frozenset()
) -> Iterator[Block]:
    """Yield a grid's titles and rows. Without `header_rows`, a header is guessed.

    A merged cell is in each place that it covers. `bold` has the bold cells' texts, to tell names.
    """
    width = max((len(row.cells) for row in rows), default=0)
    padded = [row._replace(cells=row.cells + ("",) * (width - len(row.cells))) for row in rows]
    parts = enumerate(_separated(padded, header_rows, bold))
    tables = [list(_blocks(part, 0 if at else header_rows, bold)) for at, part in parts]
    named = [[row for row in table if isinstance(row, Row) and row.columns] for table in tables]
    # Several tables of one row are a form, whose labels stand above their values.
    alone = [table[0] for table in named if len(table) == 1]
    form = {*alone} if len(alone) > 1 else set()
    for block in itertools.chain(*tables):
        if isinstance(block, Row) and block in form:
            pairs = dict.fromkeys(zip(block.columns, block.cells, strict=True))
            yield from (Row(pair, (), block.page) for pair in pairs)
        else:
            yield block


def _separated(rows: Sequence[Row], header_rows: int, bold: Set[str]) -> list[Sequence[Row]]:
    """Split a grid at each later header: a row of names that is bold, or follows a blank row."""
    starts, full = [0], list[int]()  # The last table's rows that are no titles.
    for at, (row, following) in enumerate(itertools.pairwise(rows)):
        if len({*row.cells} - {""}) < 2:
            continue
        is_apart = bool(full) and not all(any(one.cells) for one in rows[full[-1] : at])
        is_bold = _is_bold(row.cells, bold)
        is_new = len(full) > 1 and (is_apart or is_bold) and at > header_rows
        if is_new and any(following.cells) and _are_names(row.cells):
            is_new = _is_over_numbers(row.cells, [rows[n].cells for n in full[-6:][1:]])
            if is_bold:  # Amid a table's other rows, bold alone is emphasis. A form's alternate.
                later = (one.cells for one in rows[at + 2 : at + 3] if any(one.cells))
                is_a_form = len(full) == 2 and all(_is_bold(cells, bold) for cells in later)
                is_new |= is_a_form or at > full[-1] + 1
            is_new &= not _is_bold(rows[full[-1 if is_bold else 0]].cells, bold)
            if is_new and row.cells != rows[full[0]].cells:
                starts, full = [*starts, full[-1] + 1], []
        full.append(at)
    return [rows[start:stop] for start, stop in itertools.pairwise([*starts, len(rows)])]


def _blocks(rows: Sequence[Row], header_rows: int, bold: Set[str]) -> Iterator[Block]:
    used = [any(column) for column in zip(*(row.cells for row in rows), strict=True)]
    grid = [tuple(itertools.compress(row.cells, used)) for row in rows]
    head = [cells for cells in grid[:header_rows] if any(cells)]
    columns, is_settled = _names(head), bool(head) and header_rows < len(grid)
    for at in range(header_rows if is_settled else 0, len(grid)):
        cells, page = grid[at], rows[at].page
        if not any(cells) or cells in head[: len(head) * is_settled]:
            continue
        if _is_title(cells, is_settled):
            yield Paragraph(next(filter(None, cells)), page)
        elif not is_settled and (head := _header(grid[at:], bold)):
            columns, is_settled = _names(head), True
        else:
            columns, is_settled = columns if is_settled else (), True
            yield Row(cells, () if _LABEL_AND_VALUE.fullmatch("|".join(columns)) else columns, page)


def is_amount(cell: str) -> bool:
    return bool(_AMOUNT.fullmatch(cell))


def _is_title(cells: Sequence[str], is_under_a_header: bool) -> bool:
    """Return whether a row is one text, above the table or merged across it."""
    if is_under_a_header:
        return len(set(cells)) == 1 and not is_amount(cells[0])
    return len(set(filter(None, cells))) == 1 and (bool(cells[0]) or len(cells) > 2)


def _header(grid: Sequence[Cells], bold: Set[str]) -> list[Cells]:
    """Return the rows at the top that name the columns, if any do."""
    if len(grid) < 2 or not _are_names(grid[0]) or any(cell.endswith(":") for cell in grid[0]):
        return []
    count = 1
    while count < min(3, len(grid) - 1) and _carries_on(grid[count - 1 : count + 2], bold):
        count += 1
    # Two columns are more often labels and their values, as at the top of an invoice.
    values = [row[-1] for row in grid[count:] if row[-1]]
    is_list = len(values) > _MOST_LABELLED_VALUES or all(map(is_amount, values))
    is_list |= _is_bold(grid[0], bold) and not _is_bold(grid[count], bold)
    has_header = len(grid[0]) > 2 or (is_list and not _DIGIT.search(grid[0][-1]))
    return list(grid[:count]) if has_header else []


def _carries_on(rows: Sequence[Cells], bold: Set[str]) -> bool:
    """Return whether the middle row goes on with the names above, or parts columns of one name."""
    above, cells, below = rows
    if not _are_names(cells) or not any(cells[1:]) or len({*cells}) == 1:
        return False
    if any(left and left == right for left, right in itertools.pairwise(above)):
        return True
    if _is_bold(above, bold) and not _is_bold(below, bold):
        return _is_bold(cells, bold)
    is_a_tail = not any(cell[:1].isupper() for cell in cells[not above[0] :])
    return (is_a_tail or not cells[0]) and _is_over_numbers(cells, [below])


def _is_over_numbers(cells: Cells, rows: Sequence[Cells]) -> bool:
    """Return whether `cells` has words in each column where all the rows have numbers."""
    numbered = (all(map(_DIGIT.search, column)) for column in zip(*rows, strict=True))
    names = list(filter(None, itertools.compress(cells, numbered)))
    return bool(names) and not any(map(_NUMBER_OR_NONE.fullmatch, names))


def _are_names(cells: Cells) -> bool:
    return not any(is_amount(cell) or len(cell) > _LONGEST_NAME for cell in cells)


def _is_bold(cells: Cells, bold: Set[str]) -> bool:
    return any(cells) and all(cell in bold for cell in cells if cell)


def _names(head: Sequence[Cells]) -> Cells:
    return tuple(" ".join(dict.fromkeys(filter(None, cells))) for cells in zip(*head, strict=True))
