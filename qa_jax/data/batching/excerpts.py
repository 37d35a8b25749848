"""A few sentences of each context in place of the whole, on which a step costs about half as much.

An answerable question keeps the sentences around an answer. An unanswerable one keeps those around
the sentence that shares the rarest words with it, which is the one likeliest to mislead.
"""

import functools
import re
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Int

from qa_jax.data.batching.streams import EXCERPT_STREAM
from qa_jax.data.batching.windows import Windows
from qa_jax.data.cache import cached
from qa_jax.data.text.corpus import Corpus
from qa_jax.files import read_arrays, write_arrays

# Subword tokenizers mark a token that follows a space with one of the two leading characters.
_FULL_STOP = re.compile("[\u0120\u2581]?[.!?\u3002\uff01\uff1f]+")


def excerpts(corpus: Corpus, tokens: int, seed: int) -> Windows:
    """Choose one window of at most `tokens` for each example."""

    def write(folder: Path) -> None:
        write_arrays(folder / "excerpts.npz", {}, {"ranges": _choose(corpus, tokens, seed)})

    def read(folder: Path) -> np.ndarray:
        return read_arrays(folder / "excerpts.npz")[1]["ranges"]

    start, stop = cached("excerpts", [corpus.fingerprint(), tokens, seed], write, read).T
    return Windows(np.arange(len(corpus)), start, stop, start, stop)


def _choose(corpus: Corpus, tokens: int, seed: int) -> Int[np.ndarray, "example 2"]:
    ends_sentence = np.array([bool(_FULL_STOP.fullmatch(word)) for word in corpus.words], bool)
    stems = corpus.forms[corpus.tokens, 2]
    rarity = np.log(len(stems) / np.maximum(1, np.bincount(stems)))

    def of_text(values: np.ndarray, text: int) -> np.ndarray:
        return values[corpus.bounds[text] : corpus.bounds[text + 1]]

    @functools.lru_cache(maxsize=1)  # A paragraph's questions usually come together.
    def sentences_of(context: int) -> tuple[np.ndarray, list[tuple[int, int]]]:
        edges = _sentence_edges(ends_sentence[of_text(corpus.tokens, context)])
        return edges, _longest_runs(edges, tokens)

    def likeliest_sentence(context: int, question: int) -> tuple[int, int]:
        (edges, _), asked = sentences_of(context), np.unique(of_text(stems, question))
        matches = of_text(stems, context)[:, None] == asked
        shared = np.logical_or.reduceat(matches, edges[:-1]) @ rarity[asked]
        return edges[shared.argmax()], edges[shared.argmax() + 1] - 1

    ranges = np.stack([np.zeros(len(corpus), int), corpus.lengths(corpus.contexts)], axis=1)
    draws = np.random.default_rng([seed, 0, EXCERPT_STREAM]).random(len(corpus))
    for example in np.flatnonzero(ranges[:, 1] > tokens).tolist():
        context, question = corpus.contexts[example], corpus.questions[example]
        spans = corpus.answers_of(example) or [likeliest_sentence(context, question)]
        # One draw chooses among the answers, and what is left of it among that one's excerpts.
        which, draw = divmod(draws[example] * len(spans), 1)
        first, last = spans[int(which)]
        holding = [run for run in sentences_of(context)[1] if run[0] <= first and last < run[1]]
        if not holding:  # Its sentence is too long, so any stretch that holds it must do.
            latest = min(first, ranges[example, 1] - tokens)
            earliest = min(latest, max(0, last + 1 - tokens))
            holding = [(start, start + tokens) for start in range(earliest, latest + 1)]
        ranges[example] = holding[int(draw * len(holding))]
    return ranges


def _sentence_edges(is_last: Bool[np.ndarray, "token"]) -> Int[np.ndarray, "sentence+1"]:
    return np.concatenate([[0], np.flatnonzero(is_last[:-1]) + 1, [len(is_last)]])


def _longest_runs(edges: Int[np.ndarray, "sentence+1"], tokens: int) -> list[tuple[int, int]]:
    """List the runs of whole sentences that have at most `tokens` and cannot be extended."""
    stops = edges[edges.searchsorted(edges[:-1] + tokens, "right") - 1]
    is_longest = np.diff(stops, prepend=0) > 0
    return list(zip(edges[:-1][is_longest].tolist(), stops[is_longest].tolist(), strict=True))
