"""Questions as plain text, before any tokenising."""

from typing import NamedTuple


class Gold(NamedTuple):
    """A labelled answer, and where its file says that it starts."""

    text: str
    start: int


class Example(NamedTuple):
    id: str
    question: str
    context: str
    answers: tuple[Gold, ...] = ()  # Empty for an unanswerable or unlabelled question.


def locate(gold: Gold, context: str) -> tuple[int, int] | None:
    """The characters of the answer's occurrence nearest to its stated start, if it has one."""
    text = gold.text.strip()
    if not text:
        return None
    stated = max(0, stated_start(gold))
    found = [context.find(text, stated), context.rfind(text, 0, stated + len(text))]
    start = min((at for at in found if at >= 0), key=lambda at: abs(at - stated), default=None)
    return None if start is None else (start, start + len(text))


def stated_start(gold: Gold) -> int:
    """Where the answer should start once its leading white space is left off."""
    return gold.start + len(gold.text) - len(gold.text.lstrip())
