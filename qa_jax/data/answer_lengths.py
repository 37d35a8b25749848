"""The limit on an answer's length that a reader's labels call for."""

import math

import numpy as np
from jaxtyping import Int

from qa_jax.data.text.corpus import Corpus

_USUAL = 0.99  # So that a few stray labels do not set the limit.
_HEADROOM = 1.25  # New answers may be longer than any that were labelled.


def answer_lengths(corpus: Corpus) -> Int[np.ndarray, "answer"]:
    _, first, last = corpus.answers().T
    return last - first + 1


def needed_length(corpus: Corpus) -> int:
    """Return a length that suits each source, so that a large one does not outvote a small one."""
    lengths, sources = answer_lengths(corpus), corpus.sources()[corpus.answers()[:, 0]]
    usual = (np.quantile(lengths[sources == one], _USUAL, method="higher") for one in set(sources))
    return math.ceil(_HEADROOM * max(usual, default=0))
