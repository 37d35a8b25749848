"""A reader's results at each threshold, as step functions that change at its questions."""

import bisect
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from qa_jax.inference.evaluation import Evaluation
from qa_jax.inference.metrics import grade

# Most no-answer probabilities are near 0 or 1, so thresholds are drawn in log-odds, to this power
# of ten on each side.
DECADES = 6


class Steps(NamedTuple):
    """The counts and F1 at each threshold. Each holds from its threshold up to the next."""

    thresholds: Float[np.ndarray, "step"]  # Rising, from 0 to 1.
    right: Int[np.ndarray, "step"]  # Answered with an exact match.
    wrong: Int[np.ndarray, "step"]
    close: Int[np.ndarray, "step"]  # Those wrong answers that share a word with a gold one.
    abstained: Int[np.ndarray, "step"]
    unanswerable: Int[np.ndarray, "step"]  # Those abstentions that are right.
    f1: Float[np.ndarray, "step"]


def threshold_steps(evaluation: Evaluation) -> Steps:
    exact, f1 = np.array(list(map(grade, evaluation.examples, evaluation.texts))).T
    silent = np.array([grade(example, "")[0] for example in evaluation.examples])
    has_span = np.array(list(map(bool, evaluation.texts)))
    thresholds = np.unique([0.0, *evaluation.no_answer, 1.0])
    step = thresholds.searchsorted(evaluation.no_answer)

    def among_answered(values: np.ndarray) -> Float[np.ndarray, "step"]:
        return np.bincount(step, values * has_span, len(thresholds)).cumsum()

    right, wrong, close, spoiled = (
        among_answered(kind).astype(int)
        for kind in (exact, 1 - exact, (1 - exact) * (f1 > 0), silent)
    )
    unanswerable = int(silent.sum()) - spoiled
    score = 100 * (among_answered(f1) + unanswerable) / len(exact)
    return Steps(thresholds, right, wrong, close, len(exact) - right - wrong, unanswerable, score)


def position(threshold: float) -> float:
    """Return where a threshold is drawn, from 0 to 1."""
    with np.errstate(divide="ignore"):
        log_odds = np.log10(threshold) - np.log10(1 - threshold)
    return float(np.interp(log_odds, (-DECADES, DECADES), (0, 1)))


def rounded_threshold(threshold: float, thresholds: Sequence[float]) -> str:
    """Round a threshold to three figures, or to as many more as keep it on the same step."""
    step = bisect.bisect(thresholds, threshold)
    spellings = (f"{threshold:.{figures}g}" for figures in range(3, 18))
    return next(one for one in spellings if bisect.bisect(thresholds, float(one)) == step)
