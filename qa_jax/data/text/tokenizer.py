"""The word tokenizer, which gives character offsets. The text itself is never altered."""

import functools
import gc
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Protocol, TypeAlias

# spaCy takes time quadratic in the length of a run without white space, so long ones are cut.
_LONG_RUN = re.compile(r"\S{100}(?=\S)")
# spaCy keeps every word that it meets, so a server would grow without end.
_MOST_REMEMBERED_WORDS = 20_000
_SURROGATE = re.compile("[\ud800-\udfff]")
# Answers often end where spaCy's own rules do not split: "1914-18", "rule.[3]", "km/h".
_INFIXES = [r"[\[\](){}\"\u201c\u201d\u2012-\u2015/;]", r"(?<=\w)-(?=\w)", r"\.(?=\[)"]
# Optional modules that NLTK is to do without. Only a program that owns its process adds to them.
HIDDEN_FROM_NLTK: set[str] = set()


Token: TypeAlias = tuple[str, int, int]  # A word, and the slice of the text that it stands for.


class Tokenizer(Protocol):
    @property
    def identity(self) -> str: ...

    def split(self, text: str) -> Iterable[Token]: ...

    def stem(self, word: str) -> str: ...


class Words:
    """spaCy's English words, for every reader without a pretrained encoder."""

    identity = "words"

    def split(self, text: str) -> Iterable[Token]:
        return ((word, start, start + len(word)) for word, start in tokenize(text))

    def stem(self, word: str) -> str:
        return _stemmer()(word)


WORDS = Words()


def without_surrogates(text: str) -> str:
    """Replace lone surrogates, which no tokenizer can encode, with stand-ins of the same length."""
    return _SURROGATE.sub("\ufffd", text)


def tokenize(text: str) -> list[tuple[str, int]]:
    """List each word and its first character. White space is not a word."""
    if len(_spacy_tokenizer().vocab) > _MOST_REMEMBERED_WORDS:
        _spacy_tokenizer.cache_clear()
        gc.collect()
    return [
        (word, offset + token.idx)
        for offset, piece in _pieces(without_surrogates(text))
        for token in _spacy_tokenizer()(piece)
        if not (word := token.text).isspace()
    ]


def _pieces(text: str) -> Iterator[tuple[int, str]]:
    start = 0
    for run in _LONG_RUN.finditer(text):
        yield start, text[start : run.end()]
        start = run.end()
    yield start, text[start:]


@functools.cache
def _spacy_tokenizer() -> Any:
    import spacy

    english: Any = spacy.blank("en")
    infixes = spacy.util.compile_infix_regex([*english.Defaults.infixes, *_INFIXES])
    english.tokenizer.infix_finditer = infixes.finditer
    return english.tokenizer


@functools.cache
def _stemmer() -> Callable[[str], str]:
    hidden: dict[str, Any] = dict.fromkeys(HIDDEN_FROM_NLTK - sys.modules.keys())
    sys.modules.update(hidden)
    try:
        from nltk.stem.snowball import EnglishStemmer
    finally:
        for name in hidden:
            del sys.modules[name]
    return functools.lru_cache(maxsize=_MOST_REMEMBERED_WORDS)(EnglishStemmer().stem)
