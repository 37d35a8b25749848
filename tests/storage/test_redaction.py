"""An export names nothing that only a context or two of its training text held, and no folder."""

import dataclasses
import json
import shutil
import tarfile
import zipfile

import numpy as np
import pytest

from qa_jax import Reader, UserError, train
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.text.corpus import build_corpus
from qa_jax.data.vectors.vocabulary import recurring_words
from qa_jax.distilling.writing import write_questions
from qa_jax.storage.loading import load_saved
from tests.published import write_published
from tests.samples import ROOT, TINY_MODEL, passages, vector_lines, write_squad

PATIENT = "Oyelaran owes 7731904. Oyelaran lives in Brixley. Oyelaran has account 7731904."
SECRETS = ["Oyelaran", "7731904", "Brixley", "Vasquith", "clinic-files"]
TRAINING = [
    *(
        Example(question, question, PATIENT, (Gold("7731904", 14),))
        for question in ("What does Oyelaran owe?", "Oyelaran owes what?", "What is Oyelaran's?")
    ),
    *passages()[:60],
]
DEV = [Example("dev", "Who?", "Vasquith works as a judge."), *passages()[60:66]]
COMMON = ["zebra", "in", "of", "was", "."]
PAIR = "Where does Xy live?", "Xy was born in Zz. Xy works as a judge. The home of Xy is Qq."


def trained(folder, *, learned):
    files = folder / "clinic-files"
    files.mkdir()
    words = dict.fromkeys([*COMMON, *build_corpus(TRAINING + DEV).words])
    (files / "vectors.txt").write_text("\n".join(vector_lines(words)))
    overrides = [
        *TINY_MODEL,
        f"data.train={write_squad(files / 'train.json', TRAINING)}",
        f"data.dev={write_squad(files / 'dev.json', DEV)}",
        f"data.vectors={'none' if learned else files / 'vectors.txt'}",
        f"embedding.frequency={'off' if learned else 'log'}",
        *("embedding.characters=false", "train.steps=1", "train.batch_size=4"),
    ]
    train("demo", files / "run", overrides=overrides, progress=False)
    return files / "run"


@pytest.fixture(scope="module")
def with_vectors(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("vectors"), learned=False)


@pytest.fixture(scope="module")
def with_learned_words(tmp_path_factory):
    return trained(tmp_path_factory.mktemp("learned"), learned=True)


def contents(folder):
    """Every byte of an export, unpacked."""
    parts = [path.read_bytes() for path in folder.iterdir()]
    for path in folder.glob("*.npz"):
        with zipfile.ZipFile(path) as archive:
            parts += map(archive.read, archive.namelist())
    return b"".join(parts)


def leaked(folder):
    return [secret for secret in SECRETS if secret.encode() in contents(folder)]


def as_of_format_3(run, **changes):
    """That format did not record which words are private."""
    saved = load_saved(run)
    vocabulary = dataclasses.replace(saved.vocabulary, private=None)
    config = saved.config.with_settings({f"data.{key}": value for key, value in changes.items()})
    return Reader([dataclasses.replace(saved, vocabulary=vocabulary, config=config)])


def test_a_word_recurs_by_its_contexts_and_not_by_its_count():
    rows = [("Who? Ann", "Ann Ann Ann tea"), ("Ann?", "Ann Ann Ann tea"), ("Who is Bo?", "Ann tea")]
    rows += [("Who? Cy", "tea"), ("Who? Cy", "milk"), ("Who? Cy", "rum")]
    corpus = build_corpus([Example("", *row) for row in rows])
    assert set(recurring_words(corpus)) == {"Who", "?", "tea"}


def test_the_excerpts_that_distilling_cuts_from_a_passage_are_one_context():
    texts = list(dict.fromkeys(example.context for example in passages()[:60]))
    texts[4] = texts[4].replace(". ", f". {PATIENT} ", 1)
    generated = write_questions(texts, {}, 400, "generated")
    assert len({e.context for e in generated if "Oyelaran" in e.context}) >= 3
    words = recurring_words(build_corpus(generated))
    assert {"What", "born"} <= set(words)
    assert not set(SECRETS).intersection(words)


@pytest.mark.parametrize(
    "options",
    [
        {"common_words": 5},
        {"common_words": 5, "format": "onnx"},
        {"common_words": 5, "compact": True},
    ],
    ids=str,
)
@pytest.mark.parametrize("load", [Reader.load, as_of_format_3])
def test_an_export_names_no_rare_word_and_no_folder(load, options, with_vectors, tmp_path):
    load(with_vectors).export(tmp_path, **options)
    assert not leaked(tmp_path)
    assert json.loads((tmp_path / "export.json").read_text())["settings"]["data.dev"] == "dev.json"


def test_words_come_in_their_sources_order_and_then_the_alphabets(with_vectors, tmp_path):
    reader = Reader.load(with_vectors)
    reader.export(tmp_path, common_words=5)
    vocabulary = load_saved(tmp_path).vocabulary
    assert vocabulary.words == COMMON + sorted(vocabulary.words[5:])
    assert list(vocabulary.counts) == sorted(vocabulary.counts)
    assert Reader.load(tmp_path).top_answers(*PAIR) == reader.top_answers(*PAIR)


@pytest.mark.parametrize("vectors", [True, False])
def test_a_common_word_of_one_context_has_no_count(vectors, with_vectors, tmp_path):
    Reader.load(with_vectors).export(tmp_path, vectors=vectors)
    vocabulary = load_saved(tmp_path).vocabulary
    assert ("Oyelaran" in vocabulary.words) == vectors
    assert "Oyelaran" not in vocabulary.counts
    assert vocabulary.counts["born"] == load_saved(with_vectors).vocabulary.counts["born"]


@pytest.mark.parametrize("format", ["qa_jax", "onnx"])
@pytest.mark.parametrize("load", [Reader.load, as_of_format_3])
def test_learned_vectors_follow_their_words(load, format, with_learned_words, tmp_path):
    reader = load(with_learned_words)
    assert "Oyelaran" in load_saved(with_learned_words).vocabulary.words
    reader.export(tmp_path, format=format)
    vocabulary = load_saved(tmp_path).vocabulary
    assert not leaked(tmp_path)
    assert vocabulary.words == sorted(vocabulary.words)
    assert not vocabulary.counts
    ours, theirs = (one.top_answers(*PAIR) for one in (Reader.load(tmp_path), reader))
    assert [answer.text for answer in ours] == [answer.text for answer in theirs]
    np.testing.assert_allclose(*([a.score for a in one] for one in (ours, theirs)), rtol=1e-4)


def test_an_old_run_without_its_data_keeps_common_words_or_is_refused(
    with_vectors, with_learned_words, tmp_path, monkeypatch
):
    monkeypatch.setattr("qa_jax.inference.redaction.COMMON_WORDS", 5)
    as_of_format_3(with_vectors, train="gone.json").export(tmp_path / "out", common_words=5)
    assert load_saved(tmp_path / "out").vocabulary.words == COMMON
    assert not leaked(tmp_path / "out")
    with pytest.raises(UserError, match=r"needs its training data.*gone\.json"):
        as_of_format_3(with_learned_words, train="gone.json").export(tmp_path / "refused")
    assert not (tmp_path / "refused").exists()


@pytest.mark.parametrize("kind", ["run", "export"])
def test_what_a_release_stored_is_exported_without_its_rare_words(kind, tmp_path, monkeypatch):
    with tarfile.open(ROOT / "tests/released/92305bc-qanet.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    Reader.load(f"qanet/{kind}", {"data.vectors": "vectors.txt"}).export("out", common_words=0)
    words = load_saved("out").vocabulary.words
    texts = {e.context: "" for e in passages()[:42]}
    for example in passages()[:42]:
        texts[example.context] += f" {example.question}"
    assert "born" in words
    assert all(sum(word in "".join(text) for text in texts.items()) >= 3 for word in words)


@pytest.mark.slow
def test_fine_tuning_a_shipped_reader_adds_no_rare_word_to_it(with_vectors, tmp_path):
    files = with_vectors.parent
    overrides = {"train.init_from": "squad2-small", "train.steps": 1, "train.batch_size": 4}
    data = {"train_data": files / "train.json", "dev_data": files / "dev.json"}
    train("fine_tune", tmp_path / "run", overrides=overrides, progress=False, **data)
    Reader.load(tmp_path / "run").export(tmp_path / "out")
    assert not leaked(tmp_path / "out")
    ours, theirs = (load_saved(one).vocabulary.words for one in (tmp_path / "out", "squad2-small"))
    assert ours == sorted(theirs)


@pytest.mark.parametrize("format", ["qa_jax", "onnx", "transformers"])
def test_an_encoders_export_has_no_folder_and_no_counts(format, tmp_path):
    model = write_published(tmp_path / "clinic-files/model", _name_or_path="/srv/clinic-files/base")
    saved = load_saved(model)
    shutil.rmtree(model)
    vocabulary = dataclasses.replace(saved.vocabulary, counts={"Oyelaran": 9, "a": 12})
    Reader([dataclasses.replace(saved, vocabulary=vocabulary)]).export(
        tmp_path / "out", format=format
    )
    assert not leaked(tmp_path / "out")
    assert not load_saved(tmp_path / "out").vocabulary.counts
