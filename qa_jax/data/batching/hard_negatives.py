"""Unanswerable questions, made by asking a question of the paragraph next to its own."""

import dataclasses

import numpy as np

from qa_jax.data.batching.streams import HARD_NEGATIVE_STREAM
from qa_jax.data.text.corpus import UNANSWERABLE, Corpus


def with_hard_negatives(corpus: Corpus, share: float, seed: int) -> Corpus:
    """Add hard negatives, except on a neighbour that has the question or holds an answer."""
    paragraphs = np.unique(corpus.contexts)  # Texts are numbered in the order of the files.
    if not share or len(paragraphs) < 2:
        return corpus
    rng = np.random.default_rng([seed, 0, HARD_NEGATIVE_STREAM])
    chosen = np.flatnonzero((corpus.spans[:, 0] >= 0) & (rng.random(len(corpus)) < share))
    own = paragraphs.searchsorted(corpus.contexts[chosen])
    neighbours = paragraphs[np.where(own + 1 < len(paragraphs), own + 1, own - 1)]

    stems = corpus.forms[corpus.tokens, 2]
    asked = set(zip(corpus.contexts.tolist(), corpus.questions.tolist(), strict=True))
    kept = np.zeros(len(chosen), bool)
    for at, (example, neighbour) in enumerate(zip(chosen, neighbours, strict=True)):
        own_text = stems[corpus.bounds[corpus.contexts[example]] :]
        answers = (own_text[first : last + 1] for first, last in corpus.answers_of(int(example)))
        text = stems[corpus.bounds[neighbour] : corpus.bounds[neighbour + 1]]
        is_new = (neighbour, corpus.questions[example]) not in asked
        kept[at] = is_new and not any(_holds(text, answer) for answer in answers)
    return dataclasses.replace(
        corpus,
        source_starts=(0,),  # Every source now has unanswerable questions.
        contexts=np.concatenate([corpus.contexts, neighbours[kept]]),
        questions=np.concatenate([corpus.questions, corpus.questions[chosen[kept]]]),
        spans=np.concatenate([corpus.spans, np.full((kept.sum(), 2), UNANSWERABLE, np.int32)]),
    )


def _holds(text: np.ndarray, phrase: np.ndarray) -> bool:
    starts = np.flatnonzero(text == phrase[0])
    return any(np.array_equal(text[start : start + len(phrase)], phrase) for start in starts)
