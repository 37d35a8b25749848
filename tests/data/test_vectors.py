import dataclasses
import gzip

import numpy as np
import pytest
import spacy

from qa_jax.data.batching.batch import UNKNOWN
from qa_jax.data.sources.examples import Example
from qa_jax.data.text.corpus import build_corpus
from qa_jax.data.vectors.index import open_vectors
from qa_jax.data.vectors.vocabulary import Vocabulary, build_vocabulary
from qa_jax.errors import UserError
from tests.samples import write_vectors

GLOVE = "the 1 2\n. . . 3 4\nat\u00a0home 5 6\nParis 7 8\nparis 9 10\nthe 0 0"
CORPUS = build_corpus([Example("a", "Who lives in Qqq?", "The baker lives in Port")])


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("glove.txt", GLOVE.encode()),
        ("word2vec.txt", ("6 2\n" + GLOVE.replace("\n", " \n")).encode()),
        ("windows.txt", (GLOVE + "\n\n").replace("\n", "\r\n").encode("utf-8-sig")),
        ("stray bytes.txt", b"\x96 0 0\n" + GLOVE.encode()),
        ("glove.txt.gz", gzip.compress(GLOVE.encode())),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_text_files_are_read_with_spaces_in_words_and_a_lower_case_fallback(
    tmp_path, name, content
):
    (tmp_path / name).write_bytes(content)
    words = ["the", ". . .", "at\u00a0home", "Paris", "PARIS", "."]
    found, vectors = open_vectors(str(tmp_path / name)).look_up(words)
    assert found.tolist() == [True] * 5 + [False]
    assert vectors.tolist() == [[1, 2], [3, 4], [5, 6], [7, 8], [9, 10]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"3 2\na 1 2", "promises 3"),
        (b"a 1 2\nb 1", "line 2"),
        (b"a 1 nan", "line 1"),
        (b"2 3\n\xff\xfe", "binary"),
    ],
)
def test_a_bad_file_is_refused(tmp_path, content, message):
    (tmp_path / "bad.txt").write_bytes(content)
    with pytest.raises(UserError, match=message):
        open_vectors(str(tmp_path / "bad.txt"))


def test_a_changed_byte_in_the_cached_table_is_noticed(tmp_path, own_cache):
    (source := tmp_path / "glove.txt").write_text(GLOVE)
    open_vectors(str(source))
    table = next(own_cache.rglob("table.bin"))
    table.write_bytes(b"\1" + table.read_bytes()[1:])
    with pytest.raises(UserError, match="run again to rebuild"):
        open_vectors(str(source)).look_up(["the"])
    assert open_vectors(str(source)).look_up(["the"])[1].tolist() == [[1, 2]]


def test_a_spacy_model_supplies_vectors(tmp_path):
    model = spacy.blank("en")
    model.vocab.set_vector("baker", np.float32([1, 2, 3]))
    model.to_disk(tmp_path / "model")
    found, vectors = open_vectors(str(tmp_path / "model")).look_up(["nurse", "baker"])
    assert (found.tolist(), vectors.tolist()) == ([False, True], [[1, 2, 3]])


def test_a_new_word_gets_its_vector_while_the_source_is_at_hand(tmp_path, caplog):
    source = write_vectors(tmp_path / "vectors.txt")
    vocabulary = build_vocabulary(CORPUS, [], str(source))
    facts = vocabulary.describe(["Zebra", "Qqq", "baker"])
    assert (facts.ids == UNKNOWN).tolist() == [False, True, False]
    assert not facts.vectors[1].any()
    written = np.float16(source.read_text().splitlines()[-1].split()[1:])
    np.testing.assert_array_equal(facts.vectors[0], written)

    source.unlink()
    assert (
        dataclasses.replace(vocabulary).describe(["Zebra", "BAKER"]).ids == UNKNOWN
    ).tolist() == [True, False]
    assert "no pretrained vector" in caplog.text


def test_eight_bit_vectors_are_within_half_a_step(tmp_path):
    vocabulary = build_vocabulary(CORPUS, [], str(write_vectors(tmp_path / "vectors.txt")), bits=8)
    vocabulary.save(tmp_path / "vocabulary.npz")
    exact = vocabulary.vectors.astype(float)
    error = np.abs(Vocabulary.load(tmp_path / "vocabulary.npz").vectors - exact).max(1)
    assert 0 < (error / np.abs(exact).max(1)).max() < 1 / 254 + 2**-10
