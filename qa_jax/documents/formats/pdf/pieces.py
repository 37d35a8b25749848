"""The joining of letters into pieces, which are runs of text with no wide gap, and into lines.

Positions are in points, across and up the page. Gaps are measured in sizes of the type.
"""

import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from jaxtyping import Bool

from qa_jax.documents.formats.marks import lowered, raised
from qa_jax.documents.formats.pdf.bidi import are_right_to_left, as_placed, as_read
from qa_jax.documents.formats.pdf.letters import Letters, groups

_WIDE_GAP = 1.0
_WORD_GAP = 0.2
_SAME_LINE = 0.6
_SMALLER = 0.87
_SPACES = re.compile("  +")
# TeX draws an accent as a character of its own, over its letter.
_ACCENTS = str.maketrans(
    "`\u00b4\u02c6^\u02dc~\u00af\u02d8\u02d9\u00a8\u02da\u02dd\u02c7\u00b8\u02db",
    "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
)
_IS_ACCENT = np.isin(np.arange(max(_ACCENTS) + 2), list(_ACCENTS))


class Piece(NamedTuple):
    text: str
    left: float
    right: float
    baseline: float
    size: float
    is_bold: bool = False
    page: int = 0
    order: float = 0  # When it was drawn.


Line: TypeAlias = list[Piece]  # From left to right.


def join_letters(letters: Letters, page: int, is_mirrored: bool = False) -> Iterator[Piece]:
    """Join letters, in the order of drawing, into pieces. A code of 0 only holds its place."""
    letters = _with_accents(letters)
    is_mixed = are_right_to_left(letters.code).any()
    if is_mixed:
        letters = as_placed(letters, _start_lines(letters).cumsum(), is_mirrored)
    bounds, is_spaced = _bounds(letters)
    starts, codes = bounds[:-1], np.stack([is_spaced * ord(" "), letters.code], 1)
    baselines, sizes = letters.baseline[starts], np.maximum.reduceat(letters.size, starts)
    for at in np.flatnonzero(np.minimum.reduceat(letters.size, starts) < sizes):
        own = slice(bounds[at], bounds[at + 1])
        baselines[at], sizes[at] = _raise_and_lower(
            codes[own, 1], letters.size[own], letters.baseline[own]
        )
    whole = codes[codes > 0].astype("<u4").tobytes().decode("utf-32-le", "surrogatepass")
    offsets = np.searchsorted(np.flatnonzero(codes), 2 * np.array(bounds)).tolist()
    facts = zip(
        itertools.pairwise(offsets),
        np.minimum.reduceat(letters.left, starts).tolist(),
        np.maximum.reduceat(letters.right, starts).tolist(),
        baselines.tolist(),
        sizes.round(1).tolist(),
        np.logical_and.reduceat(letters.is_bold, starts).tolist(),
        [page] * len(starts),
        letters.order[starts].tolist(),
        strict=True,
    )
    for (start, stop), *rest in facts:
        if text := _SPACES.sub(" ", whole[start:stop]).strip():
            text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
            yield Piece(as_read(text, is_mirrored) if is_mixed else text, *rest)


def lines_of(pieces: Iterable[Piece]) -> list[Line]:
    """Group pieces into lines, from the top down."""
    lines: list[Line] = []
    for piece in sorted(pieces, key=lambda piece: -piece.baseline):
        top = lines[-1][0] if lines else None
        if top and top.baseline - piece.baseline < _SAME_LINE * min(top.size, piece.size):
            lines[-1].append(piece)
        else:
            lines.append([piece])
    return [sorted(line, key=lambda piece: piece.left) for line in lines]


def as_one(line: Sequence[Piece]) -> Piece:
    if len(line) == 1:
        return line[0]
    return max(line, key=lambda piece: len(piece.text))._replace(
        text=" ".join(piece.text for piece in line),
        left=min(piece.left for piece in line),
        right=max(piece.right for piece in line),
    )


def usual_size(pieces: Iterable[Piece]) -> float:
    """Return the size that the most text has."""
    letters: dict[float, int] = {}
    for piece in pieces:
        letters[piece.size] = letters.get(piece.size, 0) + len(piece.text)
    return max(letters, key=letters.__getitem__, default=0)


def _bounds(letters: Letters) -> tuple[list[int], Bool[np.ndarray, " letter"]]:
    """Return where each piece starts and the last ends, and which letters follow a space."""
    left, right, size = letters.left, letters.right, letters.size
    gaps = np.concatenate([[0], np.maximum(left[1:] - right[:-1], left[:-1] - right[1:])])
    is_start = _start_lines(letters)
    is_wide = gaps > _WIDE_GAP * np.maximum(size, np.roll(size, 1))
    lines = np.append(np.flatnonzero(is_start), len(size))
    for line in set(np.searchsorted(lines, np.flatnonzero(is_wide & ~is_start)).tolist()):
        rest = slice(lines[line - 1] + 1, lines[line])
        # A justified line's spaces may be as wide as those between cells, but they are all alike.
        spaces, initials = (one[rest][letters.is_spaced[rest]] for one in (gaps, letters.code))
        is_even = len(spaces) > 1 and np.ptp(spaces) < _WORD_GAP * size[rest.start - 1]
        is_justified = is_even and any(chr(code).islower() for code in initials)
        is_start[rest] = is_wide[rest] & (not is_justified)
    starts = np.flatnonzero(is_start).tolist()
    return [*starts, len(size)], letters.is_spaced | (gaps > _WORD_GAP * size)


def _start_lines(letters: Letters) -> Bool[np.ndarray, " letter"]:
    baseline, size = letters.baseline, letters.size
    is_apart = abs(baseline[1:] - baseline[:-1]) > _SAME_LINE * np.maximum(size[1:], size[:-1])
    return np.concatenate([[True], is_apart])


def _raise_and_lower(
    codes: np.ndarray, sizes: np.ndarray, baselines: np.ndarray
) -> tuple[float, float]:
    """Rewrite one piece's powers and indices in `codes`. Return its baseline and its size."""
    largest = sizes.argmax()
    rise = (baselines - baselines[largest]) / sizes[largest]
    heights = ((rise > 0.15) * 1 - (rise < -0.08)) * (sizes < _SMALLER * sizes[largest])
    for start, count in zip(*groups(heights), strict=True):
        if heights[start]:
            text = "".join(map(chr, part := codes[start : start + count]))
            part[:] = list(map(ord, (raised if heights[start] > 0 else lowered)(text)))
    level = np.sort(sizes[heights == 0])
    return baselines[largest], level[len(level) // 2]


def _with_accents(letters: Letters) -> Letters:
    """Turn each accent that is drawn apart into a combining one, after its letter."""
    marks = np.flatnonzero(_IS_ACCENT.take(letters.code, mode="clip"))
    if not len(marks):
        return letters
    letters = Letters(*(field.copy() for field in letters))
    code, is_spaced, left, right = letters.code, letters.is_spaced, letters.left, letters.right
    places = np.arange(len(code))
    for at in marks:
        middle = (left[at] + right[at]) / 2
        is_level = abs(letters.baseline - letters.baseline[at]) <= _SAME_LINE * letters.size
        for under in np.flatnonzero((left < middle) & (middle < right) & is_level):
            if under != at and chr(code[under]).isalpha():
                code[at], places[at] = _ACCENTS[code[at]], under
                code[under] = ord(chr(code[under]).replace("\u0131", "i"))
                is_spaced[under] = is_spaced[at if under == at + 1 else under]
                is_spaced[at], left[at], right[at] = False, left[under], right[under]
                break
    return letters.take(np.lexsort((places != np.arange(len(code)), places)))
