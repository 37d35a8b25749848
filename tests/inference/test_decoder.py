import itertools

import numpy as np
import pytest

from qa_jax.data.batching.windows import cut_windows
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.inference.answers import Candidates
from qa_jax.inference.decoder import (
    WindowLogits,
    best_spans,
    listed_spans,
    log_total,
    no_answer_probability,
    span_odds,
)
from tests.samples import features_of


@pytest.mark.parametrize("seed", range(30))
def test_the_decoder_equals_brute_force(seed):
    rng = np.random.default_rng(seed)
    length, longest = rng.integers(1, 30), rng.integers(1, 6)
    windows = cut_windows(np.array([length]), 12, 6, longest)
    logits = [
        WindowLogits(*rng.normal(0, 2, (2, size + 1))) for size in windows.stop - windows.start
    ]

    ratios = {}
    for (start, end), (_, offset, stop, owned, owned_stop) in zip(
        logits, np.stack(windows, 1), strict=True
    ):
        p_start, p_end = np.exp(start) / np.exp(start).sum(), np.exp(end) / np.exp(end).sum()
        for s, e in itertools.product(range(owned, owned_stop), range(offset, stop)):
            if s <= e < s + longest:
                ratios[s, e] = (
                    p_start[s - offset + 1] * p_end[e - offset + 1] / (p_start[0] * p_end[0])
                )
    assert len(ratios) == sum(min(longest, length - s) for s in range(length))
    expected = []
    for s, e in sorted(ratios, key=ratios.get, reverse=True):
        if all(e < first or last < s for first, last in expected):
            expected.append((s, e))

    odds = span_odds(logits, windows, range(len(logits)), longest)
    assert [span[:2] for span in best_spans(odds)] == expected
    assert np.exp(log_total(odds)) == pytest.approx(sum(ratios.values()))
    assert no_answer_probability(odds.max()) == pytest.approx(1 / (1 + max(ratios.values())))


@pytest.mark.parametrize("seed", range(10))
def test_a_lists_spans_equal_brute_force(seed):
    odds = np.random.default_rng(seed).normal(0, 2, (7, 3))

    def choices(first):
        yield from [[]] if first >= len(odds) else choices(first + 1)
        for extra in range(3) if first < len(odds) else ():
            yield from ([(first, first + extra), *rest] for rest in choices(first + extra + 1))

    expected = max(choices(0), key=lambda spans: sum(odds[s, e - s] - 0.5 for s, e in spans))
    assert sorted(span[:2] for span in listed_spans(odds, 0.5)) == expected


def test_gold_spans_come_back_through_the_featuriser_and_decoder():
    words = [f"wörd{n}" for n in range(70)]
    context = " \r\n".join(words)
    spans = [" \r\n".join(words[first : first + size]) for first in range(70) for size in (1, 5)]
    examples = [Example(text, "?", context, (Gold(text, context.index(text)),)) for text in spans]
    features = features_of(
        [*examples, Example("none", "?", context)], window=20, overlap=8, max_answer=5
    )

    labels = features.labels(np.arange(len(features)))
    logits = [
        WindowLogits(*(20 * np.eye(length)[[start, end]]))
        for length, start, end in zip(
            features.context_lengths, labels.start, labels.end, strict=True
        )
    ]
    for index, expected in enumerate([*spans, ""]):
        rows = np.flatnonzero(features.windows.example == index)
        odds = span_odds(logits, features.windows, range(rows[0], rows[-1] + 1), 5)
        answer = Candidates(features.corpus, index, odds).best(threshold=0.5)
        assert answer.text == expected == context[answer.start : answer.end]
