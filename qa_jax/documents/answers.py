"""A reader's spans in several passages to answers that name their file and page."""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from qa_jax.documents.passages import Passage
from qa_jax.inference.answers import Answer, Candidates, Pooled


@dataclasses.dataclass(frozen=True)
class PassageAnswer(Answer):
    """`start` and `end` count within `passage`. `document` is its rank in the search, from 0."""

    passage: str = ""
    file: str | None = None
    page: int | None = None
    heading: str = ""
    passages_read: int = 0  # None at all, if the search found nothing.

    @property
    def source(self) -> str:
        return f"{self.file}, page {self.page}" if self.page else self.file or ""


class PassagePool:
    """The answers that passages offer to a question. `found` is from reading each `context`."""

    def __init__(self, passages: Sequence[Passage], found: Iterable[Candidates]) -> None:
        self.passages = passages
        self._pooled = Pooled(dict(enumerate(map(_below_heading, passages, found))))

    def ranked(self) -> Iterator[PassageAnswer]:
        """Best first. None overlaps or repeats an earlier one."""
        return map(self._placed, self._pooled.ranked())

    def best(self, threshold: float = 1.0) -> PassageAnswer:
        """Abstains above `threshold`. Where nothing was read, nothing is known: the score is 0."""
        if not self.passages:
            return PassageAnswer("", 0, 0, 0.0, 1.0)
        return self._placed(self._pooled.best(threshold))

    def _placed(self, answer: Answer) -> PassageAnswer:
        placed = PassageAnswer(**vars(answer), passages_read=len(self.passages))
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
            heading=passage.heading,
        )


def _below_heading(passage: Passage, found: Candidates) -> Candidates:
    """Without the spans that start before the passage's own text."""
    starts = found.corpus.context_offsets(found.example)[:, 0]
    odds = found.odds.copy()
    odds[: np.searchsorted(starts, _lead(passage))] = -np.inf
    return dataclasses.replace(found, odds=odds)


def _lead(passage: Passage) -> int:
    return len(passage.context) - len(passage.text)
