"""Runs, exports and prepared data that released commits wrote. record.py made the archives."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from qa_jax import Reader
from qa_jax.inference.span_cleanup import clean_span
from qa_jax.storage.migrations import ADDED_SETTINGS
from qa_jax.storage.run import Run
from tests.samples import assert_same_state, passages, write_squad

STORED = [
    ("b65c216", "qanet"),
    ("c49b2e5", "qanet"),
    ("c49b2e5", "bidaf"),
    ("c49b2e5", "bert"),
    ("c49b2e5", "bert_bidaf"),
    ("92305bc", "qanet"),
    ("92305bc", "bidaf"),
    ("92305bc", "bert"),
    ("9617cf8", "qanet"),
    ("9617cf8", "doccano"),
    ("9617cf8", "taught"),
]


@pytest.fixture(params=STORED, ids="-".join)
def stored(request, tmp_path, monkeypatch):
    commit, reader = request.param
    with tarfile.open(Path(__file__).with_name(f"{commit}-{reader}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return Path(reader)


def expected(stored, key):
    return json.loads((stored / "expected.json").read_text())[key]


@pytest.mark.parametrize("kind", ["run", "export"])
def test_a_stored_reader_gives_the_answers_and_scores_that_it_gave(stored, kind, cli):
    pairs = [(example.question, example.context) for example in passages()[42:54]]
    answers = Reader.load(stored / kind).answer_many(pairs, threshold=1)
    compared = 0
    for answer, before, (_, context) in zip(
        answers, expected(stored, "answers"), pairs, strict=True
    ):
        # These barely trained readers gave stray punctuation, which is now trimmed or passed over.
        start, end = clean_span(context, before["start"], before["end"])
        if start < end:
            compared += 1
            assert (answer.start, answer.end) == (start, end)
            for key in ("score", "no_answer_probability"):
                assert getattr(answer, key) == pytest.approx(before[key], rel=1e-3)
    assert compared >= 6
    data = ["--data", "dev.json"] if kind == "export" else []
    scores, before = (
        cli("eval", "--checkpoint", stored / kind, *data).json(),
        expected(stored, "scores"),
    )
    # The scorer takes an answer of punctuation alone for an abstention, so those change its scores.
    keys = [key for key in before if compared == len(pairs) or key.endswith(("threshold", "total"))]
    assert [scores[key] for key in keys] == pytest.approx([before[key] for key in keys])
    afresh = write_squad(Path("afresh.json"), passages()[42:54])
    assert scores == pytest.approx(Reader.load(stored / kind).evaluate(afresh))


def test_a_stored_run_takes_no_setting_from_todays_defaults(stored):
    record = Run(stored / "run").record()
    supplied = record.config.settings().keys() - record.settings.keys()
    assert supplied <= ADDED_SETTINGS.keys()
    assert all(record.config.settings()[key] == ADDED_SETTINGS[key] for key in supplied)


@pytest.mark.slow
def test_an_unfinished_run_resumes_to_the_state_that_its_release_reached(stored, cli):
    command = ["train", *expected(stored, "command"), "--workdir"]
    assert "nothing to do" in cli(*command, stored / "run").out
    shutil.copytree(stored / "run", stored / "unfinished")
    shutil.rmtree(stored / "unfinished/checkpoints/4")
    step = Run(stored / "unfinished").checkpoints.steps()[-1]
    assert f"Resuming from step {step}" in cli(*command, stored / "unfinished").out
    assert_same_state(stored / "unfinished", stored / "run", tolerance=2e-4)


@pytest.mark.slow
@pytest.mark.parametrize(
    "stored", STORED[:-1], ids="-".join, indirect=True
)  # A teacher needs text.
def test_prepared_data_trains_and_scores_without_its_sources(stored, cli):
    for name in ("train.json", "dev.json", "vectors.txt", "doccano.jsonl"):
        Path(name).unlink(missing_ok=True)
    command = [*expected(stored, "command"), f"data.prepared={stored / 'prepared'}"]
    assert cli("train", *command, "--workdir", "new").code == 0
    assert cli("eval", "--checkpoint", "new").json()["total"] == 12
