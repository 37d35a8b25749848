"""A question's typos, found by the words of its context that they nearly are."""

import functools

import numpy as np
from jaxtyping import Bool

from qa_jax.data.text.corpus import Corpus

_SHORTEST = 3


def corrections(corpus: Corpus, is_unknown: Bool[np.ndarray, "word"]) -> dict[int, dict[int, int]]:
    """Find the word to read in place of each typo, by example and then by question position."""
    lowered, bounds = [word.lower() for word in corpus.words], corpus.bounds
    is_suspect = is_unknown & np.array([w.isalpha() and len(w) >= _SHORTEST for w in lowered], bool)
    suspects = np.flatnonzero(is_suspect[corpus.tokens])
    ranges = suspects.searchsorted([bounds[corpus.questions], bounds[corpus.questions + 1]]).T

    @functools.lru_cache(1)  # A context's questions usually come together.
    def words_of(text: int) -> dict[str, int]:
        tokens = corpus.tokens[bounds[text] : bounds[text + 1]]
        return {lowered[word]: word for word in tokens.tolist()}

    found: dict[int, dict[int, int]] = {}
    for example in np.flatnonzero(ranges[:, 0] < ranges[:, 1]).tolist():
        context = words_of(corpus.contexts[example])
        for token in suspects[slice(*ranges[example])]:
            typed = lowered[corpus.tokens[token]]
            meant = (word for text, word in context.items() if _is_one_slip(typed, text))
            if typed not in context and (word := next(meant, None)) is not None:
                found.setdefault(example, {})[token - bounds[corpus.questions[example]]] = word
    return found


def _is_one_slip(typed: str, meant: str) -> bool:
    """Tell whether a letter after the first was added, lost, changed, or swapped with the next."""
    if typed[0] != meant[:1]:
        return False
    while typed and typed[0] == meant[:1]:
        typed, meant = typed[1:], meant[1:]
    swapped = typed[:2][::-1] + typed[2:]
    return meant in (typed[1:], swapped) or meant[1:] in (typed, typed[1:])
