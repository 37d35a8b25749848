"""Small changes to a question that probably leave its passage with no answer."""

import random
import re

from qa_jax.data.text.contrasts import CONTRASTS
from qa_jax.data.text.english import AUXILIARY, NAME, NUMBER, STOP_WORDS, is_name

_CONTENT_WORD = r"\b[a-z]{4,}\b"
_SUBJECT = rf" (?:(?:the|an?) )?(?:{NAME}|[\w-]+)(?= [a-z])"


def perturbed(question: str, others: str, chance: random.Random) -> str | None:
    """Perturb a question, with names and words from `others`. Return None if no rule applies."""
    opening, space, rest = question.partition(" ")  # Its first word is capitalised, but no name.
    ways = {
        _swapped(rest, NAME, others, chance): 3,
        _swapped(rest, _CONTENT_WORD, others, chance): 2,
        _renumbered(rest, chance): 3,
        _negated(rest, chance): 1,  # It nearly always applies, and is soon learned.
        _contrasted(rest, chance): 4,
    }
    found = {way: weight for way, weight in ways.items() if way and way != rest}
    return opening + space + chance.choices([*found], [*found.values()])[0] if found else None


def _swapped(question: str, kind: str, text: str, chance: random.Random) -> str | None:
    """Swap one of a question's names or words for another that the text has."""
    own = [word for word in re.finditer(kind, question) if word[0] not in STOP_WORDS]
    others = [
        word
        for word in re.findall(kind, text)
        if word not in question and word not in STOP_WORDS and is_name(word)
    ]
    if not own or not others:
        return None
    word = chance.choice(own)
    # One that ends alike usually fits the grammar, so the student cannot tell by that.
    alike = [other for other in others if _ending(other) == _ending(word[0])]
    return _replaced(word, chance.choice(alike or others))


def _ending(word: str) -> str:
    return next(filter(word.endswith, ("ed", "ing", "ly", "al", "ion", "s", "")))


def _renumbered(question: str, chance: random.Random) -> str | None:
    if not (numbers := [n for n in re.finditer(NUMBER, question) if n[0].isdigit()]):
        return None
    number = chance.choice(numbers)
    return _replaced(number, str(abs(int(number[0][:18]) + chance.choice([-20, -3, -1, 1, 2, 10]))))


def _negated(question: str, chance: random.Random) -> str | None:
    if irregular := re.search(r"\b(can|won|shan)['\u2019]t\b", question):
        return _replaced(irregular, {"can": "can", "won": "will", "shan": "shall"}[irregular[1]])
    if negation := re.search(r" (not|never)\b|n['\u2019]t\b", question):
        return _replaced(negation, "")
    if verb := re.search(rf"\b({AUXILIARY})\b({_SUBJECT})?", question):
        helper, subject = verb.groups("")
        follows_subject = helper in ("do", "does", "did") or chance.random() < 0.3
        negated = f"{helper}{subject} not" if follows_subject else f"{helper} not{subject}"
        return _replaced(verb, negated)
    past = re.search(r"\b[a-z]{3,}ed\b", question)
    return _replaced(past, f"never {past[0]}") if past else None


def _contrasted(question: str, chance: random.Random) -> str | None:
    words = [word for word in re.finditer(r"[\w'\u2019]+", question) if word[0] in CONTRASTS]
    if not words:
        return None
    word = chance.choice(words)
    return _replaced(word, chance.choice(CONTRASTS[word[0]]))


def _replaced(found: re.Match[str], text: str) -> str:
    return found.string[: found.start()] + text + found.string[found.end() :]
