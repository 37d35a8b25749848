"""The learning of where to look for a field, when a value may be at any of several places.

The loss is the negative log of the summed probability of those places, among all of a document's
sentences and its having no value (Clark and Gardner 2018).
"""

from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np
import scipy.optimize
import scipy.sparse
from jaxtyping import Float

from qa_jax.data.vectors.vocabulary import SEVERAL_CONTEXTS
from qa_jax.documents.extraction.search import Outline, telling_stems

_PENALTY = 0.3  # On the squared distance from the weights that the question alone suggests.
_QUESTION_WEIGHT = 0.35
_MOST_WEIGHTS = 1000


class Sentences:
    """The features of some documents' sentences. Exports hold them, so rare ones are left out."""

    def __init__(self, outlines: Sequence[Outline]) -> None:
        distinct = {tuple(p.text for p in o.passages): o for o in outlines}.values()  # No copies.
        used = (frozenset().union(*(one.features for one in o.sentences)) for o in distinct)
        counts = Counter(feature for features in used for feature in features)
        self.names = sorted(name for name, count in counts.items() if count >= SEVERAL_CONTEXTS)
        column = {name: at for at, name in enumerate(self.names)}
        rows = [
            sorted(column[name] for name in one.features & column.keys())
            for outline in outlines
            for one in outline.sentences
        ]
        columns, ends = np.concatenate(rows), np.cumsum([0, *map(len, rows)])
        self.matrix = scipy.sparse.csr_array((np.ones(len(columns)), columns, ends))
        self.outlines = outlines
        self.firsts = np.cumsum([0, *(len(outline.sentences) for outline in outlines)])


def learn_search(
    sentences: Sentences, hint: str, type: str, targets: Sequence[tuple[int, Collection[int]]]
) -> dict[str, float]:
    """Learn the weights of `Outline.log_odds`, starting from the rarer words of a `hint`.

    A target is a document, and the sentences of which one has a value. With none, it has no value.
    """
    rows, is_gold, starts = list[int](), list[bool](), list[int]()
    for document, gold in targets:
        own = np.flatnonzero(sentences.outlines[document].may_hold(type))
        starts.append(len(rows))
        rows += [-1, *(sentences.firsts[document] + own)]  # The first stands for no value.
        is_gold += [not gold, *(at in gold for at in own)]
    empty = scipy.sparse.csr_array((1, len(sentences.names)))
    matrix = scipy.sparse.vstack([sentences.matrix, empty], "csr")[rows]
    target = np.searchsorted(starts, np.arange(len(rows)), "right") - 1

    def softmax(odds: Float[np.ndarray, "row"]) -> tuple[float, Float[np.ndarray, "row"]]:
        totals = np.logaddexp.reduceat(odds, starts)
        return totals.sum(), np.exp(odds - totals[target])

    prior = _prior(sentences, hint)
    penalty = np.where(np.array(sentences.names) == "", 0.01, _PENALTY)

    def loss(weights: Float[np.ndarray, "feature"]) -> tuple[float, Float[np.ndarray, "feature"]]:
        odds, moved = matrix @ weights, weights - prior
        (total, chances), (right, wanted) = softmax(odds), softmax(np.where(is_gold, odds, -np.inf))
        gradient = (chances - wanted) @ matrix + penalty * moved
        return total - right + penalty @ moved**2 / 2, gradient

    weights = scipy.optimize.minimize(loss, prior, jac=True, method="L-BFGS-B", tol=1e-5).x
    kept = np.argsort(-np.abs(weights), kind="stable")[:_MOST_WEIGHTS]
    return {sentences.names[at]: round(float(weights[at]), 3) for at in kept}


def _prior(sentences: Sentences, hint: str) -> Float[np.ndarray, "feature"]:
    """Weigh the hint's words by their rarity, and offset them so that a value is at even odds."""
    rarity = np.log(sentences.matrix.shape[0] / sentences.matrix.sum(0))
    prior = _QUESTION_WEIGHT * rarity * np.isin(sentences.names, list(telling_stems(hint)))
    totals = np.logaddexp.reduceat(sentences.matrix @ prior, sentences.firsts[:-1])
    prior[sentences.names.index("")] = -np.median(totals)
    return prior
