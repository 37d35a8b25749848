"""Context-to-question attention around a few answers."""

from typing import NamedTuple

import numpy as np

from qa_jax.data.batching.features import Features
from qa_jax.data.sources.examples import Example
from qa_jax.inference.answers import Answer
from qa_jax.inference.evaluation import Evaluation
from qa_jax.inference.metrics import grade
from qa_jax.inference.predictor import Predictor

_OF_EACH_KIND = 2
_TOKENS = 36


class AttentionMap(NamedTuple):
    example: Example
    answer: Answer
    context: list[tuple[str, bool]]  # Each token, and whether it is in the answer.
    rows: list[tuple[str, list[float]]]  # Each question token, and each context token's weight.


def attention_maps(
    predictor: Predictor, features: Features, evaluation: Evaluation
) -> list[AttentionMap]:
    """Map the first questions whose best span is right, and the first whose best span is wrong."""
    chosen: dict[float, list[int]] = {1.0: [], 0.0: []}
    for index, answer in enumerate(evaluation.answers):
        example = evaluation.examples[index]
        if answer.text and len(kind := chosen[grade(example, answer.text)[0]]) < _OF_EACH_KIND:
            kind.append(index)
    maps = (_map(predictor, features, at, evaluation.answers[at]) for at in chosen[1] + chosen[0])
    return list(filter(None, maps))


def _map(
    predictor: Predictor, features: Features, index: int, answer: Answer
) -> AttentionMap | None:
    corpus, windows = features.corpus, features.windows
    context, text = corpus.context_offsets(index), corpus.questions[index]
    question = corpus.offsets[corpus.bounds[text] : corpus.bounds[text + 1]]
    first = context[:, 0].searchsorted(answer.start)
    row = np.flatnonzero((windows.example == index) & (windows.owned_stop > first))[0]
    begin = max(windows.start[row], min(first - _TOKENS // 2, windows.stop[row] - _TOKENS))
    shown = np.arange(begin, min(begin + _TOKENS, windows.stop[row]))

    if (attention := predictor.attention(features, row)) is None:
        return None
    attention, example = attention[shown - windows.start[row]], corpus.examples[index]
    tokens = [
        (example.context[start:end], answer.start <= start < answer.end)
        for start, end in context[shown].tolist()
    ]
    asked = [example.question[start:end] for start, end in question[: attention.shape[1]]]
    rows = list(zip(asked, attention.T.tolist(), strict=True))
    return AttentionMap(example, answer, tokens, rows)
