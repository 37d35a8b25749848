"""Small changes to a question that probably leave its passage with no answer."""

import random
import re

from qa_jax.distilling.questions import AUXILIARY, NAME, NUMBER, is_name

_PAIRS = (
    "first last, before after, most least, more less, largest smallest, highest lowest, high low, "
    "increase decrease, increased decreased, begin end, began ended, start stop, won lost, "
    "win lose, open close, north south, east west, early late, new old, good bad, major minor, "
    "maximum minimum, allowed forbidden, support oppose, accept reject, include exclude, "
    "common rare, public private, long short, large small, best worst, many few, always never"
)
_OPPOSITES = {a: b for pair in _PAIRS.split(", ") for a, b in (pair.split(), pair.split()[::-1])}
_CONTENT_WORD = r"\b[a-z]{5,}\b"


def twisted(question: str, passage: str, chance: random.Random) -> str | None:
    """None where no twist applies."""
    opening, space, rest = question.partition(" ")  # Its first word is capitalised, but no name.
    ways = [
        _swapped(rest, NAME, passage, chance),
        _swapped(rest, _CONTENT_WORD, passage, chance),
        _renumbered(rest, chance),
        _negated(rest),
        _reversed(rest, chance),
    ]
    found = [way for way in ways if way and way != rest]
    return opening + space + chance.choice(found) if found else None


def _swapped(question: str, kind: str, passage: str, chance: random.Random) -> str | None:
    """One of its names or words, for another that the passage has."""
    own = list(re.finditer(kind, question))
    others = [text for text in re.findall(kind, passage) if text not in question and is_name(text)]
    return _replaced(chance.choice(own), chance.choice(others)) if own and others else None


def _renumbered(question: str, chance: random.Random) -> str | None:
    if not (numbers := [n for n in re.finditer(NUMBER, question) if n[0].isdigit()]):
        return None
    number = chance.choice(numbers)
    return _replaced(number, str(abs(int(number[0][:18]) + chance.choice([-20, -3, -1, 1, 2, 10]))))


def _negated(question: str) -> str | None:
    if irregular := re.search(r"\b(can|won|shan)['\u2019]t\b", question):
        return _replaced(irregular, {"can": "can", "won": "will", "shan": "shall"}[irregular[1]])
    if negation := re.search(r" (not|never)\b|n['\u2019]t\b", question):
        return _replaced(negation, "")
    verb = re.search(rf"\b({AUXILIARY})\b", question)
    return _replaced(verb, f"{verb[0]} not") if verb else None


def _reversed(question: str, chance: random.Random) -> str | None:
    words = [word for word in re.finditer(r"[\w'\u2019]+", question) if word[0] in _OPPOSITES]
    return _replaced(word := chance.choice(words), _OPPOSITES[word[0]]) if words else None


def _replaced(found: re.Match[str], text: str) -> str:
    return found.string[: found.start()] + text + found.string[found.end() :]
