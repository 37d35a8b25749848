"""A page's pieces in the order of reading, with columns of text told from tables."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from qa_jax.documents.blocks import Row
from qa_jax.documents.formats.pdf.pieces import Line, Piece, as_one, lines_of
from qa_jax.documents.formats.tables import is_amount
from qa_jax.documents.terms import UNSPACED

LIST_MARKER = re.compile(
    r"[•·▪◦●■*☐☒\u2013\uf000-\uf8ff-]|\(?(\d{1,3}|[a-z]|[ivx]+)[.)]|\d+(\.\d+)+\.?"
)
_GUTTER = 0.7
_LEAST_PROSE_WORDS = 3.5  # On a line of a column.
_WORD = re.compile(rf"[{UNSPACED}]{{2}}|[^\W\d_{UNSPACED}]+")
_RUNS_ON = re.compile(rf"(?:[^.!?]\n[a-zß-ÿ\u0430-\u044f]|[{UNSPACED}]\n[{UNSPACED}])")

Extent: TypeAlias = tuple[float, float]


class TextLine(NamedTuple):
    piece: Piece
    room: float  # What is left between its end and the edge of its column.


class Table(NamedTuple):
    rows: list[Row]
    columns: Sequence[Extent]
    bold: set[str]  # The texts of the cells that are.


def arrange(pieces: Sequence[Piece]) -> Iterator[TextLine | Table]:
    lines, at = lines_of(pieces), 0
    edge = max((piece.right for piece in pieces), default=0)
    while at < len(lines):
        start = at + _is_a_raised_cell(*lines[at : at + 2])
        is_divided = len(lines[start]) > 1 and _is_divided(lines[start])
        band = _while_divided(lines[at:], start - at) if is_divided else []
        if band and not _are_text_columns(_split(band)):
            band = _while_tabular(band)
        if len(band) > 1 and _are_text_columns(columns := _split(band)):
            yield from (part for column in columns for part in arrange(column))
        elif len(band) > 1 or (band and any(is_amount(piece.text) for piece in band[0])):
            yield _table(band)
        else:
            yield TextLine(whole := as_one(lines[at]), edge - whole.right)
        at += max(1, len(band))


def _is_a_raised_cell(line: Line, row: Sequence[Piece] = ()) -> bool:
    """Return whether a line is the top of a cell that is taller than the rest of the row below."""
    if len(line) > 1 or len(row) < 2 or line[0].baseline - row[0].baseline > 1.5 * row[0].size:
        return False
    is_within_the_row = row[0].order < line[0].order < max(piece.order for piece in row)
    return is_within_the_row and line[0].left > row[0].right


def _is_divided(line: Line) -> bool:
    """Return whether a line has a gutter, besides the space after a bullet or a number."""
    is_item = bool(LIST_MARKER.fullmatch(line[0].text)) and not is_amount(line[-1].text)
    return len(_extents(line[is_item:])) > 1


def _extents(pieces: Iterable[Piece], known: Sequence[Extent] = ()) -> list[Extent]:
    """Return the stretches across the page that hold text, between gutters that hold none."""
    merged: list[Extent] = []
    for left, right in sorted([*known, *((p.left, p.right + _GUTTER * p.size) for p in pieces)]):
        if merged and left < merged[-1][1]:
            merged[-1] = merged[-1][0], max(merged[-1][1], right)
        else:
            merged.append((left, right))
    return merged


def _while_divided(lines: Sequence[Line], raised: int) -> Sequence[Line]:
    """Return the first lines that have a gutter in common."""
    extents: list[Extent] = []
    for count, line in enumerate(lines):
        if len(extents := _extents(line, extents)) < 2 and count >= raised:
            return lines[:count] if count > raised else []
    return lines


def _while_tabular(lines: Sequence[Line]) -> Sequence[Line]:
    """Return the first lines that keep to the same columns, up to a wide space or a lone line."""
    extents, closest = _extents(lines[0]), float("inf")
    for count, (above, line) in enumerate(itertools.pairwise(lines), 1):
        gap, first = above[0].baseline - line[0].baseline, line[0]
        is_apart = gap > max(2.4 * first.size, 1.6 * closest) or gap > 4 * first.size
        is_alone = len(line) == 1 and first.left < extents[0][1] and not _wraps(line, above)
        if is_apart or is_alone or len(wider := _extents(line, extents)) < len(extents):
            return lines[:count]
        extents = wider
        closest = closest if _wraps(line, above) else min(closest, gap)
    return lines


def _split(lines: Sequence[Line]) -> list[list[Piece]]:
    pieces = list(itertools.chain(*lines))
    return _by_column(pieces, _extents(pieces))


def _by_column(pieces: Iterable[Piece], extents: Sequence[Extent]) -> list[list[Piece]]:
    columns: list[list[Piece]] = [[] for _ in extents]
    for piece in pieces:
        columns[bisect.bisect(extents, piece.left, key=lambda extent: extent[0]) - 1].append(piece)
    return columns


def _are_text_columns(columns: Sequence[Sequence[Piece]]) -> bool:
    """Return whether columns are prose, or were drawn in turn and are not labels and values."""
    if all(map(_is_prose, columns)):
        return True
    labels, *_, values = columns
    levels = {round(piece.baseline) for piece in labels}
    are_level = all(round(piece.baseline) in levels for piece in values)
    are_values = 2 * sum(bool(re.search(r"\d", piece.text)) for piece in values) >= len(values)
    is_table = are_level and (are_values or labels[0].text.endswith(":") or len(columns) > 2)
    return _drawn_in_turn(columns) and (any(map(_is_prose, columns)) or not is_table)


def _is_prose(column: Sequence[Piece]) -> bool:
    text = "\n".join(piece.text for piece in column)
    runs_on = len(column) > 2 and len(_RUNS_ON.findall(text)) >= 0.4 * len(column)
    return runs_on and len(_WORD.findall(text)) >= _LEAST_PROSE_WORDS * len(column)


def _drawn_in_turn(columns: Sequence[Sequence[Piece]]) -> bool:
    orders = [[piece.order for piece in column] for column in columns]
    in_turn = all(max(left) < min(right) for left, right in itertools.pairwise(orders))
    return in_turn and len(columns[0]) > 1 and len(columns[-1]) > 1


def _table(lines: Sequence[Line]) -> Table:
    extents, may_wrap = _extents(itertools.chain(*lines)), not _drawn_in_turn(_split(lines))
    rows: list[Line] = []
    for line in lines:
        if rows and may_wrap and _wraps(line, rows[-1]):
            rows[-1] += line
        else:
            rows.append(list(line))
    table, pieces = Table([], extents, set()), list(itertools.chain(*lines))
    # Where nothing is bold, labels may be set smaller than their values.
    small = 0 if any(p.is_bold for p in pieces) else 0.9 * max(p.size for p in pieces)
    for row in rows:
        cells = _by_column(row, extents)
        texts = tuple(" ".join(piece.text for piece in cell) for cell in cells)
        table.rows.append(Row(texts, page=row[0].page))
        are_bold = (all(p.is_bold or p.size < small for p in cell) for cell in cells)
        table.bold.update(itertools.compress(texts, are_bold))
    return table


def _wraps(line: Line, row: Line) -> bool:
    """Return whether a line carries on a row's cells, whose lines are drawn one after another."""
    first, last = line[0], max(row, key=lambda piece: piece.order)
    if min(piece.baseline for piece in row) - first.baseline > 1.5 * first.size:
        return False
    is_under_the_last = len(line) == 1 and first.left < last.right and last.left < first.right
    is_within_the_row = min(piece.order for piece in row) < first.order < last.order
    starts_the_row = len(row) == 1 and first.order < last.order
    return is_within_the_row or starts_the_row or (is_under_the_last and not is_amount(first.text))
