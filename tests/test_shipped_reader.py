"""The readers that ship, on passages that were written for this test."""

import os

import pytest

from qa_jax import Reader
from qa_jax.config import load_recipe
from qa_jax.storage.loading import PRETRAINED, load_saved

VECTORS = os.environ.get("QA_JAX_TEST_VECTORS", "en_core_web_lg")
LIGHTHOUSE = (
    "The Skarne lighthouse was built in 1874 by the engineer Maren Holt. It stands 41 metres tall "
    "on a granite island off the coast of Norway. The lamp burned whale oil until 1921, when it "
    "was converted to electricity. The last keeper left in 1988 because the light had been "
    "automated."
)
BEES = (
    "Honey bees live in colonies of up to 60,000 workers. The workers collect nectar from flowers "
    "and store it in wax cells. A colony has a single queen, who lays about 1,500 eggs a day in "
    "summer. Beekeepers use smoke to calm the bees before opening a hive."
)
COMPANY = "Ada Kimura founded the company in 1998."
ONE_SENTENCE = [
    ("Who founded the company?", COMPANY, "Ada Kimura"),
    ("When was the company founded?", COMPANY, "1998"),
    ("Who sold the company?", COMPANY, ""),
    ("Where is the office?", "The office is in Lyon.", "Lyon"),
    ("What color is the car?", "The car is red.", "red"),
]
EXPECTED = [
    ("When was the Skarne lighthouse built?", LIGHTHOUSE, "1874"),
    ("Who built the lighthouse?", LIGHTHOUSE, "Maren Holt"),
    ("How tall is the lighthouse?", LIGHTHOUSE, "41 metres"),
    ("What did the lamp burn until 1921?", LIGHTHOUSE, "whale oil"),
    ("Why did the last keeper leave?", LIGHTHOUSE, "the light had been automated"),
    ("Who painted the bridge in Denmark?", LIGHTHOUSE, ""),
    ("What do the workers collect from flowers?", BEES, "nectar"),
    ("How many eggs does the queen lay a day?", BEES, "1,500"),
    ("What do beekeepers use to calm the bees?", BEES, "smoke"),
    ("In what year did wasps reach Australia?", BEES, ""),
]


@pytest.mark.parametrize("vectors", [None, pytest.param(VECTORS, marks=pytest.mark.taggers)])
def test_the_small_readers_answers_at_its_own_threshold(vectors):
    reader = Reader.load("squad2-small", {"data.vectors": vectors} if vectors else {})
    rows = [*EXPECTED, ("Who built the lihgthouse?", LIGHTHOUSE, "Maren Holt")]
    answers = reader.answer_many([row[:2] for row in rows])
    assert [answer.text for answer in answers] == [text for *_, text in rows]


def test_as_it_ships_the_small_reader_answers_from_one_sentence():
    answers = Reader.load("squad2-small").answer_many([row[:2] for row in ONE_SENTENCE])
    assert [answer.text for answer in answers] == [text for *_, text in ONE_SENTENCE]


@pytest.mark.parametrize("vectors", [True, False])
def test_the_small_readers_exports_hold_its_vectors_and_all_its_stages(vectors, tmp_path):
    Reader.load("squad2-small").export(tmp_path, vectors=vectors)
    saved = load_saved(tmp_path)
    assert len(saved.vocabulary.words) == 60_000
    assert "| Word vectors | pretrained, 60,000 words |" in (tmp_path / "README.md").read_text()
    assert [stage.name for stage in saved.provenance.stages] == [
        "spans",
        "abstaining",
        "paragraphs",
        "taught",
        "taught_paragraphs",
    ]


@pytest.mark.slow
def test_qanets_answers_at_its_own_threshold():
    answers = Reader.load("squad2-qanet").answer_many([row[:2] for row in EXPECTED])
    right = [text for *_, text in EXPECTED]
    right[2] = "41 metres tall"
    assert [answer.text for answer in answers] == right


def test_qanet_is_its_recipes_model_trained_on_all_of_its_recipes_stages():
    saved = load_saved("squad2-qanet")
    assert saved.config.model == load_recipe("qanet_cpu").model
    stages = {stage.name: stage.changes for stage in saved.provenance.stages}
    assert stages == load_recipe("qanet_cpu").stages


@pytest.mark.parametrize("name", ["squad2-qanet", "squad2-small"])
def test_each_is_small(name):
    assert sum(path.stat().st_size for path in (PRETRAINED / name).iterdir()) < 15e6
