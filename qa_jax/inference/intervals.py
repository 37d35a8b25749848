"""Confidence intervals for the gap between two readers, by a paired bootstrap over paragraphs.

A paragraph's questions are often right or wrong together, so resampling the questions one by one
would give too narrow an interval.
"""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Float
from numpy.typing import ArrayLike

from qa_jax.data.sources.examples import Example

_RESAMPLES = 2000


def sum_by_paragraph(
    examples: Sequence[Example], values: ArrayLike
) -> Float[np.ndarray, "paragraph"]:
    """Sum values by paragraph, in the order that the paragraphs first appear."""
    numbers: dict[str, int] = {}
    paragraphs = [numbers.setdefault(example.context, len(numbers)) for example in examples]
    return np.bincount(paragraphs, np.broadcast_to(values, len(examples)))


def describe_difference(
    gains: Float[np.ndarray, "paragraph"], questions: Float[np.ndarray, "paragraph"]
) -> str:
    low, high = paired_interval(gains, questions)
    return f"{100 * gains.sum() / questions.sum():+.2f} ({100 * low:+.2f} to {100 * high:+.2f})"


def paired_interval(
    gains: Float[np.ndarray, "paragraph"], questions: Float[np.ndarray, "paragraph"]
) -> tuple[float, float]:
    """Find the 95% interval of the mean gain a question, from each paragraph's summed gain."""
    rng = np.random.default_rng(0)
    draws = (rng.integers(len(gains), size=len(gains)) for _ in range(_RESAMPLES))
    means = [gains[drawn].sum() / questions[drawn].sum() for drawn in draws]
    low, high = np.quantile(means, [0.025, 0.975])
    return float(low), float(high)


def describe_seeds(scores: Sequence[float], digits: int) -> str:
    """Format the mean of several runs' scores, and their standard deviation."""
    spread = f" ± {np.std(scores, ddof=1):.{digits}f}" if len(scores) > 1 else ""
    return f"{np.mean(scores):.{digits}f}{spread}"
