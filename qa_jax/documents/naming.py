"""The handling of a question that names a document, however alike the others are."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePath

from qa_jax.data.text.english import STOP_WORDS
from qa_jax.documents.passages import Passage
from qa_jax.documents.terms import terms
from qa_jax.inference.sentences import SENTENCE_BREAK

_PREPOSITION = r"\b(?:for|of|from|with|in|on|under|to)\s+"
_MOST_WORDS = 64


def about_those_named(question: str, found: Sequence[Passage]) -> list[Passage]:
    """Keep only the passages with the question's proper name, if a file's name has it too."""
    names = _terms_of(_names(question, found))
    # The file's name is in the heading too, except in an index of format 1.
    return [one for one in found if not names or names & _terms_of([one.context, _stem(one)])]


def as_read(question: str, found: Sequence[Passage]) -> str:
    """Return the question without a name that only says which document is meant.

    A contract gives its supplier's name once, and a reader finds no "fee for Alder" in the rest.
    """
    names = _names(question, found)
    if not names or len({passage.file for passage in found}) > 1:
        return question
    name = "(?:{0})(?:\\s+(?:{0}))*\\b".format("|".join(names))
    shorter = re.sub(rf"\b{name}['\u2019]s\b", "the", question)
    shorter = re.sub(rf"(?i)\s*{_PREPOSITION}(?:the\s+)?{name}(?=\W*$)", "", shorter)
    shorter = re.sub(rf"(?i)\b(the\s+){name}\s+(?=\w)", r"\1", shorter)
    named, asked = _terms_of(names), _terms_of([shorter])
    sentences = (_terms_of([s]) for passage in found for s in SENTENCE_BREAK.split(passage.text))
    is_needed = any(named & said and 2 * len(asked & said) >= len(asked) for said in sentences)
    return question if is_needed else shorter


def _names(question: str, found: Sequence[Passage]) -> list[str]:
    """Return the question's words that are in a file's name and have a capital in mid-sentence."""
    in_files = _terms_of(map(_stem, found))
    text = "\n".join(passage.text for passage in found)

    def is_a_name(word: str) -> bool:
        capitalised = rf"[a-z] {word[0].upper()}{word[1:]}\b"
        if not word.islower():
            return bool(re.search(capitalised, f"{question}\n{text}"))
        return bool(re.search(capitalised, text)) and not re.search(rf"\b{word}\b", text)

    words = list(dict.fromkeys(re.findall(r"[^\W\d_]{2,}", question)))[:_MOST_WORDS]
    return [word for word in words if _terms_of([word]) & in_files and is_a_name(word)]


def _stem(passage: Passage) -> str:
    return PurePath(passage.file or "").stem


def _terms_of(texts: Iterable[str]) -> set[str]:
    return {term for text in texts for term in terms(text)} - STOP_WORDS
