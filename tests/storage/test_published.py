"""Published models: from a folder, and from a hub on this machine."""

import dataclasses
import hashlib
import http.server
import json
import shutil

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy

from qa_jax import Reader, UserError
from qa_jax.config import load_recipe
from qa_jax.data.hub import is_hub_name
from qa_jax.inference.decoder import WindowLogits
from qa_jax.storage.loading import load_saved
from qa_jax.storage.run import Run
from qa_jax.training.run_setup import new_settings
from tests.published import change_weights, write_published, write_with_slot
from tests.samples import assert_same_state, finish, passages, serving, start

QUESTION, TEXT = passages()[0].question, passages()[0].context


@pytest.fixture
def model(tmp_path):
    return write_published(tmp_path / "model")


@pytest.fixture
def training(tiny):
    files = [argument for argument in tiny if argument.startswith(("data.train", "data.dev"))]
    return [*files, "data.buckets=1", "train.steps=2", "train.batch_size=4"]


@pytest.fixture
def hub(model, monkeypatch, tmp_path):
    """Serves `model` as tiny/reader, to commands started as processes of their own."""
    commit = "1" * 40
    files = {path.name: path.read_bytes() for path in model.iterdir()}
    files["pytorch_model.bin"] = b"Never fetched."
    ids = {name: hashlib.sha1(content).hexdigest() for name, content in files.items()}
    tree = [{"type": "file", "path": n, "size": len(files[n]), "oid": ids[n]} for n in files]
    asked = []

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path.partition("?")[0])
            name = asked[-1].rpartition("/")[2]
            described = tree if "/tree/" in self.path else {"id": "tiny/reader", "sha": commit}
            content = files.get(name) or json.dumps(described).encode()
            is_gated = "/tiny/gated" in self.path
            self.send_response(200 if "/tiny/reader" in self.path else 403 if is_gated else 404)
            self.send_header("X-Error-Code", "GatedRepo" * is_gated)
            self.send_header("Content-Length", str(len(content)))
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", ids.get(name, commit))
            self.end_headers()
            self.wfile.write(content * (self.command == "GET"))

        do_HEAD = do_GET

        def log_message(self, *_):
            pass

    monkeypatch.setenv("HF_HOME", str(tmp_path / "hub"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "0")
    with serving(Handler) as address:
        monkeypatch.setenv("HF_ENDPOINT", address)
        yield asked


@pytest.mark.slow
def test_a_hub_name_answers_as_its_folder_does(hub, model, tmp_path):
    (tmp_path / "a.txt").write_text(TEXT)
    ask = ["ask", tmp_path / "a.txt", "-q", QUESTION, "--json", "--threshold=1", "--checkpoint"]
    found = json.loads(finish(start(*ask, "tiny/reader")).splitlines()[-1])
    expected = Reader.load(model).answer(QUESTION, TEXT, threshold=1)
    assert (found["text"], found["score"]) == (expected.text, pytest.approx(expected.score))
    assert "model.safetensors" in str(hub)
    assert "pytorch_model.bin" not in str(hub)
    assert finish(start(*ask, "tiny/raeder"), 1).startswith("error: tiny/raeder does not exist")


@pytest.mark.slow
def test_a_gated_model_is_said_to_need_a_token(hub, tmp_path):
    output = finish(start("export", "--checkpoint", "tiny/gated", "--out", tmp_path / "out"), 1)
    assert "tiny/gated is a gated model" in output
    assert "HF_TOKEN" in output


@pytest.mark.slow
def test_a_revision_is_resolved_once_and_every_file_comes_from_its_commit(hub, tmp_path):
    command = ["export", "--checkpoint=tiny/reader@v2", "--out", tmp_path / "out"]
    finish(start(*command))
    assert [path for path in hub if "v2" in path] == ["/api/models/tiny/reader/revision/v2"]
    assert all("1" * 40 in path for path in hub if "/resolve/" in path)


def test_a_name_is_a_path_only_if_that_path_exists(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "deepset/mine").mkdir(parents=True)
    assert is_hub_name("deepset/roberta-base-squad2")
    assert is_hub_name("distilbert-base-cased-distilled-squad")
    assert not is_hub_name("deepset/mine")
    with pytest.raises(UserError, match=r"deepset/mien does not exist as a path.*Hugging Face hub"):
        Reader.load("deepset/mien")


@pytest.mark.parametrize(
    "path", ["./a/b", "a/b/c", "a/b/", "/a/b", "~/a", "../a", "runs/a", "trials/a"]
)
def test_what_cannot_be_a_hub_name_is_never_looked_up(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "trials/earlier").mkdir(parents=True)
    (tmp_path / "trials/earlier/run.json").touch()
    with pytest.raises(UserError, match=r"does not exist$"):
        Reader.load(path)


@pytest.mark.parametrize(
    ("name", "slot", "threshold"), [("tuned-on-squad1", 1, 0.5), ("tuned-on-squad2", -1, 1.0)]
)
def test_a_reader_abstains_only_if_its_weights_have_learned_to(name, slot, threshold, tmp_path):
    saved = load_saved(write_with_slot(tmp_path / name, slot))
    assert (saved.threshold, saved.provenance.learned_to_abstain) == (threshold, slot > 0)


def test_a_model_is_probed_once(model, own_cache, monkeypatch):
    expected = load_saved(model).threshold
    monkeypatch.delattr("qa_jax.storage.published._best_log_odds")
    assert load_saved(shutil.copytree(model, model.with_name("copy"))).threshold == expected


@pytest.mark.parametrize("at", [0, 200, 225, 290, 480])
def test_an_answer_of_a_hundred_tokens_is_whole_wherever_it_lies(at, model):
    class Pointing:
        def logits(self, features):
            for row, (first, stop) in enumerate(zip(*features.windows[1:3], strict=True)):
                tokens = np.array([-1, *range(first, stop)])
                yield row, WindowLogits(9.0 * (tokens == at), 9.0 * (tokens == at + 99))

    reader = Reader.load(model)
    (member,) = reader._members
    member.predictor = dataclasses.replace(member.predictor, engine=Pointing())
    answer = reader.answer("Who?", "a " * 600)
    assert (answer.start, len(answer.text.split())) == (2 * at, 100)


def test_the_format_of_transformers_keeps_the_threshold_and_settings(model, tmp_path, caplog):
    reader = Reader.load(model, {"data.max_answer": 7, "data.window": 200, "data.respell": True})
    reader.threshold = 0.2
    reader.export(folder := tmp_path / "out", format="transformers")
    reader.export(tmp_path / "own")
    ours, expected = load_saved(folder), load_saved(tmp_path / "own")
    assert (ours.threshold, ours.config.data.max_answer) == (0.2, 7)
    assert (ours.config, ours.provenance) == (expected.config, expected.provenance)
    assert "| 0.2 |" in (folder / "README.md").read_text()

    change_weights(folder, lambda name, array: (name, array * np.float32(1.001)))
    assert load_saved(folder).threshold == load_saved(model).threshold
    assert "written for other weights" in caplog.text


def test_old_names_no_prefix_and_narrow_types_load_alike(model):
    expected = load_saved(model).weights

    def aged(name, array):
        name = name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")
        return name.removeprefix("bert."), array.astype(ml_dtypes.bfloat16)

    change_weights(model, aged)
    for name, array in load_saved(model).weights.items():
        assert array.dtype == np.float32
        np.testing.assert_array_equal(array, expected[name].astype(ml_dtypes.bfloat16))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "xlnet"}, "model_type 'xlnet'; what can be read is bert, roberta"),
        ({"hidden_act": "relu"}, "hidden_act 'relu'"),
        ({"position_embedding_type": "relative_key"}, "'relative_key'"),
        ({"head": False}, "has not learned to answer questions"),
        ({"num_hidden_layers": 3}, "lack 'encoder.layer.2"),
        ({"vocab_size": 9}, "its model 9"),
        ({"vocab_size": "111"}, "vocab_size is '111', not a whole number"),
        ({"num_attention_heads": 0}, "num_attention_heads is 0"),
        ({"intermediate_size": 8}, "do not fit"),
    ],
)
def test_a_model_that_we_cannot_run_is_refused_by_name(changes, message, tmp_path):
    with pytest.raises(UserError, match=message):
        Reader.load(write_published(tmp_path, **changes))


@pytest.mark.parametrize("name", ["config.json", "vocab.txt", "model.safetensors"])
def test_a_missing_or_cut_file_is_refused(name, model):
    (model / name).write_bytes((model / name).read_bytes()[:20])
    with pytest.raises(UserError, match=model.name):
        Reader.load(model)
    (model / name).unlink()
    with pytest.raises(UserError, match=model.name):
        Reader.load(model)


def test_weights_of_a_type_that_numpy_lacks_are_refused(model):
    change_weights(model, lambda name, array: (name, array.astype(ml_dtypes.float8_e4m3fn)))
    with pytest.raises(UserError, match="float32, float16 or bfloat16"):
        load_saved(model)


@pytest.mark.parametrize(
    ("recipe", "rate"), [("fine_tune", 3e-5), ("reports/bert_bidaf", 3e-5), ("bert", 5e-5)]
)
def test_only_a_recipe_for_a_whole_encoder_sets_its_rate(recipe, rate, model):
    config, _ = new_settings(load_recipe(recipe), {"train.init_from": model})
    assert config.train.learning_rate == rate


def test_a_window_past_the_encoders_positions_is_refused(model):
    with pytest.raises(UserError, match="at most 512"):
        Reader.load(model, ["data.window=449"])


@pytest.mark.slow
def test_a_published_reader_is_scored_exported_and_fine_tuned(training, cli, tmp_path):
    model, export, run = (tmp_path / name for name in ("model", "export", "run"))
    before = load_saved(write_published(model, "roberta")).weights
    scoring = ["eval", "--data", tmp_path / "dev.json", "--no-abstain", "--checkpoint"]
    scores = cli(*scoring, model, "--out", tmp_path / "out").json()
    assert "\u0120" not in (tmp_path / "out/report.html").read_text()
    assert cli("export", "--checkpoint", model, "--out", export).code == 0
    shutil.rmtree(model)  # All that follows must do without it.
    assert cli(*scoring, export).json() == scores

    command = ["train", "--config", "fine_tune", "--workdir", run, f"train.init_from={export}"]
    assert "leave out model.encoder" in cli(*command, *training, "model.encoder=x").refusal()
    prepare = ["prepare", "--config", "fine_tune", "--out", tmp_path / "prepared", command[-1]]
    assert cli(*prepare, *training).code == 0
    assert cli(*command, *training, f"data.prepared={tmp_path / 'prepared'}").code == 0
    # Two of Adam's steps at the encoder's rate, not at the recipe's 5e-4.
    after = load_saved(run).weights
    assert 1e-6 < max(np.abs(after[name] - before[name]).max() for name in before) < 1e-4
    assert Reader.load(run).answer(QUESTION, TEXT, threshold=1).text


@pytest.mark.slow
def test_a_frozen_encoder_is_stored_once_and_resumes_unchanged(model, training, cli, tmp_path):
    data = [*training, f"model.encoder={model}", "model.width=8", "train.checkpoint_every=1"]
    prepare = ["prepare", "--config", "reports/bert_bidaf", "--out", tmp_path / "prepared"]
    assert cli(*prepare, *data).code == 0
    prepared = f"data.prepared={tmp_path / 'prepared'}"
    train = ["train", "--config", "reports/bert_bidaf", *data, prepared, "--workdir"]
    assert cli(*train, tmp_path / "whole").code == 0
    _, average, state = Run(tmp_path / "whole").checkpoints.restore_newest()
    for name, array in load_saved(model).weights.items():
        if name.startswith("encoder."):
            np.testing.assert_array_equal(average[name.replace("encoder", "frozen")], array)
    assert not any("frozen" in name for name in state)

    shutil.copytree(tmp_path / "whole", tmp_path / "resumed")
    shutil.rmtree(tmp_path / "resumed/checkpoints/2")
    shutil.rmtree(model)
    assert "Resuming from step 1" in cli(*train, tmp_path / "resumed").out
    assert_same_state(tmp_path / "whole", tmp_path / "resumed")
    other = cli("train", "--config", "demo", prepared, "--workdir", tmp_path / "other")
    assert "another reader's tokens" in other.refusal()


@pytest.mark.parametrize("override", ["data.vectors=glove", "embedding.pos=binary"])
def test_features_of_whole_words_are_refused(override, model, training, cli, tmp_path):
    command = ["prepare", "--config", "bert", "--out", tmp_path / "out", f"model.encoder={model}"]
    assert override.partition("=")[0] in cli(*command, *training, override).refusal()


def test_the_bert_recipe_starts_from_the_published_weights(training, cli, tmp_path):
    model = write_published(tmp_path / "bare", head=False)
    command = ["train", "--config", "bert", f"model.encoder={model}", *training]
    assert cli(*command, "--workdir", tmp_path / "run").code == 0
    ours = load_saved(tmp_path / "run").weights
    theirs = safetensors.numpy.load_file(model / "model.safetensors")
    layer = "bert.encoder.layer.1"
    expected = {
        "words": theirs["bert.embeddings.word_embeddings.weight"],
        "norm.scale": theirs["bert.embeddings.LayerNorm.weight"],
        "layers.1.expand.kernel": theirs[f"{layer}.intermediate.dense.weight"].T,
        "layers.1.qkv.bias": np.concatenate(
            [theirs[f"{layer}.attention.self.{part}.bias"] for part in ("query", "key", "value")]
        ),
    }
    for name, array in expected.items():  # Two of Adam's steps at 5e-5 away, at most.
        np.testing.assert_allclose(ours[f"encoder.{name}"], array, atol=2e-4)
