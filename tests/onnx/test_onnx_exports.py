"""Readers as ONNX exports: every kind of reader, and every way of using one."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import tokenizers

import qa_jax
from qa_jax import Reader, UserError
from qa_jax.data.batching.batch import Shape, named_arrays
from qa_jax.data.batching.pairs import join
from qa_jax.onnx import readers
from qa_jax.onnx.readers import reader_graph
from qa_jax.testing import _subject
from tests.models import test_contract as contract
from tests.published import write_published
from tests.samples import finish, passages, start, write_squad

PAIRS = [(example.question, example.context) for example in passages()[:12]]
KINDS = "BiDAF QANet QANetXL TransformerXL BertBiDAF StockLayers Electra Deberta ModernBert"


@pytest.fixture(scope="module")
def export(demo_run, tmp_path_factory):
    Reader.load(demo_run).export(folder := tmp_path_factory.mktemp("onnx"), format="onnx")
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS.split())
def test_one_graph_gives_a_readers_logits_at_any_batch_and_length(kind):
    case = getattr(contract, f"Test{kind}")
    subject = _subject(case.config, case.encoder)
    subject.features.vectors = subject._vectors
    model = reader_graph(subject.reader, subject.weights, subject.features)
    session, expected = onnxruntime.InferenceSession(model.SerializeToString()), subject.logits()
    for rows, shape in ((np.array([4]), Shape(2, 1)), (np.arange(5), Shape(61, 19))):
        batch = subject._batch(rows, shape)
        pair = join(batch, case.encoder, sum(shape) + case.encoder.separators)
        mask = np.arange(pair.ids.shape[1]) < pair.lengths[:, None]
        arrays = {"input_ids": pair.ids, "attention_mask": mask, "token_type_ids": pair.segments}
        arrays |= named_arrays(batch)
        inputs = {
            given.name: arrays[given.name].astype(np.int64 if "int" in given.type else np.float32)
            for given in session.get_inputs()
        }
        found = np.array(session.run(["start_logits", "end_logits"], inputs))
        if "input_ids" in inputs:
            found = np.take_along_axis(found, pair.context[None], 2)
        for at, (row, length) in enumerate(zip(rows, batch.context.lengths, strict=True)):
            np.testing.assert_allclose(found[:, at, :length], expected[:, row, :length], atol=1e-4)


@pytest.mark.parametrize("family", ["bert", "roberta"])
def test_an_encoders_export_runs_with_none_of_our_code(family, tmp_path):
    reader = Reader.load(write_published(tmp_path / "model", family))
    reader.export(tmp_path / "out", format="onnx")
    assert json.loads((tmp_path / "out/config.json").read_text())["model_type"] == family

    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "out/tokenizer.json"))
    tokenizer.enable_padding()
    encoded = tokenizer.encode_batch(PAIRS[::6])
    session = onnxruntime.InferenceSession(tmp_path / "out/model.onnx")
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    inputs = {i.name: [getattr(e, fields[i.name]) for e in encoded] for i in session.get_inputs()}
    assert ("token_type_ids" in inputs) == (family == "bert")
    (member,) = reader._members
    expected = member.predictor.logits(member.features(passages()[:12:6]))
    found = np.stack(session.run(["start_logits", "end_logits"], inputs), 1)
    for logits, encoding, ours in zip(found, encoded, expected, strict=True):
        kept = [at == 0 or side == 1 for at, side in enumerate(encoding.sequence_ids)]
        np.testing.assert_allclose(logits[:, kept], ours, atol=1e-4)


def test_an_export_answers_as_its_source_alone_and_in_an_ensemble(demo_run, export):
    expected = Reader.load(demo_run).answer_many(PAIRS)
    for found in (Reader.load(export), Reader.load([export, demo_run])):
        for ours, theirs in zip(found.answer_many(PAIRS), expected, strict=True):
            assert (ours.text, ours.score) == (theirs.text, pytest.approx(theirs.score, abs=1e-4))
    assert Reader.load(export).answer("", "").text == ""


@pytest.mark.slow
def test_answering_from_an_export_never_imports_jax(export, tmp_path):
    data, (question, text) = write_squad(tmp_path / "data.json", passages()[:6]), PAIRS[0]
    (document := tmp_path / "text.txt").write_text(text)
    script = f"""
import sys
sys.modules.update(dict.fromkeys(["jax", "flax", "optax", "orbax"]))
import qa_jax, qa_jax.server.app
from qa_jax.cli import main
export, data, document = {str(export)!r}, {str(data)!r}, {str(document)!r}
assert main(["ask", "--checkpoint", export, document, "-q", {question!r}]) == 0
assert main(["predict", "--checkpoint", export, "--data", data]) == 0
assert main(["eval", "--checkpoint", export, "--data", data, "--out", {str(tmp_path)!r}]) == 0
assert main(["predict", *["--checkpoint", export] * 2, "--data", data]) == 0
print(qa_jax.pipeline(model=export)({question!r}, {text!r})["answer"])
"""
    output = finish(start(script, program=["-c"]))
    assert output.splitlines()[-1] == Reader.load(export).answer(question, text, threshold=1).text


def test_eight_bits_are_a_quarter_of_the_size_and_both_scores_are_printed(
    cli, tmp_path, monkeypatch
):
    monkeypatch.setattr(readers, "_SMALLEST_QUANTISED", 2**8)
    model, data = (
        write_published(tmp_path / "model"),
        write_squad(tmp_path / "d.json", passages()[:6]),
    )
    command = ["export", "--checkpoint", model, "--format=onnx"]
    assert cli(*command, "--out", tmp_path / "wide").code == 0
    lines = cli(*command, "--int8", "--out", tmp_path / "narrow", "--data", data).out.splitlines()
    for folder, line in zip((model, tmp_path / "narrow"), lines, strict=True):
        assert line.endswith(f"F1 {Reader.load(folder).evaluate(data)['f1']:.2f}")
    wide, narrow = (
        sum(
            len(w.raw_data)
            for w in readers.onnx.load(tmp_path / name / "model.onnx").graph.initializer
        )
        for name in ("wide", "narrow")
    )
    assert narrow < 0.35 * wide


@pytest.mark.parametrize("int8", [False, True])
def test_a_graph_that_disagrees_with_its_source_is_not_written(
    int8, demo_run, tmp_path, monkeypatch
):
    def with_other_weights(reader, weights, sample):
        return reader_graph(reader, {k: 1.1 * v for k, v in weights.items()}, sample)

    monkeypatch.setattr(readers, "reader_graph", with_other_weights)
    with pytest.raises(UserError, match="disagrees with its source"):
        Reader.load(demo_run).export(tmp_path / "out", format="onnx", int8=int8)
    assert not list(tmp_path.iterdir())


def test_weights_that_no_onnx_file_can_hold_are_refused(demo_run, tmp_path, monkeypatch):
    monkeypatch.setattr("qa_jax.inference.exporting._LARGEST_GRAPH", 1000)
    with pytest.raises(UserError, match="over 2 GB"):
        Reader.load(demo_run).export(tmp_path / "out", format="onnx")


def test_what_an_onnx_export_cannot_do_is_refused(export, tmp_path):
    with pytest.raises(UserError, match="export the reader that it came from"):
        Reader.load(export).export(tmp_path / "again")
    with pytest.raises(UserError, match="fine-tune the reader that it came from"):
        qa_jax.train("fine_tune", tmp_path / "run", overrides={"train.init_from": export})
    damaged = shutil.copytree(export, tmp_path / "damaged")
    (damaged / "model.onnx").write_bytes((export / "model.onnx").read_bytes()[:-9])
    with pytest.raises(UserError, match=r"model\.onnx is missing or changed"):
        Reader.load(damaged)
