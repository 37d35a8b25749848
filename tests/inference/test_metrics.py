import numpy as np
import pytest

from qa_jax.data.sources.examples import Example, Gold
from qa_jax.inference.metrics import grade, no_answer_auc, official_scores, tune_threshold


def example(id_, *golds):
    return Example(id_, "?", "", tuple(Gold(text, 0) for text in golds))


@pytest.mark.parametrize(
    ("golds", "prediction", "expected"),
    [
        (["The Eiffel Tower"], "eiffel  tower!", (1, 1)),
        (["red red fox"], "red dog", (0, 0.4)),
        (["x y z", "x"], "x y", (0, 0.8)),
        (["1914\u20131918"], "1914-1918", (0, 0)),
        (["theory"], "ory", (0, 0)),
        ([".", "x"], "", (0, 0)),
        ([], "", (1, 1)),
        ([], "x", (0, 0)),
    ],
)
def test_grades_follow_the_official_rules(golds, prediction, expected):
    assert grade(example("a", *golds), prediction) == pytest.approx(expected)


def test_a_question_without_a_prediction_counts_as_wrong():
    examples = [example("a", "x y"), example("b", "x"), example("c"), example("d")]
    assert official_scores(examples, {"a": "x", "c": "", "other": "x"}) == pytest.approx(
        {
            "exact": 25,
            "f1": 125 / 3,
            "total": 4,
            "HasAns_exact": 0,
            "HasAns_f1": 100 / 3,
            "HasAns_total": 2,
            "NoAns_exact": 50,
            "NoAns_f1": 50,
            "NoAns_total": 2,
            "AvNA": 50,
        }
    )


@pytest.mark.parametrize("seed", range(20))
def test_the_tuned_threshold_equals_brute_force_with_ties(seed):
    rng = np.random.default_rng(seed)
    examples = [example(str(n), *["x y"] * rng.integers(2)) for n in range(12)]
    texts, no_answer = rng.choice(["x", "x y", "z"], 12).tolist(), rng.integers(0, 6, 12) / 5

    def f1(threshold):
        given = {
            e.id: text * bool(p <= threshold)
            for e, text, p in zip(examples, texts, no_answer, strict=True)
        }
        return official_scores(examples, given)["f1"]

    assert f1(tune_threshold(examples, texts, no_answer)) == pytest.approx(
        max(map(f1, np.linspace(0, 1, 21)))
    )


def test_the_no_answer_auc_counts_pairs_in_the_right_order():
    rng = np.random.default_rng(0)
    examples = [Example("", "", "", (Gold("a", 0),) * int(n)) for n in rng.integers(2, size=40)]
    no_answer = (rng.integers(6, size=40) / 5).tolist()
    pairs = [
        (np.sign(ours - theirs) + 1) / 2
        for example, ours in zip(examples, no_answer, strict=True)
        for other, theirs in zip(examples, no_answer, strict=True)
        if other.answers and not example.answers
    ]
    assert no_answer_auc(examples, no_answer) == pytest.approx(100 * np.mean(pairs))
