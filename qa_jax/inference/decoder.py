"""The decoder, which turns logits into spans over any number of windows.

A span is measured by its log-odds against the no-answer slot of its own window. That cancels each
window's softmax, so spans from different windows and documents can be compared.
"""

import bisect
import heapq
import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from qa_jax.data.batching.windows import Windows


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
    """Tabulate at [t, n] the log-odds of tokens t to t + n of the context that `rows` cover."""
    odds = []
    for row in rows:
        start, end = (side[1:] - side[0] for side in logits[row])
        owned = np.arange(windows.owned_start[row], windows.owned_stop[row]) - windows.start[row]
        end = np.concatenate([end, np.full(max_answer, -np.inf, end.dtype)])
        odds.append(start[owned, None] + end[owned[:, None] + np.arange(max_answer)])
    return np.concatenate(odds)


def slot_log_probabilities(
    logits: Sequence[WindowLogits], windows: Windows, rows: range
) -> Float[np.ndarray, "token"]:
    """Return the log-probability of no answer, within the window that owns each token."""
    by_window = [sum(-np.logaddexp.reduce(side - side[0]) for side in logits[row]) for row in rows]
    return np.repeat(by_window, windows.owned_stop[rows] - windows.owned_start[rows])


def likeliest_spans(odds: Float[np.ndarray, "token length"], count: int) -> list[Span]:
    """List the `count` best spans, which may overlap."""
    if not odds.size:
        return []
    best = np.argpartition(-odds, min(count, odds.size) - 1, None)[:count]
    places = (divmod(int(at), odds.shape[1]) for at in sorted(best, key=lambda at: -odds.flat[at]))
    spans = (Span(first, first + extra, float(odds[first, extra])) for first, extra in places)
    return [span for span in spans if span.log_odds > -np.inf]


def best_spans(odds: Float[np.ndarray, "token length"]) -> Iterator[Span]:
    """Yield the best span, then the best that overlaps none before it, and so on."""
    if not odds.size or odds.flat[best := int(odds.argmax())] == -np.inf:
        return
    first, extra = divmod(best, odds.shape[1])
    yield Span(first, first + extra, float(odds.flat[best]))  # Most callers stop here.

    taken = np.zeros(len(odds), bool)
    taken[first : first + extra + 1] = True
    # Each start waits under the odds of its best span, which only fall as tokens are taken.
    waiting = list(zip((-odds.max(1)).tolist(), itertools.count()))
    heapq.heapify(waiting)
    while waiting and waiting[0][0] < np.inf:
        promised, first = heapq.heappop(waiting)
        if taken[first]:
            continue
        ahead = taken[first : first + odds.shape[1]]
        row = odds[first, : ahead.argmax() if ahead.any() else None]
        extra = int(row.argmax())
        if (log_odds := float(row[extra])) < -promised:
            heapq.heappush(waiting, (-log_odds, first))
        else:
            taken[first : first + extra + 1] = True
            yield Span(first, first + extra, log_odds)


def listed_spans(odds: Float[np.ndarray, "token length"], least: float) -> list[Span]:
    """Choose the spans, none overlapping, whose log-odds exceed `least` by the most in all.

    A reader that sees two answers likes the span from one to the other as well as either. The two
    together beat it.
    """
    firsts, extras = np.nonzero(odds > least)
    spans = map(Span, firsts.tolist(), (firsts + extras).tolist(), odds[firsts, extras].tolist())
    # Each entry is the best choice that ends by some token, and gains more than the one before.
    lasts, gains, choices = [-1], [0.0], [list[Span]()]
    for span in sorted(spans, key=lambda span: span.last):
        before = bisect.bisect_left(lasts, span.first) - 1
        if (gain := gains[before] + span.log_odds - least) > gains[-1]:
            lasts.append(span.last)
            gains.append(gain)
            choices.append([*choices[before], span])
    return choices[-1]


def log_total(odds: Float[np.ndarray, "token length"]) -> float:
    """Return the log of the sum of all spans' odds. The no-answer slot's own odds are 1."""
    if (top := float(odds.max(initial=-np.inf))) == -np.inf:
        return top
    return top + float(np.log(np.exp(odds - top).sum(dtype=np.float64)))


def no_answer_probability(log_odds: float) -> float:
    """Return the probability of no answer, against one span alone."""
    return float(np.exp(-np.logaddexp(0, log_odds)))
