import shutil

import numpy as np
import pytest

from qa_jax import Reader, UserError
from qa_jax.inference.reader import saved_readers
from qa_jax.storage.loading import load_saved
from tests.samples import passages, write_squad, write_vectors

TEXT = "Kamora keeps a zebra. Kamora works as a judge."


@pytest.mark.slow
def test_an_export_answers_alike_with_the_run_its_sources_and_the_cache_gone(
    tiny, cli, tmp_path, own_cache
):
    assert cli(*tiny, "--workdir", tmp_path / "run").code == 0
    expected = Reader.load(tmp_path / "run").top_answers("Who keeps a zebra?", TEXT)
    scores = cli("eval", "--checkpoint", tmp_path / "run").json()
    assert cli("export", "--checkpoint", tmp_path / "run", "--out", tmp_path / "made").code == 0
    shutil.rmtree(tmp_path / "run")
    shutil.rmtree(own_cache)
    (tmp_path / "vectors.txt").unlink()
    export = (tmp_path / "made").rename(tmp_path / "moved")

    assert {path.name for path in export.iterdir()} == {
        "README.md",
        "export.json",
        "vocabulary.npz",
        "weights.safetensors",
    }
    assert Reader.load(export).top_answers("Who keeps a zebra?", TEXT) == expected
    assert cli("eval", "--checkpoint", export, "--data", tmp_path / "dev.json").json() == scores
    assert all(
        part in (export / "README.md").read_text()
        for part in ("train.json", "dev.json", str(scores["f1"]))
    )
    assert "use another --workdir" in cli(*tiny, "--workdir", export).refusal()

    tuned = cli(
        "train",
        "--config",
        "fine_tune",
        *tiny[3:5],
        f"train.init_from={export}",
        "train.steps=1",
        "--workdir",
        tmp_path / "tuned",
    )
    assert tuned.code == 0
    (export / "weights.safetensors").write_bytes(b"cut")
    assert (
        "is damaged"
        in cli("ask", "--checkpoint", export, "-q", "Who?", export / "README.md").refusal()
    )


@pytest.mark.slow
def test_fine_tuning_starts_from_the_base_and_gives_new_words_their_vectors(tiny, cli, tmp_path):
    assert cli(*tiny, "--workdir", tmp_path / "base").code == 0
    own = write_squad(
        tmp_path / "own.json", [e._replace(context=e.context + " zebra") for e in passages()[60:70]]
    )
    command = [
        "train",
        "--config",
        "fine_tune",
        f"data.train={own}",
        f"data.dev={own}",
        f"train.init_from={tmp_path / 'base'}",
    ]
    assert cli(*command, "train.learning_rate=1e-5", "--workdir", tmp_path / "tuned").code == 0

    base, tuned = load_saved(tmp_path / "base"), load_saved(tmp_path / "tuned")
    assert (
        0
        < max(np.abs(tuned.weights[name] - array).max() for name, array in base.weights.items())
        < 1e-4
    )
    assert "zebra" not in base.vocabulary.words
    assert tuned.vocabulary.counts == base.vocabulary.counts
    written = [
        float(x) for x in (tmp_path / "vectors.txt").read_text().splitlines()[-1].split()[1:]
    ]
    assert tuned.vocabulary.vectors[tuned.vocabulary.words.index("zebra")] == pytest.approx(
        written, abs=2e-3
    )
    assert (
        "do not fit" in cli(*command, "model.width=16", "--workdir", tmp_path / "wider").refusal()
    )


def test_an_export_without_vectors_answers_alike_and_takes_no_other_source(tiny, cli, tmp_path):
    run, export, source = (tmp_path / name for name in ("run", "export", "vectors.txt"))
    assert cli(*tiny, "--workdir", run).code == 0
    assert cli("export", "--checkpoint", run, "--out", export, "--no-vectors").code == 0
    assert not load_saved(export).vocabulary.vectors.size
    assert load_saved(export).config.data.vectors == "vectors.txt"
    expected = Reader.load(run).top_answers("Who keeps a zebra?", TEXT)
    assert (
        Reader.load(export, {"data.vectors": source}).top_answers("Who keeps a zebra?", TEXT)
        == expected
    )
    with pytest.raises(UserError, match=r"no such file or folder: vectors\.txt"):
        Reader.load(export)
    (tmp_path / "other.txt").write_text(source.read_text().replace(" 0.", " 1."))
    for other in (tmp_path / "other.txt", None):
        with pytest.raises(UserError, match="vectors"):
            Reader.load(export, {"data.vectors": other})

    whole = tmp_path / "whole"
    assert cli("export", "--checkpoint", export, "--out", whole, f"data.vectors={source}").code == 0
    source.unlink()
    assert Reader.load(whole).top_answers("Who keeps a zebra?", TEXT) == expected


def test_a_compact_export_keeps_what_the_reader_takes_from_each_vector(tiny, cli, tmp_path):
    run, export, source = (tmp_path / name for name in ("run", "export", "vectors.txt"))
    write_vectors(source, width=50)
    assert cli(*tiny, "--workdir", run).code == 0
    command = ["export", "--checkpoint", run, "--out", export, "--compact", "--common-words=20"]
    assert cli(*command).code == 0
    assert np.load(export / "vocabulary.npz")["vectors"].shape == (20, 8)

    original, compact = load_saved(run), load_saved(export)
    words, counts = compact.vocabulary.words, original.vocabulary.counts
    assert min(counts[word] for word in words) == sorted(counts.values())[-20]
    projection = original.weights["embedding.projection.kernel"][:50]
    ours, theirs = (one.vocabulary.describe(words).vectors for one in (compact, original))
    np.testing.assert_allclose(ours @ projection, theirs @ projection, atol=0.03)

    def has_zebra(changes):
        (saved,) = saved_readers(Reader.load(export, changes))
        return saved.vocabulary.describe(["zebra"]).vectors.any()

    assert not has_zebra({})
    assert has_zebra({"data.vectors": source})
    source.unlink()
    base = f"train.init_from={export}"
    tuning = ["train", "--config", "fine_tune", *tiny[3:5], base, "train.steps=1"]
    assert cli(*tuning, "--workdir", tmp_path / "tuned").code == 0
    assert Reader.load(tmp_path / "tuned").answer("Who works?", TEXT, threshold=1).text
