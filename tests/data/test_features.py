import itertools

import numpy as np
import pytest

from qa_jax.config import DataConfig, EmbeddingConfig
from qa_jax.data.batching.batch import NO_ANSWER, PADDING, Shape
from qa_jax.data.batching.buckets import Sampler, choose_lengths
from qa_jax.data.batching.features import FILLER, Features, spell
from qa_jax.data.batching.windows import cut_windows
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.sources.synthetic import generate
from qa_jax.data.text.corpus import Corpus, build_corpus
from qa_jax.data.text.tokenizer import tokenize
from qa_jax.data.vectors.vocabulary import build_vocabulary
from tests.samples import features_of, passages


def test_tokens_split_where_answers_end():
    words = [word for word, _ in tokenize("It ran 1914\u201318.[3]  Then,\r\nat 5 km/h")]
    assert words == [
        "It",
        "ran",
        "1914",
        "\u2013",
        "18",
        ".",
        "[",
        "3",
        "]",
        "Then",
        ",",
        "at",
        "5",
        "km",
        "/",
        "h",
    ]


def test_tokens_cover_all_but_white_space():
    text = "a\u0301 👩‍👩‍👧 " + "x" * 5000 + "\u00a0" + "!?" * 3000 + "\r\nend"
    tokens = tokenize(text)
    assert all(text[start : start + len(word)] == word for word, start in tokens)
    assert "".join(word for word, _ in tokens) == "".join(text.split())


def test_repairs_are_counted_and_a_missing_answer_stays_out_of_training():
    golds = {"right": Gold(" two", 3), "moved": Gold("two", 1), "absent": Gold("four", 0)}
    features = features_of(
        [Example(id_, "?", "one two three", (gold,)) for id_, gold in golds.items()]
    )
    assert (features.corpus.moved, features.corpus.not_found) == (["moved"], ["absent"])
    assert sorted(Sampler(features, 1, 3, seed=0).at(0)[1]) == [FILLER, 0, 1]
    assert features.labels(np.array([0, 1])).start.tolist() == [2, 2]


def test_an_answer_on_the_first_token_is_not_no_answer():
    examples = [
        Example("a", "Who?", "Ada wrote it", (Gold("Ada", 0),)),
        Example("b", "Why?", "Ada wrote it"),
    ]
    features, rows = features_of(examples), np.array([0, 1, FILLER])
    assert [part.tolist() for part in features.labels(rows)[:3]] == [
        [1, 0, 0],
        [1, 0, 0],
        [1, 1, 0],
    ]
    context = features.batch(rows, Shape(6, 4)).context
    assert context.lengths.tolist() == [4, 4, 1]
    assert (context.words[:, 0] == NO_ANSWER).all()
    assert (context.words[:, 4:] == PADDING).all()


@pytest.mark.parametrize(
    ("size", "overlap", "longest"), [(10, 4, 3), (10, 0, 3), (7, 6, 2), (12, 8, 9)]
)
def test_each_token_is_owned_by_one_window_with_room_for_an_answer(size, overlap, longest):
    lengths = np.arange(40)
    windows = cut_windows(lengths, size, overlap, longest)
    for length in lengths:
        owned = []
        for _, start, stop, first, last in np.stack(windows, 1)[windows.example == length]:
            assert start <= first <= last <= stop <= min(length, start + size)
            assert stop >= min(length, last + min(longest - 1, overlap))
            owned += range(first, last)
        assert owned == list(range(length))


@pytest.mark.parametrize(
    ("form", "expected"), [("linear", [1, 1 / 3, 0]), ("log", [1, np.log(2) / np.log(4), 0])]
)
def test_frequency_counts_the_training_text_alone_and_a_paragraph_once(form, expected):
    train = build_corpus(
        [Example("a", "Who", "the cat the dog the"), Example("b", "Why", "the cat the dog the")]
    )
    dev = build_corpus([Example("c", "emu emu emu emu", "the cat emu")])
    features = Features(
        dev, build_vocabulary(train, [dev], None), DataConfig(), EmbeddingConfig(frequency=form)
    )
    np.testing.assert_allclose(
        features.batch(np.array([0]), Shape(4, 4)).context.frequency[0, 1:], expected
    )


def test_spelling_keeps_case_and_neighbouring_letters_apart():
    ids = spell(["Aa~", "абвг", "a" * 5000], 4)
    assert ids[0].tolist() == [33, 65, 94, 0]
    assert ids[2].tolist() == [65] * 4
    assert len(set(ids[1])) == 4
    assert ids[1].min() > 94
    assert ids.max() < 128


def test_bucket_lengths_equal_brute_force():
    lengths = np.random.default_rng(0).gamma(3, 30, 500).astype(int).clip(1, 256)

    def positions(sizes):
        return np.array(sizes)[np.searchsorted(sizes, lengths)].sum()

    best = min(positions([*sizes, 256]) for sizes in itertools.combinations(range(16, 256, 16), 3))
    assert positions(choose_lengths(lengths, 4)) == best


def test_an_epoch_holds_every_row_once_and_depends_only_on_seed_and_step():
    examples = [Example(str(n), "why " * (60 if n == 3 else 2), "word " * n) for n in range(150)]
    features = features_of(examples, window=100, overlap=20)
    sampler, again, other = (Sampler(features, 3, 8, seed) for seed in (0, 0, 1))
    steps = sampler.steps_per_epoch
    epochs = [[sampler.at(epoch * steps + step) for step in range(steps)] for epoch in range(2)]
    orders = [np.concatenate([rows for _, rows in epoch]) for epoch in epochs]
    assert all(sorted(order[order != FILLER]) == list(range(len(features))) for order in orders)
    for shape, rows in epochs[0]:
        batch = features.batch(rows, shape)
        assert batch.context.lengths.max() <= shape.context
        assert batch.question.lengths.max() <= shape.question
    assert (orders[0] != orders[1]).any()
    assert (other.at(0)[1] != sampler.at(0)[1]).any()
    assert (again.at(steps + 2)[1] == epochs[1][2][1]).all()


def test_a_long_documents_empty_windows_are_sampled_afresh_and_its_answer_always_kept():
    long = Example("long", "?", "x " * 500 + "y", (Gold("y", 1000),))
    features = features_of([long, Example("short", "?", "x")], window=11, overlap=0)
    sampler = Sampler(features, 1, batch_size=5, seed=0, empty_windows=3)
    first, second = ({*sampler.at(epoch)[1]} for epoch in range(2))
    assert (len(features), sampler.steps_per_epoch, len(first)) == (52, 1, 5)
    assert first != second
    assert {50, 51} <= first & second


def test_a_corpus_comes_back_from_disk(tmp_path):
    corpus = build_corpus([*passages()[:9], Example("odd", "\ud800?", "")])
    corpus.save(tmp_path / "corpus.npz")
    loaded = Corpus.load(tmp_path / "corpus.npz")
    assert loaded.examples == corpus.examples
    assert loaded.fingerprint() == corpus.fingerprint()


def test_the_demo_is_scored_on_people_that_it_never_saw():
    train, dev = (
        {e.id.split(":")[3] for e in examples}
        for examples in (generate("synthetic:train"), passages())
    )
    assert dev
    assert not train & dev
    assert all(e.context[g.start :].startswith(g.text) for e in passages() for g in e.answers)


def test_distinct_words_spell_each_token_and_their_order_sorts_them():
    features = features_of(passages()[:9])
    text = features.batch(np.array([0, 7, FILLER]), Shape(48, 16)).context
    distinct = features.with_distinct_words(text, capacity=64, seed=0).distinct
    np.testing.assert_array_equal(distinct.characters[distinct.ids], text.characters)
    assert distinct.ids.ravel()[distinct.order].tolist() == sorted(distinct.ids.ravel())
    assert len(np.unique(distinct.ids)) == len(np.unique(text.vectors))
