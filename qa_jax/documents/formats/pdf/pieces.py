"""Letters to pieces, which are runs of text with no wide gap, and pieces to lines.

Positions are in points, across and up the page. Gaps are measured in sizes of the type.
"""

import itertools
import statistics
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from qa_jax.documents.formats.marks import lowered, raised

_WIDE_GAP = 1.0
_WORD_GAP = 0.2
_SAME_LINE = 0.6
_SMALLER = 0.87
_LONGEST_LINE = 120  # In letters.
# TeX draws an accent as a character of its own, over its letter.
_ACCENTS = dict(
    zip(
        "`\u00b4\u02c6^\u02dc~\u00af\u02d8\u02d9\u00a8\u02da\u02dd\u02c7\u00b8\u02db",
        "\u0300\u0301\u0302\u0302\u0303\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327\u0328",
        strict=True,
    )
)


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


def join_letters(letters: Sequence[Piece]) -> Iterator[Piece]:
    """`letters` are in the order of drawing, and each starts with any space before it."""
    for level in _split(_with_accents(letters), _changes_line):
        runs = [level] if _is_justified(level) else _split(level, _leaves_a_gap)
        yield from map(_joined, runs)


def lines_of(pieces: Iterable[Piece]) -> list[Line]:
    """From the top down."""
    lines: list[Line] = []
    for piece in sorted(pieces, key=lambda piece: -piece.baseline):
        top = lines[-1][0] if lines else None
        if top and top.baseline - piece.baseline < _SAME_LINE * min(top.size, piece.size):
            lines[-1].append(piece)
        else:
            lines.append([piece])
    return [sorted(line, key=lambda piece: piece.left) for line in lines]


def as_one(line: Sequence[Piece]) -> Piece:
    return max(line, key=lambda piece: len(piece.text))._replace(
        text=" ".join(piece.text for piece in line),
        left=min(piece.left for piece in line),
        right=max(piece.right for piece in line),
    )


def usual_size(pieces: Iterable[Piece]) -> float:
    """That of the most text."""
    letters: dict[float, int] = {}
    for piece in pieces:
        letters[piece.size] = letters.get(piece.size, 0) + len(piece.text)
    return max(letters, key=letters.__getitem__, default=0)


def _split(letters: Iterable[Piece], parts: Callable[[Piece, Piece], bool]) -> list[list[Piece]]:
    runs: list[list[Piece]] = []
    for letter in letters:
        if not runs or parts(runs[-1][-1], letter):
            runs.append([])
        runs[-1].append(letter)
    return runs


def _changes_line(before: Piece, after: Piece) -> bool:
    return abs(after.baseline - before.baseline) > _SAME_LINE * max(before.size, after.size)


def _leaves_a_gap(before: Piece, after: Piece) -> bool:
    return _gap(before, after) > _WIDE_GAP * max(before.size, after.size)


def _is_justified(letters: Sequence[Piece]) -> bool:
    """Its spaces may be as wide as those between a table's cells, but they are all alike."""
    words = [pair for pair in itertools.pairwise(letters) if pair[1].text.startswith(" ")]
    gaps = [_gap(*pair) for pair in words]
    is_prose = any(after.text.islower() for _, after in words)
    return is_prose and len(gaps) > 1 and max(gaps) - min(gaps) < _WORD_GAP * letters[0].size


def _gap(one: Piece, other: Piece) -> float:
    """In either direction, since some scripts run from the right."""
    return max(other.left - one.right, one.left - other.right)


def _joined(run: Sequence[Piece]) -> Piece:
    largest = max(run, key=lambda letter: letter.size)

    def height(letter: Piece) -> int:
        rise = (letter.baseline - largest.baseline) / largest.size
        return (rise > 0.15) - (rise < -0.08) if letter.size < _SMALLER * largest.size else 0

    texts = [run[0].text] + [
        " " * (_gap(before, letter) > _WORD_GAP * letter.size and letter.text[0] != " ")
        + letter.text
        for before, letter in itertools.pairwise(run)
    ]
    groups = itertools.groupby(zip(map(height, run), texts, strict=True), key=lambda pair: pair[0])
    parts = ((str, raised, lowered)[level]("".join(t for _, t in group)) for level, group in groups)
    return largest._replace(
        text="".join(parts).strip(),
        left=min(letter.left for letter in run),
        right=max(letter.right for letter in run),
        size=round(statistics.median_high(x.size for x in run if not height(x)), 1),
        is_bold=all(letter.is_bold for letter in run),
        order=run[0].order,
    )


def _with_accents(letters: Sequence[Piece]) -> Iterable[Piece]:
    kept = dict(enumerate(letters))
    for at, mark in enumerate(letters):
        if accent := _ACCENTS.get(mark.text.lstrip()):
            nearby = range(at - _LONGEST_LINE, at + _LONGEST_LINE)
            under = next((n for n in nearby if n in kept and _is_under(kept[n], mark)), None)
            if under is not None:
                space = " " * (mark if under == at + 1 else kept[under]).text.startswith(" ")
                letter = kept[under].text.lstrip().replace("\u0131", "i") + accent
                kept[under] = kept[under]._replace(text=space + letter)
                del kept[at]
    return kept.values()


def _is_under(letter: Piece, mark: Piece) -> bool:
    is_over = letter.left < (mark.left + mark.right) / 2 < letter.right
    return (
        is_over
        and letter is not mark
        and letter.text[-1].isalpha()
        and not _changes_line(letter, mark)
    )
