"""SQuAD 2.0's official measures, and the no-answer threshold that maximises them."""

import re
import string
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from jaxtyping import Float

from qa_jax.data.sources.examples import Example

_ARTICLES = re.compile(r"\b(a|an|the)\b")
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


def normalise(text: str) -> list[str]:
    return _ARTICLES.sub(" ", text.lower().translate(_NO_PUNCTUATION)).split()


def grade(example: Example, prediction: str) -> tuple[float, float]:
    """Return exact match and F1, each against the gold answer that suits it best."""
    predicted = normalise(prediction)
    golds = [words for gold in example.answers if (words := normalise(gold.text))] or [[]]
    return float(predicted in golds), max(_f1(predicted, gold) for gold in golds)


def official_scores(
    examples: Sequence[Example], predictions: Mapping[str, str]
) -> dict[str, float]:
    """Compute the official keys and AvNA, in percent. A question with no prediction is wrong."""
    grades = np.zeros((len(examples), 3))
    for row, example in zip(grades, examples, strict=True):
        if (text := predictions.get(example.id)) is not None:
            row[:] = *grade(example, text), bool(text) == bool(example.answers)
    answerable = np.array([bool(example.answers) for example in examples])
    scores: dict[str, float] = {}
    for prefix, part in (
        ("", grades),
        ("HasAns_", grades[answerable]),
        ("NoAns_", grades[~answerable]),
    ):
        if len(part):
            exact, f1, _ = (100 * part.mean(0)).tolist()
            scores |= {f"{prefix}exact": exact, f"{prefix}f1": f1, f"{prefix}total": len(part)}
    return scores | {"AvNA": 100 * float(grades[:, 2].mean())}


def threshold_curve(
    examples: Sequence[Example], texts: Sequence[str], no_answer: Sequence[float]
) -> tuple[Float[np.ndarray, "point"], Float[np.ndarray, "point"]]:
    """Return a threshold for each distinct outcome, in rising order, and the F1 there."""
    silent = np.array([grade(example, "")[1] for example in examples])
    answered = np.array([grade(e, text)[1] for e, text in zip(examples, texts, strict=True)])
    levels, level = np.unique(no_answer, return_inverse=True)
    gains = np.cumsum(np.bincount(level, answered - silent))
    # Midway between neighbours, so that rounding on another device flips no answer.
    thresholds = np.append((levels[:-1] + levels[1:]) / 2, 1.0)
    if levels[0] > 0:
        thresholds, gains = np.insert(thresholds, 0, 0.0), np.insert(gains, 0, 0.0)
    return thresholds, 100 * (silent.sum() + gains) / len(examples)


def tune_threshold(
    examples: Sequence[Example], texts: Sequence[str], no_answer: Sequence[float]
) -> float:
    """Choose, of the thresholds with the best F1, the one that answers most."""
    thresholds, f1 = threshold_curve(examples, texts, no_answer)
    return float(thresholds[f1 >= f1.max() - 1e-9][-1])


def no_answer_auc(examples: Sequence[Example], no_answer: Sequence[float]) -> float:
    """Measure how often an unanswerable question has a higher probability than an answerable one.

    In percent, with ties counting half. It needs no threshold, and both kinds of question.
    """
    answerable = np.array([bool(example.answers) for example in examples])
    others, ours = np.sort(np.array(no_answer)[answerable]), np.array(no_answer)[~answerable]
    below = (others.searchsorted(ours, "left") + others.searchsorted(ours, "right")) / 2
    return 100 * float(below.mean()) / len(others)


def _f1(predicted: list[str], gold: list[str]) -> float:
    if not predicted or not gold:
        return float(predicted == gold)
    shared = (Counter(predicted) & Counter(gold)).total()
    return 2 * shared / (len(predicted) + len(gold))
