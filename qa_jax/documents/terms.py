"""The terms that the search matches. Questions and passages go through the same rules."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Iterator

from qa_jax.data.text.english import STOP_WORDS

# The scripts that put no space between words: Thai and its neighbours, Japanese and Chinese.
UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3005\u3040-\u30ff\u3400-\u9fff\U00020000-\U0003ffff"
)
SYMBOLS = "+#_"  # What a term may hold besides letters and digits.

_AS_A_NOUN = "_"
_DETERMINERS = frozenset(["a", "an", "the", "my", "your", "his", "our", "their"])
_ACCENT = re.compile("[\u0300-\u036f\ufe00-\ufe0f]")
_HANGUL = re.compile("([\uac00-\ud7a3]+)")
_TOKEN = re.compile(rf"([{UNSPACED}]+)|([^ .+#{UNSPACED}]+)(\+\+|[+#](?![^ .]))?|\.")


def terms(text: str) -> Iterator[str]:
    """Yield terms without case or accents. "C++" gives `c` and `c++`, and "IT" `it` and `it_`."""
    before = ""  # The word before this one, unless punctuation parts them.
    plain = unicodedata.normalize("NFC", "".join(map(_folded, text)))
    for unspaced, word, symbol in _TOKEN.findall(plain):
        if unspaced:  # Its words are unknown, so each letter and each pair stands for one.
            yield from unspaced
            yield from map("".join, itertools.pairwise(unspaced))
        elif word:
            yield (term := word.casefold())
            if symbol:
                yield term + symbol
            elif term in STOP_WORDS and _is_a_noun(word, before):
                yield term + _AS_A_NOUN
            if not term.isascii():
                yield from (part for part in _korean_parts(term) if part != term)
        before = word


def question_terms(question: str) -> list[str]:
    """Return each term once, without stop words unless there is nothing else.

    They are in most passages, so they would make every search read most of the index.
    """
    is_shouted = question.isupper() and " " in question
    found = dict.fromkeys(terms(question.lower() if is_shouted else question))
    return [t for t in found if t not in STOP_WORDS or t + _AS_A_NOUN in found] or list(found)


def _korean_parts(word: str) -> Iterator[str]:
    """Yield a word's first syllable and each pair, since Korean joins particles to a word."""
    for number, run in enumerate(_HANGUL.split(word)):
        if number % 2:
            yield run[0]
            yield from map("".join, itertools.pairwise(run))
        elif run:  # Such as the "PDF" or the number that a particle follows.
            yield run


def _is_a_noun(word: str, before: str) -> bool:
    """Return whether a stop word is a noun, as in "the IT desk", "Annex A" and "a will"."""
    if word.isupper():
        return len(word) > 1 or bool(before)
    return before.casefold() in _DETERMINERS or (word.istitle() and before.islower())


@functools.lru_cache(maxsize=2**14)
def _folded(character: str) -> str:
    """Fold a letter to its plain form, white space to a space, and punctuation to a full stop."""
    category = unicodedata.category(character)
    if character.isspace() or character == "\u200b":
        return " "
    if category == "Cf":  # Soft hyphens and joiners, which cannot be seen.
        return ""
    if unicodedata.decomposition(character).startswith("<super>"):  # Such as a footnote's mark.
        return "."
    if category[0] in "LM" or category in ("Nd", "Nl") or "\u2080" <= character <= "\u2089":
        return _ACCENT.sub("", unicodedata.normalize("NFKD", character)).replace("\u0131", "i")
    return character if character in "+#" else "."
