"""The cutting of blocks into passages of whole sentences, short enough for one window."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from qa_jax.documents.blocks import BETWEEN_BLOCKS, Block, Heading, Paragraph, Row
from qa_jax.documents.rows import Cell, TableRow, as_labelled, as_sentences
from qa_jax.documents.terms import UNSPACED
from qa_jax.inference.sentences import SENTENCE_BREAK

PASSAGE_WORDS = 200
_MOST_HEADING_CHARACTERS = 100
_LONGEST_WHOLE_ROW = 2000  # In characters. A passage keeps only its own part of a longer one.
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]{{1,50}}")  # Longer runs count as several.


@dataclass(frozen=True)
class Passage:
    text: str
    file: str | None = None
    page: int | None = None  # Where it starts.
    heading: str = ""  # Its document's name and the headings that it starts under.
    turns: tuple[tuple[int, int], ...] = ()  # The offset in `text` and number of each later page.
    sections: tuple[tuple[int, str], ...] = ()  # The offset and headings of each later section.
    rows: tuple[TableRow, ...] = ()  # The parts of `text` that a table's rows were rewritten as.

    @property
    def context(self) -> str:
        """The text that is searched and read. An answer is taken only from its end, `text`."""
        return f"{self.heading}{BETWEEN_BLOCKS}{self.text}" if self.heading else self.text

    def page_at(self, offset: int) -> int | None:
        return next((page for at, page in reversed(self.turns) if at <= offset), self.page)

    def heading_at(self, offset: int) -> str:
        return next((own for at, own in reversed(self.sections) if at <= offset), self.heading)


class _Part(NamedTuple):
    paragraph: Paragraph
    heading: str  # All that it is under.
    cells: Sequence[Cell] = ()  # If it stands for a table's row.


def make_passages(
    blocks: Iterable[Block], title: str, file: str, size: int = PASSAGE_WORDS
) -> Iterator[Passage]:
    """Cut blocks into passages. Prose runs through headings, and a row with a header is alone."""
    trail = [Heading(title, 0)]
    prose: list[_Part] = []
    for block in blocks:
        if isinstance(block, Heading):
            trail = [above for above in trail if above.level < block.level]
            if block.text:
                prose.append(_Part(Paragraph(block.text, block.page), _joined(trail)))
            trail.append(block)
        elif isinstance(block, Row):
            text, cells = as_sentences(block) if block.columns else as_labelled(block.cells)
            part = _Part(Paragraph(text, block.page), _joined(trail), cells)
            if block.columns:
                yield from _cut([part], file, size)
            else:
                prose.append(part)
        else:
            prose.append(_Part(block, _joined(trail)))
    yield from _cut(prose, file, size)


def passage_spans(text: str, size: int = PASSAGE_WORDS) -> Iterator[tuple[int, int]]:
    """Yield spans of `size` words, which overlap by a sentence or two so that no answer is cut."""
    at = 0
    while words := list(itertools.islice(_WORD.finditer(text, at), size + 1)):
        starts = [word.start() for word in words]
        if len(words) <= size:
            yield starts[0], words[-1].end()
            return
        gaps = SENTENCE_BREAK.finditer(text, starts[0], words[-1].end())
        openings = [bisect.bisect_left(starts, gap.end()) for gap in gaps]
        late = (word for word in openings if size // 2 < word <= size)
        stop = max(late, default=size)
        yield starts[0], words[stop - 1].end()
        earliest = stop - size // 4
        at = starts[min((word for word in openings if earliest <= word <= stop), default=earliest)]


def _cut(parts: Sequence[_Part], file: str, size: int) -> Iterator[Passage]:
    paragraphs = [part.paragraph for part in parts]
    text = "".join(paragraph.gap + paragraph.text for paragraph in paragraphs)
    ends = list(itertools.accumulate(len(p.gap) + len(p.text) for p in paragraphs))
    for start, end in passage_spans(text, size):
        first, last = bisect.bisect(ends, start), bisect.bisect(ends, end - 1)
        turns = tuple(
            (ends[at] - start, page)
            for at in range(first, last)
            if (page := paragraphs[at + 1].page) and page != paragraphs[at].page
        )
        sections = tuple(
            (ends[at] - start, heading)
            for at in range(first, last)
            if (heading := parts[at + 1].heading) != parts[at].heading
        )
        rows = tuple(
            _row(parts[at], ends[at] - len(paragraphs[at].text) - start, end - start)
            for at in range(first, last + 1)
            if parts[at].cells
        )
        page, heading = paragraphs[first].page, parts[first].heading
        yield Passage(text[start:end], file, page, heading, turns, sections, rows)


def _row(part: _Part, at: int, length: int) -> TableRow:
    """Return the row whose sentences start `at` an offset in a passage of that `length`."""
    cells = [cell._replace(start=at + cell.start) for cell in part.cells]
    if len(part.paragraph.text) > _LONGEST_WHOLE_ROW:
        cells = [
            Cell(column, text[max(0, -start) : length - start], max(0, start))
            for column, text, start in cells
            if -len(text) < start < length
        ]
    return TableRow(max(0, at), min(length, at + len(part.paragraph.text)), tuple(cells))


def _joined(trail: Sequence[Heading]) -> str:
    return " > ".join(above.text[:_MOST_HEADING_CHARACTERS] for above in trail if above.text)
