"""The blocks that every format is read into: headings, paragraphs and table rows."""

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

BETWEEN_BLOCKS = "\n\n"


class Heading(NamedTuple):
    text: str
    level: int  # From 1, the outermost.
    page: int | None = None  # From 1, in a format that has pages.


class Paragraph(NamedTuple):
    text: str
    page: int | None = None
    gap: str = BETWEEN_BLOCKS  # What comes before it: less, if it carries on from the last page.


class Row(NamedTuple):
    cells: tuple[str, ...]
    columns: tuple[str, ...] = ()  # A name for each cell, if the table has a header.
    page: int | None = None


# A caption is the innermost heading, and this follows its table.
END_OF_CAPTION = Heading("", 7)

Block: TypeAlias = Heading | Paragraph | Row


class Content(NamedTuple):
    blocks: Sequence[Block]
    omissions: Sequence[str] = ()  # What a person would see that was not read, each as a clause.


def with_appendix(body: Sequence[Block], appendix: Sequence[Block]) -> list[Block]:
    """Put blocks after the body, but not under its last heading."""
    is_needed = bool(appendix) and any(isinstance(block, Heading) for block in body)
    return [*body, *[Heading("", 1)] * is_needed, *appendix]
