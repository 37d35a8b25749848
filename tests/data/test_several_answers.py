"""Every labelled answer is trained on, and none is taken for a mistake or for no answer."""

import jax
import numpy as np
import pytest
from scipy.special import softmax

from qa_jax import Reader
from qa_jax.config import DataConfig, EmbeddingConfig
from qa_jax.data.batching.buckets import Sampler
from qa_jax.data.batching.excerpts import excerpts
from qa_jax.data.batching.features import FILLER, Features
from qa_jax.data.batching.hard_negatives import with_hard_negatives
from qa_jax.data.batching.repeats import with_pooled_answers
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.sources.formats import read_rows
from qa_jax.data.text.corpus import Corpus, build_corpus
from qa_jax.data.vectors.vocabulary import build_vocabulary
from qa_jax.models import Logits, span_losses
from qa_jax.training.soft_targets import SoftTargets
from tests.samples import features_of

WORDS = [f"w{number}x" if number % 6 < 5 else "." for number in range(60)]
TEXT = " ".join(WORDS)


def asked(*spans, question="Which?"):
    """With answers that run from a first word of TEXT to a last."""
    golds = (Gold(" ".join(WORDS[a : b + 1]), len(" ".join([*WORDS[:a], ""]))) for a, b in spans)
    return Example(str(spans), question, TEXT, tuple(golds))


def trained_on(features):
    """For each row, the spans of TEXT that its labels accept."""
    labels = features.labels(np.arange(len(features)))
    others = [[]] * len(features) if labels.others is None else labels.others.tolist()
    return [
        {(a + shift, b + shift) for a, b in [(start, end), *more] if a > 0}
        for start, end, more, shift in zip(
            labels.start, labels.end, others, features.windows.start - 1, strict=True
        )
    ]


@pytest.mark.parametrize("row_for_each", [False, True])
def test_each_window_is_trained_on_all_the_answers_that_it_holds(row_for_each):
    rng, examples, wanted = np.random.default_rng(0), [], []
    for number in range(40):
        spans = [(at, at + rng.integers(3)) for at in rng.choice(57, rng.integers(5), False)]
        groups = [[span] for span in spans] if row_for_each else [spans]
        examples += [asked(*group, question=f"Which {number}?") for group in groups]
        wanted += [spans] * len(groups)
    corpus, data = build_corpus(examples), DataConfig(window=13, overlap=4, max_answer=3)
    corpus = with_pooled_answers(corpus, data.window)
    features = Features(corpus, build_vocabulary(corpus, [], None), data, EmbeddingConfig())
    assert trained_on(features) == [
        {(first, last) for first, last in wanted[example] if start <= first and last < stop}
        for example, start, stop in zip(*features.windows[:3], strict=True)
    ]


def test_no_window_with_an_answer_is_passed_over_as_empty():
    features = features_of([asked((1, 2), (55, 56))], window=11, overlap=0)
    sampler = Sampler(features, 1, batch_size=3, seed=0, empty_windows=1)
    assert all({0, 5} <= {*sampler.at(epoch)[1]} for epoch in range(9))


def test_the_loss_is_on_the_summed_probability_of_a_rows_answers():
    spans = [[(1, 2), (7, 9), (40, 40)], [(3, 3)], [], [(0, 1), (50, 52)]]
    features = features_of([asked(*own) for own in spans])
    labels = features.labels(np.array([0, 1, 2, FILLER]))
    logits = np.random.default_rng(0).normal(size=(2, 4, 48)).astype(np.float32)
    start, end = softmax(logits, -1)
    expected = [
        -np.log(sum(start[row, a + 1] * end[row, b + 1] for a, b in spans[row] or [(-1, -1)]))
        for row in range(3)
    ]

    def losses(logits):
        return span_losses(Logits(*logits, None), labels)["spans"][:3]

    np.testing.assert_allclose(losses(logits), expected, rtol=1e-5)
    assert np.isfinite(jax.grad(lambda logits: losses(logits).sum())(logits)).all()


def test_data_with_one_answer_to_a_question_keeps_the_plain_loss():
    features = features_of([asked((1, 2), (1, 2)), asked((7, 7)), asked()])
    assert features.labels(np.arange(3)).others is None


@pytest.mark.slow
def test_a_reader_learns_an_answer_that_only_a_later_row_and_window_have(tiny, cli, tmp_path):
    context = f"The judge was born. {'The home is a home. ' * 8}The baker was born."
    rows = [f"Who?,{context},{answer}" for answer in ("judge", "baker")]
    (tmp_path / "a.csv").write_text("\n".join(["question,context,answer", *rows]))
    settings = [f"data.train={tmp_path / 'a.csv'}", "data.window=16", "data.overlap=4"]
    settings += ["train.steps=80", "train.checkpoint_every=80", "train.learning_rate=0.02"]
    assert cli(*tiny, *settings, "--workdir", tmp_path / "run").code == 0
    found = Reader.load(tmp_path / "run").top_answers("Who?", context, 2)
    assert {answer.text for answer in found} == {"judge", "baker"}
    assert found[0].no_answer_probability < 0.05  # Contradicting labels would leave it at a half.


def test_an_excerpt_may_be_of_any_answer():
    corpus = build_corpus([asked((1, 2), (55, 56), question=f"{n}?") for n in range(40)])
    assert set(excerpts(corpus, 6, seed=0).start) == {0, 54}


def test_a_neighbour_that_holds_any_answer_is_no_hard_negative():
    golds = Gold("Ada", 0), Gold("Bo", 8)
    examples = [Example("a", "Who left?", "Ada and Bo left.", golds), Example("b", "?", "Bo left.")]
    assert len(with_hard_negatives(build_corpus(examples), 0.999, 0)) == 2


def test_a_teacher_that_prefers_another_windows_answer_does_not_teach_abstaining():
    features = features_of([asked((1, 2), (55, 56))], window=21, overlap=0)
    soft_targets = SoftTargets(np.array([[[1], [2]]]), np.full((1, 2, 1), 0.9), np.array([0.5]))
    rows = np.arange(3)
    teacher = soft_targets.added_to(features.labels(rows), features, rows, 21).teacher
    np.testing.assert_allclose(teacher[:, :, 0], [[0.1] * 2, [1] * 2, [0.1] * 2], atol=1e-6)
    assert teacher[2].argmax(1).tolist() == [16, 17]


def test_further_answers_are_placed_as_they_were_meant():
    context = "In 1998 it rained. Nothing grew. The mill opened in 1998, and shut in 2003."
    detected = [{"text": "in", "char_spans": [[49, 50], [67, 68]]}]
    rows = [
        {"question": "When?", "context": context, "answers": ["opened in 1998", "1998", "no"]},
        {"question": "Which word?", "context": context, "detected_answers": detected},
    ]
    corpus = build_corpus(read_rows(rows))
    found = [corpus.characters(*answer) for answer in corpus.answers()]
    assert found == [(42, 56), (52, 56), (49, 51), (67, 69)]


def test_further_answers_are_stored_and_tell_two_corpora_apart(tmp_path):
    build_corpus([asked((1, 2), (7, 9))]).without_text().save(tmp_path / "train.npz")
    loaded = Corpus.load(tmp_path / "train.npz")
    assert loaded.answers_of(0) == [(1, 2), (7, 9)]
    assert loaded.fingerprint() != build_corpus([asked((1, 2), (7, 8))]).fingerprint()
