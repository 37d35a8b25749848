import itertools

import numpy as np
import pytest

from qa_jax.data.batching.excerpts import excerpts
from qa_jax.data.batching.windows import label_windows
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.text.corpus import build_corpus


def random_example(rng, number):
    """With its sentences' edges, and the first and last word of its answer."""
    sizes = rng.integers(2, 16, rng.integers(1, 8))
    words = [f"w{at}" for at in range(sizes.sum())]
    for stop in sizes.cumsum():
        words[stop - 1] = "."
    first = rng.integers(len(words))
    last = min(len(words) - 1, first + rng.integers(3))
    gold = Gold(" ".join(words[first : last + 1]), sum(len(word) + 1 for word in words[:first]))
    return (
        Example(str(number), "What?", " ".join(words), (gold,)),
        [0, *sizes.cumsum()],
        first,
        last,
    )


@pytest.mark.parametrize("tokens", [8, 30])
def test_an_excerpt_holds_its_answer_in_as_many_whole_sentences_as_fit(tokens):
    rng = np.random.default_rng(0)
    cases = [random_example(rng, number) for number in range(300)]
    corpus = build_corpus([example for example, *_ in cases])
    found = excerpts(corpus, tokens, seed=0)
    labels = label_windows(found, corpus.answers())[:, 0]
    for (_, edges, first, last), start, stop, label in zip(
        cases, found.start, found.stop, labels, strict=True
    ):
        assert list(start + label - 1) == [first, last]
        fitting = [(a, b) for a, b in itertools.combinations(edges, 2) if b - a <= tokens]
        if holding := [(a, b) for a, b in fitting if a <= first and last < b]:
            assert [(a, b) for a, b in holding if a <= start and stop <= b] == [(start, stop)]
        else:
            assert stop - start == tokens
            assert 0 <= start < stop <= edges[-1]
    assert (excerpts(corpus, tokens, seed=1).start != found.start).any()


def test_an_unanswerable_question_keeps_the_sentence_that_shares_its_rare_words():
    text = "The cat is in the hall. The dog is in the yard. Herons nested there. The end is near."
    others = [Example(str(n), "Who?", f"The key is in box {n}.", ()) for n in range(20)]
    corpus = build_corpus([Example("", "Where in town is the heron nesting?", text, ()), *others])
    found = excerpts(corpus, 4, seed=0)
    start, stop = corpus.characters(0, found.start[0], found.stop[0] - 1)
    assert text[start:stop] == "Herons nested there."
