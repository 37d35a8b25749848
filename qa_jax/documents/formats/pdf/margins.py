"""Running headers, footers and page numbers, which would otherwise land inside a sentence."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from typing import TypeAlias

from qa_jax.documents.blocks import Paragraph
from qa_jax.documents.formats.marks import PAGE_NUMBER
from qa_jax.documents.formats.pdf.pages import Page
from qa_jax.documents.formats.pdf.pieces import Line, Piece, as_one, lines_of, usual_size

_MARGIN = 0.15  # Of the page's height.
_APART = 1.8  # In sizes of the type.
_MOST_LINES = 3
_MOST_UNNUMBERED_PAGES = 30
_BARE_NUMBER = re.compile(r"[-\u2013\u2014 ]*(\d{1,4}( ?/ ?\d+)?|[ivx]{1,5})[-\u2013\u2014 ]*")

# A line's text, or all of it but a number; its height; and how far that number is from the page's.
Form: TypeAlias = tuple[str, int, int | None]
Edge: TypeAlias = list[tuple[Line, bool]]  # From the outside in, and whether a space follows each.


def without_margins(pages: Sequence[Page]) -> tuple[list[list[Piece]], list[Paragraph]]:
    """Return each page's own pieces and, once, whatever else the margins say."""
    size = usual_size(piece for page in pages for piece in page.pieces)
    edges = [_edges(page) for page in pages]
    outer = (line for both in edges for edge in both for line, _ in edge)
    counts = Counter(form for line in outer for form in _forms(line, size))
    repeated = {form for form, count in counts.items() if count > 1}
    bodies, said = [], dict[str, int | None]()
    for page, (top, bottom) in zip(pages, edges, strict=True):
        dropped = set[Piece]()
        for edge in (top, bottom):
            for line, text in _margin(edge, size, repeated):
                if edge is top and page.number == 1 and text == as_one(line).text:
                    said[text] = None  # It may be the title, so it stays where it is.
                else:
                    said.setdefault(text, page.number)
                    dropped.update(line)
        for aside in page.asides:
            said.setdefault(aside, page.number)
        bodies.append([piece for piece in page.pieces if piece not in dropped])
    return bodies, [Paragraph(text, page) for text, page in said.items() if text and page]


def _edges(page: Page) -> tuple[Edge, Edge]:
    lines = lines_of(page.pieces)

    def near(edge: float, inwards: list[Line]) -> Edge:
        depths = [*(abs(line[0].baseline - edge) for line in inwards), math.inf]
        return [
            (line, depths[at + 1] - depths[at] > _APART * line[0].size)
            for at, line in enumerate(inwards[:_MOST_LINES])
            if depths[at] < _MARGIN * (page.top - page.bottom)
        ]

    return near(page.top, lines), near(page.bottom, lines[::-1])


def _margin(edge: Edge, body_size: float, repeated: Set[Form]) -> Iterator[tuple[Line, str]]:
    """Yield the outer lines that are not the page's own, if a space parts them from the rest."""
    waiting = []
    for line, is_apart in edge:
        if (text := _as_a_margin(line, body_size, repeated)) is None:
            return
        waiting.append((line, text))
        if is_apart:
            yield from waiting
            waiting = []


def _as_a_margin(line: Line, body_size: float, repeated: Set[Form]) -> str | None:
    """Return what a margin's line says besides the page's number, or None for a body's line."""
    text = as_one(line).text
    if _BARE_NUMBER.fullmatch(text):
        return ""
    form = next((form for form in _forms(line, body_size) if form in repeated), None)
    if form is None and not any(PAGE_NUMBER.fullmatch(piece.text) for piece in line):
        return None
    rest = form[0] if form and not PAGE_NUMBER.search(text) else PAGE_NUMBER.sub("", text)
    return " ".join(rest.split()).strip(" |-\u2013\u2014\u00b7")


def _forms(line: Line, body_size: float) -> Iterator[Form]:
    whole = as_one(line)
    height = round(whole.baseline / 4)
    yield whole.text, height, None
    if whole.size <= body_size:  # Or it is a heading, such as "Clause 2".
        for number in re.finditer(r"(?<![\w.,-])\d{1,4}(?![\w.,-])", whole.text):
            if abs(offset := int(number[0]) - whole.page) <= _MOST_UNNUMBERED_PAGES:
                yield whole.text[: number.start()] + whole.text[number.end() :], height, offset
