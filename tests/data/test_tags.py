import os

import nltk
import pytest
import spacy

from qa_jax.data.prepared import load_corpus
from qa_jax.data.sources.examples import Example
from qa_jax.data.text import tags
from qa_jax.data.text.corpus import build_corpus
from qa_jax.data.text.tags import POS_TAGS, tag_corpus
from qa_jax.errors import UserError
from tests.samples import passages, write_squad

NER_MODEL = os.environ.get("QA_JAX_TEST_NER_MODEL", "en_core_web_sm")


@pytest.fixture
def ruler(tmp_path):
    model = spacy.blank("en")
    patterns = [{"label": "JOB", "pattern": "baker"}, {"label": "CITY", "pattern": "New York"}]
    model.add_pipe("entity_ruler").add_patterns(patterns)
    model.to_disk(tmp_path / "ruler")
    return str(tmp_path / "ruler")


def test_entities_are_numbered_by_label_and_empty_texts_pass(ruler):
    corpus = build_corpus(
        [Example("a", "", "A baker left New York"), Example("b", "New baker", "")]
    )
    assert tag_corpus(corpus, "ner", ruler).tolist() == [0, 2, 0, 1, 1, 0, 2]


def test_tags_are_computed_once(ruler, tmp_path, monkeypatch):
    sources = [str(write_squad(tmp_path / "data.json", passages()[:60]))]
    first = load_corpus(sources, ["ner"], ruler).tags["ner"]
    monkeypatch.setattr(tags, "entity_tags", None)
    assert first.any()
    assert (load_corpus(sources, ["ner"], ruler).tags["ner"] == first).all()


def test_a_missing_tagger_gives_the_command_that_installs_it(monkeypatch):
    corpus = build_corpus(passages()[:1])
    monkeypatch.setattr(nltk.data, "path", [])
    tags._pos_tagger.cache_clear()
    with pytest.raises(
        UserError, match=r"python -m nltk\.downloader averaged_perceptron_tagger_eng"
    ):
        tag_corpus(corpus, "pos", "")
    with pytest.raises(UserError, match="python -m spacy download en_absent"):
        tag_corpus(corpus, "ner", "en_absent")


@pytest.mark.taggers
def test_nltk_tags_a_word_in_its_sentence():
    corpus = build_corpus([Example("a", "Who?", "They want to permit it. I lost the permit.")])
    found = [POS_TAGS[number] for number in tag_corpus(corpus, "pos", "")]
    assert (found[3], found[9], found[-2:]) == ("VB", "NN", ["WP", "."])
    assert len(POS_TAGS) == 46
    assert set(POS_TAGS[1:]) == tags._pos_tagger().classes


@pytest.mark.taggers
def test_spacy_finds_entities():
    labels = ["", *sorted(spacy.load(NER_MODEL).get_pipe("ner").labels)]
    corpus = build_corpus([Example("a", "", "Barack Obama visited France in 2009.")])
    found = [labels[number] for number in tag_corpus(corpus, "ner", NER_MODEL)]
    assert len(labels) == 19
    assert found == ["PERSON", "PERSON", "", "GPE", "", "DATE", ""]


@pytest.mark.taggers
def test_worker_processes_give_the_tags_of_one(monkeypatch):
    corpus = build_corpus(passages()[:90])
    monkeypatch.setattr(tags, "_TEXTS_PER_JOB", 10)
    alone = [tag_corpus(corpus, kind, NER_MODEL).tolist() for kind in ("pos", "ner")]
    monkeypatch.setattr(tags, "_WORTH_PROCESSES", 0)
    assert [tag_corpus(corpus, kind, NER_MODEL).tolist() for kind in ("pos", "ner")] == alone
