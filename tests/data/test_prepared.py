import json

import pytest

from qa_jax.config import DataConfig
from qa_jax.data.prepared import prepare
from qa_jax.data.sources.examples import Example, Gold
from tests.samples import assert_same_state, finish, passages, start, write_squad

WITHOUT_TEXT_LIBRARIES = """
import sys
sys.modules.update(spacy=None, nltk=None, tensorflow_datasets=None, dateutil=None, text_to_num=None)
from qa_jax.cli import main
run = sys.argv[-1]
sys.exit(main() or main(["eval", "--checkpoint", run, "--data=extra.json", f"--out={run}/out"]))
"""


@pytest.mark.slow
def test_a_prepared_folder_stands_alone_and_gives_the_same_run(tiny, cli, tmp_path):
    extra = write_squad(tmp_path / "extra.json", passages()[60:67])
    assert cli("prepare", *tiny[1:], f"data.extra={extra}", "--out", tmp_path / "made").code == 0
    assert cli(*tiny, "--workdir", tmp_path / "direct").code == 0
    for path in (*tmp_path.glob("*.json"), tmp_path / "vectors.txt"):
        path.unlink()
    moved, run = (tmp_path / "made").rename(tmp_path / "moved"), tmp_path / "run"

    finish(
        start(
            *tiny,
            f"data.prepared={moved}",
            "--workdir",
            run,
            program=("-c", WITHOUT_TEXT_LIBRARIES),
        )
    )
    assert (
        "cannot read" in cli("eval", "--checkpoint", run, "--data", "mistyped/extra.json").refusal()
    )
    assert_same_state(run, tmp_path / "direct")
    assert len(json.loads((run / "out/predictions.json").read_text())) == 7
    assert (
        "embedding.pos"
        in cli(
            *tiny, f"data.prepared={moved}", "embedding.pos=binary", "--workdir", tmp_path / "x"
        ).refusal()
    )


def test_prepare_reports_repairs_every_time_and_overwrites_nothing(tiny, cli, tmp_path):
    untidy = [
        Example("m", "?", "one two", (Gold("two", 0),)),
        Example("x", "?", "one", (Gold("six", 0),)),
    ]
    sources = (
        f"data.train={tmp_path / 'train.json'},{write_squad(tmp_path / 'untidy.json', untidy)}"
    )
    for name in ("first", "cached"):
        summary = cli("prepare", *tiny[1:], sources, "--out", tmp_path / name).err
        assert all(
            part in summary for part in ("44 questions", "1 repaired", "'m'", "1 left out", "'x'")
        )
    assert "already exists" in cli("prepare", *tiny[1:], "--out", tmp_path / "first").refusal()


def test_a_sheet_in_which_nobody_has_written_an_answer_is_refused(tiny, cli, tmp_path):
    (tmp_path / "a.csv").write_text("question,context,answer\nWho?,Ada left.,\nWhen?,Bo came.,\n")
    finished = cli(*tiny, f"data.train={tmp_path / 'a.csv'}", "--workdir", tmp_path / "run")
    assert "no question of data.train has an answer" in finished.refusal()


def test_the_cache_follows_content_and_is_rebuilt_when_damaged(tiny, tmp_path, own_cache, caplog):
    data = DataConfig(
        train=str(tmp_path / "train.json"),
        dev=str(tmp_path / "dev.json"),
        vectors=str(tmp_path / "vectors.txt"),
    )
    before = prepare(data, [])
    for path in (*own_cache.rglob("*.npz"), *own_cache.rglob("*.bin")):
        path.write_bytes(path.read_bytes()[:50])
    after = prepare(data, [])
    assert "Rebuilding part of the cache" in caplog.text
    assert after.train.fingerprint() == before.train.fingerprint()
    assert (after.vocabulary.vectors == before.vocabulary.vectors).all()

    write_squad(tmp_path / "train.json", passages()[:5])
    assert len(prepare(data, []).train) == 5


@pytest.mark.parametrize("setting", ["train.teacher=squad2-small", "data.varied=0.3"])
def test_what_needs_the_text_is_not_prepared(setting, cli, tmp_path):
    finished = cli("prepare", "--config=demo", "--out", tmp_path / "data", setting)
    assert "need text" in finished.refusal()
    assert not (tmp_path / "data").exists()
