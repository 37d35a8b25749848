import itertools

import jax
import numpy as np
import pytest
from nltk import edit_distance

from qa_jax.config import DataConfig, EmbeddingConfig
from qa_jax.data.batching.batch import Shape
from qa_jax.data.batching.features import FILLER, Features
from qa_jax.data.sources.examples import Example
from qa_jax.data.text.corpus import build_corpus
from qa_jax.data.text.spelling import corrections
from qa_jax.data.vectors.vocabulary import Vocabulary

KNOWN = Vocabulary(["Who", "founded", "funded", "the", "company", "?"], np.ones((6, 2)), {}, None)


def test_a_word_is_corrected_just_when_it_is_one_edit_away_and_starts_alike():
    words = ["".join(w) for size in (3, 4) for w in itertools.product("abc", repeat=size)]
    pairs = list(itertools.product(words, [*words[::2], "a", "ab", "abcab"]))
    corpus = build_corpus([Example("", typed, meant) for typed, meant in pairs])
    found = corrections(corpus, np.ones(len(corpus.words), bool))
    for number, (typed, meant) in enumerate(pairs):
        is_slip = edit_distance(typed, meant, transpositions=True) == 1 and typed[0] == meant[0]
        assert found.get(number) == ({0: corpus.words.index(meant)} if is_slip else None)


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("Who fuonded the compnay?", ["Who founded the company?", "Who fuonded the compnay?"]),
        ("Who funded the company?", ["Who funded the company?"] * 2),  # A word that is known.
        ("Who founded it in 1999?", ["Who founded it in 1999?"] * 2),
        ("Is Kimura Kimuro?", ["Is Kimura Kimura?", "Is Kimuro Kimuro?"]),
        ("Who, who, who, who, fuonded?", ["Who, who, who, who,"] * 2),  # Past max_question.
    ],
)
def test_a_question_is_read_by_the_words_of_each_context(typed, read):
    contexts = ["Kimura founded the company in 1998.", "Kimuro left."]
    asked = zip([typed, typed, *read], contexts * 2, strict=True)
    corpus = build_corpus([Example("", *pair) for pair in asked])

    def batch(rows, *, respell):
        data = DataConfig(respell=respell, max_question=8)
        features = Features(corpus, KNOWN, data, EmbeddingConfig())
        return features.batch(np.array([*rows, FILLER]), Shape(16, 8))

    jax.tree.map(
        np.testing.assert_array_equal, batch([0, 1], respell=True), batch([2, 3], respell=False)
    )
