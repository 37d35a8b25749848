import itertools
import json

import numpy as np
import pytest

from qa_jax import Reader, UserError
from qa_jax.data.sources.examples import Example
from qa_jax.data.text.corpus import build_corpus
from qa_jax.data.text.tokenizer import WORDS
from qa_jax.inference.answers import Candidates
from qa_jax.inference.ensemble import combine, shared_threshold
from qa_jax.inference.reader import candidates
from qa_jax.storage.published import read_encoder
from tests.published import write_published, write_with_slot
from tests.samples import passages, write_squad

TEXT = "Kamora  lives in\nQuellton-on-Sea, since 1843."


def random_view(tokenizer, longest, seed):
    corpus = build_corpus([Example("", "Who?", TEXT)], tokenizer)
    size = len(corpus.context_offsets(0))
    odds = np.random.default_rng(seed).normal(size=(size, longest))
    odds[np.add.outer(np.arange(size), np.arange(longest)) >= size] = -np.inf
    return Candidates(corpus, 0, odds)


def odds_of_smallest_cover(view, start, end):
    offsets = view.corpus.context_offsets(0)
    first = max(at for at, (a, b) in enumerate(offsets) if a <= start and a < b)
    last = min(at for at, (a, b) in enumerate(offsets) if b >= end and a < b)
    return view.odds[first, last - first] if last - first < view.odds.shape[1] else -np.inf


def test_a_spans_probability_is_the_geometric_mean_of_the_readers():
    corpus = build_corpus([Example("", "Who?", "Ada")], WORDS)
    views = [
        Candidates(corpus, 0, np.log([[chance / (1 - chance)]]), np.log([1 - chance]))
        for chance in (0.01, 0.999999)
    ]
    both = combine(views, [0.5, 0.5])
    assert np.exp(both.odds[0, 0] + both.slots[0]) == pytest.approx((0.01 * 0.999999) ** 0.5)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_each_span_gets_the_mean_of_the_readers_odds_whatever_their_tokens(family, tmp_path):
    subwords = read_encoder(str(write_published(tmp_path, family)))
    views = [random_view(WORDS, 4, 0), random_view(subwords, 9, 1), random_view(WORDS, 3, 2)]
    for lead, other in itertools.permutations(views, 2):
        found = combine([lead, other], [0.5, 0.5]).odds
        for first, extra in zip(*np.nonzero(np.isfinite(lead.odds)), strict=True):
            offsets = lead.corpus.context_offsets(0)[[first, first + extra]]
            if (offsets[:, 0] < offsets[:, 1]).all():
                theirs = odds_of_smallest_cover(other, offsets[0, 0], offsets[1, 1])
                assert found[first, extra] == pytest.approx((lead.odds[first, extra] + theirs) / 2)
        assert np.isneginf(found[np.isneginf(lead.odds)]).all()


def test_thresholds_are_averaged_as_log_odds():
    assert shared_threshold([0.5, 0.9]) == pytest.approx(0.75)  # Odds of 1 and 9, so 3.
    assert shared_threshold([0.5, 1.0, 0.9]) == pytest.approx(0.75)
    assert shared_threshold([0.0, 1.0]) == 0
    assert shared_threshold([1.0, 1.0]) == 1


def test_a_reader_that_never_abstains_helps_to_choose_the_span_and_nothing_else():
    judge, eager = random_view(WORDS, 4, 0), random_view(WORDS, 4, 1)
    eager.odds[0, 1] += 30
    for views, thresholds in (([judge, eager], [0.3, 1.0]), ([eager, judge], [1.0, 0.3])):
        answer = combine(views, thresholds).best()
        assert answer.text == "Kamora  lives" != judge.best().text
        assert answer.no_answer_probability == pytest.approx(1 / (1 + np.exp(judge.odds.max())))


def test_an_ensemble_still_abstains_beside_a_reader_that_cannot(tmp_path):
    judge, eager = write_with_slot(tmp_path / "a", 1), write_with_slot(tmp_path / "b", -1)
    both, alone = Reader.load([eager, judge]), Reader.load(judge).answer("Who?", TEXT)
    assert both.threshold == 0.5
    assert both.answer("Who?", TEXT).text == alone.text == ""
    assert both.answer("Who?", TEXT).no_answer_probability == pytest.approx(
        alone.no_answer_probability
    )


def test_a_member_with_a_short_limit_does_not_cut_the_answers(tmp_path):
    model = write_published(tmp_path / "model")
    Reader.load(model, ["data.max_answer=1"]).export(tmp_path / "short")
    expected = Reader.load(model).top_answers("Who?", TEXT)
    assert expected != Reader.load(tmp_path / "short").top_answers("Who?", TEXT)
    assert Reader.load([tmp_path / "short", model]).top_answers("Who?", TEXT) == expected


def test_a_member_with_a_narrow_overlap_rules_out_no_long_answer(tmp_path):
    model = write_published(tmp_path / "model")
    Reader.load(model, ["data.max_answer=5", "data.overlap=4"]).export(tmp_path / "narrow")
    pairs = [("Who?", "a " * 400)]
    (alone,) = candidates(Reader.load(model), pairs)
    (together,) = candidates(Reader.load([model, tmp_path / "narrow"]), pairs)
    np.testing.assert_array_equal(np.isfinite(together.odds), np.isfinite(alone.odds))


def test_a_reader_twice_over_is_itself(demo_run):
    pairs = [(e.question, e.context) for e in passages()[:3]] + [("Who?", ""), ("", "Ada")]
    assert Reader.load([demo_run] * 2).answer_many(pairs) == Reader.load(demo_run).answer_many(
        pairs
    )


def test_eval_and_the_reader_agree_on_a_mixed_ensemble(demo_run, cli, tmp_path):
    members, examples = [demo_run, write_published(tmp_path / "model")], passages()[:12]
    command = ["eval", *(f"--checkpoint={member}" for member in members)]
    assert "no dev set" in cli(*command).refusal()
    command += ["--data", write_squad(tmp_path / "dev.json", examples)]
    tuned = cli(*command, "--tune-threshold", "--out", tmp_path / "out").json()
    assert cli(*command, "--threshold", tuned["threshold"]).json() == tuned
    scored = cli(*command)
    assert scored.json()["f1"] <= tuned["f1"]
    assert f"of {members[0]} and {members[1]} on 12 questions" in scored.err

    pairs = [(example.question, example.context) for example in examples]
    answers = Reader.load(members).answer_many(pairs)
    stored = (tmp_path / "out/na_probs.json").read_text()
    expected = {e.id: a.no_answer_probability for e, a in zip(examples, answers, strict=True)}
    assert json.loads(stored) == pytest.approx(expected)
    assert answers != Reader.load(demo_run).answer_many(pairs)


@pytest.mark.slow
def test_a_setting_goes_to_the_members_that_have_it(demo_run, tiny, cli, tmp_path):
    xl = [*("qanet_xl_small" if word == "demo" else word for word in tiny), "train.steps=1"]
    assert cli(*xl, "model.blocks=1", "--workdir", tmp_path / "xl").code == 0
    reader = Reader.load([demo_run, tmp_path / "xl"], ["model.memory=9", "data.window=200"])
    configs = [member.saved.config for member in reader._members]
    assert [config.data.window for config in configs] == [200, 200]
    assert configs[1].model.memory == 9
    with pytest.raises(UserError, match="unknown setting"):
        Reader.load([demo_run, tmp_path / "xl"], ["model.typo=1"])
