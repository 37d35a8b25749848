"""Blocks to passages of whole sentences, short enough to read in one window."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from qa_jax.documents.blocks import BETWEEN_BLOCKS, Block, Heading, Paragraph, Row
from qa_jax.documents.rows import as_labelled, as_sentences
from qa_jax.documents.terms import UNSPACED
from qa_jax.inference.sentences import SENTENCE_BREAK

PASSAGE_WORDS = 200
_MOST_SHARED_WORDS = 50
_MOST_HEADING_CHARACTERS = 100
_WORD = re.compile(rf"[{UNSPACED}]{{1,2}}|[^\s{UNSPACED}]{{1,50}}")  # Longer runs count as several.


@dataclass(frozen=True)
class Passage:
    text: str
    file: str | None = None
    page: int | None = None  # Where it starts.
    heading: str = ""  # Its document's name and the headings that it is under.
    turns: tuple[tuple[int, int], ...] = ()  # The offset in `text` and number of each later page.

    @property
    def context(self) -> str:
        """What is searched and read. An answer is taken only from its end, which is `text`."""
        return f"{self.heading}{BETWEEN_BLOCKS}{self.text}" if self.heading else self.text

    def page_at(self, offset: int) -> int | None:
        return next((page for start, page in reversed(self.turns) if start <= offset), self.page)


def make_passages(blocks: Iterable[Block], title: str, file: str) -> Iterator[Passage]:
    """Prose runs on through its headings. Each row under a table's header is a passage alone."""
    trail = [Heading(title, 0)]
    prose: list[tuple[Paragraph, str]] = []  # Each with the headings that it is under.
    for block in blocks:
        if isinstance(block, Heading):
            trail = [above for above in trail if above.level < block.level]
            if block.text:
                prose.append((Paragraph(block.text, block.page), _joined(trail)))
            trail.append(block)
        elif isinstance(block, Row) and block.columns:
            yield from _cut([(Paragraph(as_sentences(block), block.page), _joined(trail))], file)
        elif isinstance(block, Row):
            prose.append((Paragraph(as_labelled(block.cells), block.page), _joined(trail)))
        else:
            prose.append((block, _joined(trail)))
    yield from _cut(prose, file)


def passage_spans(text: str) -> Iterator[tuple[int, int]]:
    """Each repeats the last sentence or two of the one before, so that no answer is cut in both."""
    at = 0
    while words := list(itertools.islice(_WORD.finditer(text, at), PASSAGE_WORDS + 1)):
        starts = [word.start() for word in words]
        if len(words) <= PASSAGE_WORDS:
            yield starts[0], words[-1].end()
            return
        gaps = SENTENCE_BREAK.finditer(text, starts[0], words[-1].end())
        openings = [bisect.bisect_left(starts, gap.end()) for gap in gaps]
        late = (word for word in openings if PASSAGE_WORDS // 2 < word <= PASSAGE_WORDS)
        stop = max(late, default=PASSAGE_WORDS)
        yield starts[0], words[stop - 1].end()
        earliest = stop - _MOST_SHARED_WORDS
        at = starts[min((word for word in openings if earliest <= word <= stop), default=earliest)]


def _cut(prose: Sequence[tuple[Paragraph, str]], file: str) -> Iterator[Passage]:
    text = "".join(paragraph.gap + paragraph.text for paragraph, _ in prose)
    ends = list(itertools.accumulate(len(p.gap) + len(p.text) for p, _ in prose))
    for start, end in passage_spans(text):
        first, last = bisect.bisect(ends, start), bisect.bisect(ends, end - 1)
        turns = tuple(
            (ends[at] - start, page)
            for at in range(first, last)
            if (page := prose[at + 1][0].page) and page != prose[at][0].page
        )
        opening, heading = prose[first]
        yield Passage(text[start:end], file, opening.page, heading, turns)


def _joined(trail: Sequence[Heading]) -> str:
    return " > ".join(above.text[:_MOST_HEADING_CHARACTERS] for above in trail if above.text)
