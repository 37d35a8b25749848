"""A grid of cells to rows that know their columns' names."""

import itertools
import re
from collections.abc import Iterator, Sequence

from qa_jax.documents.blocks import Block, Paragraph, Row

_AMOUNT = re.compile(r"(?!(?:19|20)\d\d$)\W{0,3}\d[\d\W]*(?:\s?[^\W\d]{1,8})?")  # But no year.
_LONGEST_NAME = 80
_MOST_LABELLED_VALUES = 25


def table_blocks(rows: Sequence[Row], header_rows: int = 0) -> Iterator[Block]:
    """A merged cell is in each place that it covers. Without `header_rows`, a header is guessed."""
    width = max((len(row.cells) for row in rows), default=0)
    padded = [row.cells + ("",) * (width - len(row.cells)) for row in rows]
    used = [any(column) for column in zip(*padded, strict=True)]
    grid = [tuple(itertools.compress(cells, used)) for cells in padded]
    head = [cells for cells in grid[:header_rows] if any(cells)]
    columns = tuple(map(_name, zip(*head, strict=True)))
    is_settled = bool(head) and header_rows < len(grid)
    for at in range(header_rows if is_settled else 0, len(grid)):
        cells, page = grid[at], rows[at].page
        if not any(cells) or cells in head[: len(head) * is_settled]:
            continue
        if _is_title(cells, is_settled):
            yield Paragraph(next(filter(None, cells)), page)
        elif not is_settled and _is_header(cells, grid[at + 1 :]):
            head, is_settled = _header_from(grid, at), True
            columns = tuple(map(_name, zip(*head, strict=True)))
        else:
            columns, is_settled = columns if is_settled else (), True
            yield Row(cells, columns, page)


def is_amount(cell: str) -> bool:
    return bool(_AMOUNT.fullmatch(cell))


def _is_title(cells: Sequence[str], is_under_a_header: bool) -> bool:
    """One text, above the table or merged across it."""
    if is_under_a_header:
        return len(set(cells)) == 1 and not is_amount(cells[0])
    return len(set(filter(None, cells))) == 1 and (bool(cells[0]) or len(cells) > 2)


def _is_header(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    if not below or any(is_amount(c) or c.endswith(":") or len(c) > _LONGEST_NAME for c in cells):
        return False
    if len(cells) > 2:
        return True
    # Two columns are more often labels and their values, as at the top of an invoice.
    values = [row[1] for row in below if row[1]]
    is_list = len(values) > _MOST_LABELLED_VALUES or all(map(is_amount, values))
    return is_list and not re.search(r"\d", cells[1])


def _header_from(grid: Sequence[tuple[str, ...]], at: int) -> list[tuple[str, ...]]:
    """Two rows, if the first has a name over several columns and the second tells them apart."""
    is_grouped = any(left and left == right for left, right in itertools.pairwise(grid[at]))
    has_more = is_grouped and _is_header(grid[at + 1], grid[at + 2 : at + 3])
    return list(grid[at : at + 1 + has_more])


def _name(cells: Sequence[str]) -> str:
    return " ".join(dict.fromkeys(filter(None, cells)))
