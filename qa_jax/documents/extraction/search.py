"""The search within one document, by a question's words or by what `fit` has learned."""

import functools
import itertools
import math
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from qa_jax.data.text.english import STOP_WORDS
from qa_jax.documents.blocks import Block
from qa_jax.documents.extraction.fields import YES_NO, Field
from qa_jax.documents.extraction.values import FINDERS, mentions
from qa_jax.documents.passages import Passage, make_passages
from qa_jax.documents.terms import terms
from qa_jax.inference.sentences import SENTENCE_BREAK

PASSAGES = 10
BREAK = re.compile(r"\s{3,}|\n\n")  # A blank line or a wide gap.
_PASSAGE_WORDS = 150
_STEM_LETTERS = 5
_FEWEST_CHARACTERS = 40  # Less is a heading or a number, and joins what follows.
# All these are in log-odds.
_SPREAD = 4.6  # Below a fitted search's best sentence. An unlikelier one is not read.
_OPENING = 1.5  # For each e-fold of the other passages, so a short document's has little.
# A reader says yes to most clauses, so one loses if it has a low share of the question's words.
_FOR_ALL_WORDS, _EVEN_SHARE = 30.0, 0.6


class Shown(NamedTuple):
    """A passage for the reader, with what the search adds to the log-odds of a span in it."""

    passage: Passage
    boosts: Sequence[tuple[int, float]]  # From each of these offsets on.


class Sentence(NamedTuple):
    passage: int
    start: int  # In the passage's text.
    end: int
    features: frozenset[str]


class Outline:
    """A document's short passages, and the sentences of each."""

    def __init__(self, blocks: Iterable[Block]) -> None:
        # Without the file's name, which readers take for the answer.
        self.passages = sorted(make_passages(blocks, "", "", _PASSAGE_WORDS), key=_is_a_row)
        self.sentences = [
            Sentence(number, start, end, _features(passage, start, end, number))
            for number, passage in enumerate(self.passages)
            for start, end in sentence_spans(passage.text)
        ]
        self.may_hold = functools.cache(self._may_hold)
        self._owners = np.array([sentence.passage for sentence in self.sentences])

    def matching(self, field: Field, most: int) -> list[Shown]:
        """Choose the passages that have the question's rarer words, and the document's opening."""
        asked = sorted(telling_stems(field.question))
        has = np.array([[word in one.features for word in asked] for one in self.sentences])
        firsts = self._owners.searchsorted(range(len(self.passages)))
        held = np.logical_or.reduceat(has, firsts)
        rarity = np.log((len(held) + 1) / (held.sum(0) + 0.5))
        own, around = has @ rarity, (held @ rarity)[self._owners]
        odds = np.where(self.may_hold(field.type), own + around, -np.inf)
        best = self.best_passages(odds, most)
        chosen = list(dict.fromkeys([*best[:1], 0, *best]))[:most]
        if field.type == YES_NO:
            rarity = np.log((len(has) + 1) / (has.sum(0) + 0.5))
            share = has @ rarity / rarity.sum() if asked else np.ones(len(has))
            return self._shown(chosen, _FOR_ALL_WORDS * (share - max(_EVEN_SHARE, share.max())))
        boosts = around + _OPENING * np.log(max(len(held) - 1, 1)) * (self._owners == 0)
        return self._shown(chosen, boosts - boosts[firsts[chosen]].max())

    def learned(self, weights: Mapping[str, float], type: str, most: int) -> list[Shown]:
        odds = self.log_odds(weights, type)
        likely = np.where(odds > odds.max() - _SPREAD, odds, -np.inf)
        return self._shown(self.best_passages(likely, most), odds)

    def log_odds(self, weights: Mapping[str, float], type: str) -> Float[np.ndarray, "sentence"]:
        """Return each sentence's log-odds of holding the value, against there being none."""
        odds = [math.fsum(weights.get(f, 0) for f in one.features) for one in self.sentences]
        return np.where(self.may_hold(type), odds, -np.inf)

    def best_passages(self, odds: Float[np.ndarray, "sentence"], most: int) -> list[int]:
        """Choose the passages of the best sentences, in that order. Passages share sentences."""
        chosen: list[int] = []
        for at in np.argsort(-odds, kind="stable"):
            if len(chosen) == most or odds[at] == -np.inf:
                break
            text = self.text_of(self.sentences[at])
            if not any(text in self.passages[number].text for number in chosen):
                chosen.append(self.sentences[at].passage)
        return chosen

    def text_of(self, sentence: Sentence) -> str:
        return self.passages[sentence.passage].text[sentence.start : sentence.end]

    def _shown(self, chosen: Iterable[int], boosts: Float[np.ndarray, "sentence"]) -> list[Shown]:
        placed = [
            (s.start, boost) for s, boost in zip(self.sentences, boosts.tolist(), strict=True)
        ]
        return [
            Shown(self.passages[n], list(itertools.compress(placed, self._owners == n)))
            for n in chosen
        ]

    def _may_hold(self, type: str) -> list[bool]:
        """Tell of each sentence whether a value of the type starts in it."""
        found = [mentions(type, one.text) if type in FINDERS else None for one in self.passages]
        return [
            (own := found[s.passage]) is None or any(s.start <= m.start < s.end for m in own)
            for s in self.sentences
        ]


def sentence_spans(text: str) -> Iterator[tuple[int, int]]:
    start = 0
    for gap in SENTENCE_BREAK.finditer(text):
        if gap.start() - start >= _FEWEST_CHARACTERS and gap.end() < len(text):
            yield start, gap.start()
            start = gap.end()
    yield start, len(text)


def with_visible_breaks(text: str) -> str:
    """Put a bar in each break, which a reader's tokens would hide. No offset changes."""
    return BREAK.sub(lambda gap: "|".center(len(gap[0])), text)


def telling_stems(question: str) -> set[str]:
    return {term[:_STEM_LETTERS] for term in _terms(question) if term not in STOP_WORDS}


def _terms(text: str) -> Iterator[str]:
    return (term for term in terms(re.sub(r"\d", "0", text)) if term[-1] != "_")


def _features(passage: Passage, start: int, end: int, number: int) -> frozenset[str]:
    """Return a sentence's stems, their pairs, its heading's, and how near it is to the opening.

    Stored searches hold weights under these names.
    """
    own = [term[:_STEM_LETTERS] for term in _terms(passage.text[start:end])]
    above = telling_stems(passage.heading_at(start).rpartition(" > ")[2])
    near = (f"<{limit}" for limit in (1, 2, 4, 8, 16) if number < limit)
    return frozenset(["", *own, *map(" ".join, itertools.pairwise(own)), *above, *near])


def _is_a_row(passage: Passage) -> bool:
    """Tell whether it is a table's row alone. Those are cut before the prose that they stand in."""
    return any(row.end - row.start >= len(passage.text) for row in passage.rows)
