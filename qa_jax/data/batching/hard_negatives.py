"""Unanswerable questions, made from answerable ones: asked of another paragraph, or perturbed."""

import dataclasses
import itertools
import random

import numpy as np
from jaxtyping import Int

from qa_jax.data.batching.streams import HARD_NEGATIVE_STREAM, PERTURBATION_STREAM
from qa_jax.data.text.corpus import UNANSWERABLE, Corpus
from qa_jax.data.text.perturbations import perturbed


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
    return _with_unanswerable(corpus, neighbours[kept], corpus.questions[chosen[kept]])


def with_perturbed_questions(corpus: Corpus, share: float, seed: int) -> Corpus:
    """Add a copy of some answerable questions, with one word negated, opposed or swapped.

    A reader soon knows its own unanswerable questions by heart, but these are new in each stage.
    """
    if not share:
        return corpus
    rng = np.random.default_rng([seed, 0, PERTURBATION_STREAM])
    chosen = np.flatnonzero((corpus.spans[:, 0] >= 0) & (rng.random(len(corpus)) < share))
    chance, texts = random.Random(int(rng.integers(2**63))), [*map(" ".join, corpus.texts())]
    words, firsts = np.unique(corpus.tokens, return_index=True)
    first_of = dict(zip((corpus.words[word] for word in words), firsts.tolist(), strict=True))
    pairs = np.column_stack([corpus.contexts, corpus.questions]).tolist()
    asked = {(context, texts[question]) for context, question in pairs}

    def tokens_of(text: int) -> dict[str, int]:
        return dict(zip(texts[text].split(), itertools.count(corpus.bounds[text])))

    contexts, questions = [], []
    for context, question in (pairs[example] for example in chosen):
        new = (perturbed(texts[question], texts[context], chance) or "").split()
        if new and (context, " ".join(new)) not in asked and first_of.keys() >= {*new}:
            contexts.append(context)
            # Each token is a copy of the nearest use of its word, and so has likely tags.
            near = tokens_of(context) | tokens_of(question)
            questions.append([near.get(word, first_of[word]) for word in new])
    copied = np.array([token for question in questions for token in question], int)
    ends = len(corpus.tokens) + np.cumsum([*map(len, questions)], dtype=int)
    corpus = dataclasses.replace(
        corpus,
        tokens=np.append(corpus.tokens, corpus.tokens[copied]),
        tags={kind: np.append(tags, tags[copied]) for kind, tags in corpus.tags.items()},
        bounds=np.append(corpus.bounds, ends),
    )
    return _with_unanswerable(corpus, np.array(contexts, int), len(texts) + np.arange(len(ends)))


def _with_unanswerable(
    corpus: Corpus, contexts: Int[np.ndarray, "new"], questions: Int[np.ndarray, "new"]
) -> Corpus:
    return dataclasses.replace(
        corpus,
        source_starts=(0,),  # Every source now has unanswerable questions.
        contexts=np.concatenate([corpus.contexts, contexts], dtype=np.int32),
        questions=np.concatenate([corpus.questions, questions], dtype=np.int32),
        spans=np.concatenate([corpus.spans, np.full((len(contexts), 2), UNANSWERABLE, np.int32)]),
    )


def _holds(text: np.ndarray, phrase: np.ndarray) -> bool:
    starts = np.flatnonzero(text == phrase[0])
    return any(np.array_equal(text[start : start + len(phrase)], phrase) for start in starts)
