"""Logits to spans, over any number of windows.

A span is measured by its log-odds against the no-answer slot of its own window. That cancels each
window's softmax, so spans from different windows and documents can be compared.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from qa_jax.data.windows import Windows


class WindowLogits(NamedTuple):
    """One row of a model's output, without its padding."""

    start: Float[np.ndarray, "1+token"]
    end: Float[np.ndarray, "1+token"]


class Span(NamedTuple):
    first: int
    last: int
    log_odds: float


def span_odds(
    logits: Sequence[WindowLogits], windows: Windows, rows: range, max_answer: int
) -> Float[np.ndarray, "token length"]:
    """Entry [t, n] is the log-odds of tokens t to t + n of the context that `rows` cover."""
    odds = []
    for row in rows:
        start, end = (side[1:] - side[0] for side in logits[row])
        owned = np.arange(windows.owned_start[row], windows.owned_stop[row]) - windows.start[row]
        end = np.concatenate([end, np.full(max_answer, -np.inf, end.dtype)])
        odds.append(start[owned, None] + end[owned[:, None] + np.arange(max_answer)])
    return np.concatenate(odds)


def best_spans(odds: Float[np.ndarray, "token length"]) -> Iterator[Span]:
    """The best span, then the best that overlaps none before it, and so on."""
    odds, longest = odds.copy(), odds.shape[1]
    while odds.size and odds.flat[best := int(odds.argmax())] > -np.inf:
        first, extra = divmod(best, longest)
        yield Span(first, first + extra, float(odds.flat[best]))
        for start in range(max(0, first - longest + 1), first + extra + 1):
            odds[start, max(0, first - start) :] = -np.inf


def log_total(odds: Float[np.ndarray, "token length"]) -> float:
    """The log of all spans' odds and the no-answer slot's, which turns odds into probabilities."""
    top = float(odds.max(initial=0))
    return top + float(np.log(np.exp(odds - top).sum(dtype=np.float64) + np.exp(-top)))


def no_answer_probability(odds: Float[np.ndarray, "token length"]) -> float:
    """Of no answer, against the best span alone."""
    return float(np.exp(-np.logaddexp(0, float(odds.max(initial=-np.inf)))))
