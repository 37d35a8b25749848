"""The answers that a reader finds in several passages, each with its file and page."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from qa_jax.documents.passages import Passage
from qa_jax.documents.rows import TableRow
from qa_jax.inference.answers import Answer, Candidates, Pooled, sentence_parts

_SURE = 0.01  # A no-answer probability.
_ALWAYS_READ = 3  # A reader that never learned to abstain is as sure of a wrong passage.


@dataclasses.dataclass(frozen=True)
class PassageAnswer(Answer):
    """An answer with offsets within its `passage`. `document` is its rank in the search, from 0."""

    passage: str = ""
    file: str | None = None
    page: int | None = None
    heading: str = ""
    passages_read: int = 0  # 0 if the search found nothing.
    rows: tuple[TableRow, ...] = ()  # As those of a `Passage`.

    @property
    def source(self) -> str:
        return f"{self.file}, page {self.page}" if self.page else self.file or ""

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"rows": [row.to_dict() for row in self.rows]}

    def _repr_html_(self) -> str:
        before, found, after = quotation(self)
        sentence = before + (found or f" ({self.text})") + after
        start = self.start - len(before) - 2 * (not found)
        return Answer._repr_html_(
            dataclasses.replace(self, sentence=sentence, sentence_start=start)
        )


def quotation(answer: Answer) -> tuple[str, str, str]:
    """Return what the document says before an answer, the answer, and what it says after.

    That is its sentence, or else the cells of its row, which we rewrote for the reader alone.
    """
    rows = answer.rows if isinstance(answer, PassageAnswer) else ()
    if not (row := next((row for row in rows if row.start <= answer.start < row.end), None)):
        return sentence_parts(answer)
    line, at = row.as_line(answer.start, answer.end)
    if at < 0:
        return line.partition(answer.text)
    return line[:at], line[at : at + len(answer.text)], line[at + len(answer.text) :]


class PassagePool:
    """The answers that passages offer to a question, as they are read in the search's order.

    Reading stops at a sure answer that passes `threshold`. Without one, all passages are read.
    """

    def __init__(self, passages: Sequence[Passage], threshold: float | None) -> None:
        self.passages, self._threshold, self._found = passages, threshold, list[Candidates]()
        self._pooled = Pooled({})

    def next_to_read(self) -> list[str]:
        unread = [passage.context for passage in self.passages[len(self._found) :]]
        if self._threshold is None:
            return unread
        if not self._found:
            return unread[:_ALWAYS_READ]
        is_sure = self._pooled.best().no_answer_probability <= min(_SURE, self._threshold)
        return [] if is_sure else unread[:1]

    def add(self, found: Iterable[Candidates]) -> None:
        """Add the reader's candidates for the texts of `next_to_read`."""
        self._found += map(below_heading, self.passages[len(self._found) :], found)
        self._pooled = Pooled(dict(enumerate(self._found)))

    def ranked(self) -> Iterator[PassageAnswer]:
        """Yield the answers, best first. None overlaps or repeats an earlier one."""
        return map(self._placed, self._pooled.ranked())

    def listed(self, threshold: float) -> list[PassageAnswer]:
        """List every answer that passes `threshold`, each once and best first."""
        return list(map(self._placed, self._pooled.listed(threshold)))

    def best(self, threshold: float = 1.0) -> PassageAnswer:
        """Return the best answer, or abstain above `threshold`. If nothing was read, score 0."""
        if not self.passages:
            return PassageAnswer("", 0, 0, 0.0, 1.0)
        return self._placed(self._pooled.best(threshold))

    def _placed(self, answer: Answer) -> PassageAnswer:
        placed = PassageAnswer(**vars(answer), passages_read=len(self._found))
        if not isinstance(answer.document, int):
            return placed
        passage = self.passages[answer.document]
        lead = _lead(passage)
        return dataclasses.replace(
            placed,
            start=answer.start - lead,
            end=answer.end - lead,
            sentence_start=answer.sentence_start - lead,
            passage=passage.text,
            file=passage.file,
            page=passage.page_at(answer.start - lead),
            heading=passage.heading_at(answer.start - lead),
            rows=passage.rows,
        )


def below_heading(passage: Passage, found: Candidates) -> Candidates:
    """Return the candidates without the spans that start before the passage's own text."""
    starts = found.corpus.context_offsets(found.example)[:, 0]
    odds = found.odds.copy()
    odds[: np.searchsorted(starts, _lead(passage))] = -np.inf
    return dataclasses.replace(found, odds=odds)


def _lead(passage: Passage) -> int:
    return len(passage.context) - len(passage.text)
