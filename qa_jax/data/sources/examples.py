"""Questions as plain text, before any tokenising."""

from typing import NamedTuple

MAX_CONTEXT_CHARACTERS = 10_000_000
MAX_QUESTION_CHARACTERS = 100_000
NO_OFFSET = -1


class Gold(NamedTuple):
    """A labelled answer, and where its file says that it starts."""

    text: str
    start: int = NO_OFFSET


class Example(NamedTuple):
    id: str
    question: str
    context: str
    answers: tuple[Gold, ...] = ()  # Empty for an unanswerable question, or an unlabelled one.
    is_labelled: bool = True  # False where a teacher is to supply the answer.

    @property
    def gold_text(self) -> str:
        """The distinct answers, joined for one cell of a table."""
        return " | ".join(dict.fromkeys(gold.text for gold in self.answers))
