"""Questions that are repeated on one context, as in a table that has a row for each answer."""

import dataclasses
from collections import defaultdict

import numpy as np

from qa_jax.data.text.corpus import Corpus


def with_pooled_answers(corpus: Corpus, window: int) -> Corpus:
    """Give each repeat the others' answers, if its context is too long for one `window`.

    The windows that hold those would otherwise be trained as "no answer".
    """
    is_cut, repeats = corpus.lengths(corpus.contexts) >= window, defaultdict(list)
    for example in np.flatnonzero(is_cut & (corpus.spans[:, 0] >= 0)).tolist():
        repeats[corpus.contexts[example], corpus.questions[example]].append(example)
    others = corpus.other_spans.tolist()
    for examples in repeats.values():
        own = {example: corpus.answers_of(example) for example in examples}
        pooled = set().union(*own.values())
        others += [[one, *span] for one in own for span in pooled.difference(own[one])]
    return dataclasses.replace(
        corpus, other_spans=np.array(sorted(others), np.int32).reshape(-1, 3)
    )
