"""All that commit 92305bc made public, as record_names.py listed it, and a program that uses it."""

import json
from pathlib import Path

import pytest

import qa_jax
from qa_jax import Collection, Passage, Reader, pipeline, write_report
from tests.inference.test_reader import FACTS
from tests.released.record_names import surface
from tests.samples import TINY_MODEL, passages

RELEASED = json.loads(Path(__file__).with_name("92305bc-names.json").read_text())
WHEN = "When was Dorfiju born?"


@pytest.fixture(scope="module")
def today():
    return surface()


def test_each_call_takes_what_it_took(today):
    def positional(parameters):
        return [name for name, kind, _ in parameters if kind.startswith("POSITIONAL")]

    def required(parameters):
        return {name for name, kind, needed in parameters if needed and "VAR" not in kind}

    for name, then in RELEASED["calls"].items():
        now = today["calls"][name]
        assert positional(now)[: len(positional(then))] == positional(then), name
        assert {own for own, *_ in then} <= {own for own, *_ in now}, name
        assert required(now) <= required(then), name


def test_the_flags_settings_and_recipes_remain(today):
    assert len(RELEASED["flags"]) > 9
    for command, flags in RELEASED["flags"].items():
        assert set(flags) <= set(today["flags"][command]), command
    for reader, defaults in RELEASED["defaults"].items():
        assert defaults.items() <= today["defaults"][reader].items(), reader
    assert set(RELEASED["recipes"]) <= set(today["recipes"])


def test_a_program_that_answers(demo_run, tmp_path):
    rows = [{"question": WHEN, "context": FACTS, "answer": "1931"}]
    Reader.load(demo_run).export(tmp_path / "export", common_words=0, format="qa_jax")
    reader = Reader.load(tmp_path / "export", {"data.max_answer": 9})
    assert reader.evaluate(rows, threshold=None, tune_threshold=False)["f1"] == 100
    assert write_report(reader, tmp_path / "report", rows)["f1"] == 100
    assert pipeline("question-answering", demo_run)(WHEN, FACTS)["answer"] == "1931"

    collection = Collection(reader, lambda question, k: [Passage(FACTS, "facts", 7)], passages=3)
    found = collection.answer(WHEN, threshold=None)
    assert (found.passage[found.start : found.end], found.file, found.page) == ("1931", "facts", 7)
    assert found.to_dict()["sentence"] == "Dorfiju was born in 1931."
    assert collection.search(WHEN)[0].text == FACTS
    assert collection.top_answers(WHEN, 1)[0].document == 0
    assert collection.evaluate(rows)["search_recall"] == 100


@pytest.mark.slow
def test_a_program_that_trains(tmp_path):
    rows = [
        {"question": e.question, "context": e.context, "answers": [g.text for g in e.answers]}
        for e in passages()[:12]
    ]
    scored = {}
    reader = qa_jax.train(
        "demo",
        tmp_path / "run",
        overrides=[*TINY_MODEL, "train.steps=2", "train.batch_size=4"],
        train_data=rows,
        dev_data=rows,
        on_score=scored.__setitem__,
        progress=False,
    )
    assert reader.evaluate()["f1"] == scored[2]["f1"]
