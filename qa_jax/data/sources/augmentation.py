"""Questions as people type them: in lower case, with no question mark, as keywords, with a typo."""

import random
import re
from collections.abc import Sequence

from qa_jax.data.sources.examples import Example

_SMALL_WORDS = re.compile(
    r"\b(a|an|the|is|are|was|were|do|does|did|has|have|had|of|to|in|on|at|for|that|what|which)\b",
    re.IGNORECASE,
)
_KEYBOARD = ("qwertyuiop", "asdfghjkl", "zxcvbnm")


def augment_some(examples: Sequence[Example], share: float) -> list[Example]:
    chance = random.Random(0)
    return [
        example._replace(question=augment(example.question, chance))
        if chance.random() < share
        else example
        for example in examples
    ]


def augment(question: str, chance: random.Random) -> str:
    if (draw := chance.random()) < 0.55:
        question = with_typo(question, chance)
    elif draw < 0.75:
        question = " ".join(_SMALL_WORDS.sub(" ", question).split()).strip("? ") or question
    if draw >= 0.75 or chance.random() < 0.3:
        question = question.lower()
    return question.rstrip("? ") or question if chance.random() < 0.5 else question


def with_typo(question: str, chance: random.Random) -> str:
    """Leave out one letter, double it, swap it with the next, or type the key beside it."""
    if not (words := list(re.finditer(r"[^\W\d_]{4,}", question))):
        return question
    word = chance.choice(words)
    at = chance.randrange(word.start() + 1, word.end() - 1)
    this, following = question[at], question[at + 1]
    row = next((row for row in _KEYBOARD if this in row), this * 2)
    beside = row[row.index(this) - 1] if row.index(this) else row[1]
    typed = chance.choice([following, this * 2 + following, following + this, beside + following])
    return question[:at] + typed + question[at + 2 :]
