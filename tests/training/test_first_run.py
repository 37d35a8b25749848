"""A first run on an accelerator, with this CPU standing in for it."""

import os
import re
import threading

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from benchmarks.workload import random_loader, word_table
from qa_jax import Reader, pipeline
from qa_jax.config import load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.data.batching.buckets import Sampler
from qa_jax.data.sources.formats import read_rows
from qa_jax.models.pure import PureReader
from qa_jax.ops import attention
from qa_jax.ops.autotuning import tuner
from qa_jax.ops.autotuning.trial import Verdict
from qa_jax.ops.hardware import Hardware
from qa_jax.storage.run import Run
from qa_jax.training import compilation, trainer
from qa_jax.training.loader import Loader, MicroBatches
from qa_jax.training.state import state_shapes
from qa_jax.training.step import AXIS, Signals, make_step
from tests.published import write_published
from tests.samples import assert_same_state, features_of, finish, passages, start
from tests.test_offline import SHRUNK

H100, TPU = Hardware("H100", (9, 0)), Hardware("TPU v5 lite", platform="tpu")


@pytest.fixture
def on_a_card(monkeypatch):
    """None of our kernels passes its trial, and `cudnn` takes the place of cuDNN's attention."""

    def using(cudnn):
        listed = attention.ATTENTION.implementations
        planted = [one._replace(function=cudnn) if one.name == "cuDNN" else one for one in listed]
        planted = attention.ATTENTION._replace(implementations=planted)
        monkeypatch.setattr(attention, "ATTENTION", planted)
        jax.clear_caches()  # Blocks are traced once for each hardware.

    monkeypatch.setattr(trainer, "present_hardware", lambda: H100)
    monkeypatch.setattr("qa_jax.ops.hardware.present_hardware", lambda: H100)
    monkeypatch.setattr(
        tuner, "verdicts_on", lambda asked, *_, **__: [Verdict(False, "")] * len(asked)
    )
    return using


def unbuildable(qkv, lengths, heads, _):
    return jax.ffi.ffi_call("no_such_graph", jax.eval_shape(lambda: qkv[..., ::3]))(qkv)


def giving_nan(qkv, lengths, heads, _):
    return jnp.nan * attention.reference_attention(qkv, lengths, heads, _)


def unbuildable_in_the_step(qkv, lengths, heads, _):
    @jax.custom_vjp
    def broken(x):
        return jax.ffi.ffi_call("no_such_graph", x)(x)

    broken.defvjp(lambda x: (broken(x), None), lambda _, d: (d,))
    is_trial = len(qkv) == tuner.CHECKED_ROWS
    return attention.reference_attention(qkv if is_trial else broken(qkv), lengths, heads, _)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("cudnn", "message"),
    [
        (giving_nan, "Not using the cuDNN kernel for attention: its output is nan%"),
        (unbuildable_in_the_step, "plain XLA"),
    ],
)
def test_training_and_scoring_go_on_without_cudnn(on_a_card, cudnn, message, tiny, cli, tmp_path):
    on_a_card(cudnn)
    finished = cli(*tiny, "train.steps=2", "--workdir", tmp_path / "run")
    assert finished.code == 0, finished.err
    assert message in finished.out + finished.err
    assert Run(tmp_path / "run").is_finished()


@pytest.mark.slow
def test_attention_that_its_trial_found_wrong_is_not_used_for_scoring(
    on_a_card, tiny, cli, tmp_path
):
    def wrong(qkv, lengths, heads, _):
        rows.append(len(qkv))
        return -attention.reference_attention(qkv, lengths, heads, _)

    rows = []
    on_a_card(wrong)
    assert cli(*tiny, "train.steps=1", "--workdir", tmp_path / "run").code == 0
    assert rows[rows.index(tuner.CHECKED_ROWS) + 1 :] == []  # Nothing traces it after the trial.


@pytest.mark.slow
@pytest.mark.parametrize("cudnn", [unbuildable, giving_nan])
def test_answering_goes_on_without_cudnn(on_a_card, cudnn, demo_run, caplog):
    example = passages()[0]
    expected = Reader.load(demo_run, ["train.precision=bfloat16", "train.kernels=reference"])
    on_a_card(cudnn)
    found = Reader.load(demo_run).answer(example.question, example.context)
    assert found.text == expected.answer(example.question, example.context).text
    assert "in place of cuDNN's" in caplog.text


@pytest.mark.slow
def test_scoring_uses_none_of_the_kernels_that_training_proved(
    on_a_card, tiny, cli, tmp_path, monkeypatch
):
    from qa_jax.ops.triton import attention as kernels

    def training_only(qkv, lengths, heads, _):
        rows.add(len(qkv))
        return attention.reference_attention(qkv, lengths, heads, _)

    rows = set()
    on_a_card(attention.reference_attention)
    monkeypatch.setattr(kernels, "padded_attention", training_only)
    monkeypatch.setattr(
        tuner,
        "verdicts_on",
        lambda asked, *_, **__: [Verdict(cases[0].op == "attention", "") for cases in asked],
    )
    command = [*tiny, "model.width=16", "train.batch_size=7", "train.steps=1"]
    assert cli(*command, "--workdir", tmp_path / "run").code == 0
    assert rows == {7}


@pytest.mark.slow
def test_training_starts_on_the_longest_bucket_with_the_same_updates(
    tiny, cli, tmp_path, monkeypatch
):
    command = [*tiny, "data.buckets=2", "train.optimizer=adadelta", "train.learning_rate=1"]
    command += ["train.steps=12", "train.checkpoint_every=6"]
    assert ", " in cli(*command, "--workdir", tmp_path / "eager").out.split("the step for")[1][:8]

    halfway, compile_the_rest = threading.Event(), compilation.CompiledSteps._compile_the_rest
    compiled, save = [], Run(tmp_path).checkpoints.save.__func__

    def late(programs):
        compiled.append(len(programs.splits))
        halfway.wait()
        compile_the_rest(programs)
        compiled.append(len(programs.splits))

    def save_once_all_are_compiled(*arguments):
        halfway.set()
        while len(compiled) < 2:
            halfway.wait(0.05)
        save(*arguments)

    monkeypatch.setattr(trainer, "present_hardware", lambda: Hardware("T4", (7, 5)))
    monkeypatch.setattr(compilation.CompiledSteps, "_compile_the_rest", late)
    monkeypatch.setattr("qa_jax.storage.checkpoints.Checkpoints.save", save_once_all_are_compiled)
    assert cli(*command, "--workdir", tmp_path / "lazy").code == 0
    assert compiled == [1, 2]
    assert_same_state(tmp_path / "eager", tmp_path / "lazy", tolerance=1e-5)


@pytest.mark.slow
def test_no_bucket_compiles_on_the_clock_of_a_time_limit(tiny, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "present_hardware", lambda: Hardware("T4", (7, 5)))
    command = [*tiny, "data.buckets=2", "train.time_limit=0.1", "--workdir", tmp_path / "run"]
    assert re.search(r"Compiling the step for \d+, \d+ tokens", cli(*command).out)


def test_a_longest_bucket_of_few_rows_spells_every_word_of_another_buckets_batch():
    rng = np.random.default_rng(0)
    texts = [" ".join(f"w{n}" for n in rng.integers(9999, size=n)) for n in [20] * 64 + [90]]
    rows = [{"question": text[:40], "context": text, "answer": text.split()[3]} for text in texts]
    sampler = Sampler(features := features_of(read_rows(rows)), 2, 32, 0)
    loader, splits = Loader(features, sampler, 0), {max(sampler.shapes): MicroBatches(1, 32)}
    assert len(sampler.shapes) == 2
    for step in range(sampler.steps_per_epoch):
        for text in loader.at(step, splits).batch:
            assert (text.distinct.ids != 0)[text.vectors != 0].all()


@pytest.mark.slow
def test_a_runs_kernels_and_precision_stay_out_of_its_export(tiny, cli, tmp_path):
    command = [*tiny, "train.steps=4", "--workdir", tmp_path / "run"]
    assert cli(*command, "train.kernels=experimental", "train.precision=bfloat16").code == 0
    reader = Reader.load(tmp_path / "run")
    assert reader._members[0].saved.config.train.kernels == "auto"
    reader.export(tmp_path / "export")
    stored = (tmp_path / "export/export.json").read_text()
    assert '"train.kernels": "auto"' in stored
    assert '"train.precision": "auto"' in stored


def test_a_pipeline_asked_for_float32_keeps_it_on_a_card(tmp_path):
    model = write_published(tmp_path)
    precisions = [pipeline(model=model, dtype=d)._precision for d in (np.float32, "float16", None)]
    assert [H100.compute_dtype(p) for p in precisions] == ["float32", "bfloat16", "bfloat16"]


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["qanet", "bidaf", "transformer_xl", "qanet_xl", "bert"])
def test_each_readers_step_lowers_for_a_tpu_as_plain_bfloat16(recipe, tmp_path):
    config = load_recipe(recipe)
    config = config.with_settings({k: v for k, v in SHRUNK.items() if k in config.settings()})
    if config.model.pretrained:
        config = config.with_settings({"model.encoder": write_published(tmp_path)})
    reader, loader = PureReader(config, word_table(config)), random_loader(config, Shape(32, 8))
    step = jax.vmap(make_step(reader, config, TPU), (None, None, 0, 0), axis_name=AXIS)
    inputs = loader.filler(Shape(32, 8), MicroBatches(1, 4)), Signals(*np.zeros((3, 1), np.float32))
    arguments = state_shapes(reader, config), loader.features.vectors, *inputs
    flat = jax.jit(lambda *leaves: jax.tree.leaves(step(*jax.tree.unflatten(tree, leaves))))
    leaves, tree = jax.tree.flatten(arguments)
    program = jax.export.export(flat, platforms=["tpu"])(*leaves).mlir_module()
    assert "xbf16>" in program
    assert "custom_call" not in program
    assert "optimization_barrier" not in program


@pytest.mark.slow
def test_a_truncated_entry_of_the_compilation_cache_is_written_again(tmp_path, monkeypatch):
    monkeypatch.setenv("JAX_COMPILATION_CACHE_DIR", str(tmp_path))
    script = "from qa_jax.runtime import *; configure_jax(); import jax; jax.jit(jax.lax.exp)(1.0)"
    finish(start(script, program=["-c"]))
    (entry,) = tmp_path.glob("jit_exp*")
    size = entry.stat().st_size
    os.truncate(entry, size // 2)
    finish(start(script, program=["-c"]))
    assert entry.stat().st_size == pytest.approx(size, rel=0.1)


@pytest.mark.slow
def test_a_cache_that_cannot_be_written_does_not_stop_a_run(tiny, cli, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("QA_JAX_CACHE", str(tmp_path / "file" / "cache"))
    finished = cli(*tiny, "--workdir", tmp_path / "run")
    assert finished.code == 0
    assert finished.err.count("Nothing will be cached") == 1
