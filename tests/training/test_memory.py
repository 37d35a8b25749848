"""A device with little memory gives the same run, in more micro-batches."""

import re

import jax
import pytest

from benchmarks.workload import word_table
from qa_jax import Reader
from qa_jax.config import WordTable, load_recipe
from qa_jax.data.batching.batch import Shape
from qa_jax.data.sources.examples import Example
from qa_jax.inference import xla_engine
from qa_jax.ops.hardware import Hardware
from qa_jax.training import compilation, trainer
from qa_jax.training.compilation import most_rows
from tests.samples import assert_same_state, features_of, passages

pytestmark = pytest.mark.slow

# Adadelta, since Adam magnifies rounding in tiny gradients.
SETTINGS = ["train.optimizer=adadelta", "train.learning_rate=1", "train.batch_size=32"]
SETTINGS += ["embedding.characters=true", "embedding.character_dropout=0.1"]


def test_a_bucket_is_split_until_it_fits_with_the_same_update(tiny, cli, tmp_path, monkeypatch):
    peaks, measure = [], compilation.peak_bytes
    monkeypatch.setattr(
        compilation, "peak_bytes", lambda program: peaks.append(measure(program)) or peaks[-1]
    )
    assert cli(*tiny, *SETTINGS, "--workdir", tmp_path / "whole").code == 0
    small = Hardware(memory=peaks[0] // 2)
    monkeypatch.setattr(trainer, "present_hardware", lambda: small)
    out = cli(*tiny, *SETTINGS, "--workdir", tmp_path / "split").out
    assert int(re.findall(r"takes (\d+) micro-batches", out)[-1]) >= 3
    assert peaks[-1] <= small.usable_memory
    assert_same_state(tmp_path / "whole", tmp_path / "split", tolerance=1e-5)


def test_a_row_that_cannot_fit_is_refused_before_the_first_step(tiny, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(trainer, "present_hardware", lambda: Hardware(memory=1000))
    assert "lower data.window" in cli(*tiny, "--workdir", tmp_path / "run").refusal()


def test_scoring_takes_smaller_batches_to_fit(demo_run, monkeypatch):
    pairs = [(example.question, example.context) for example in passages()[:40]]
    expected, peaks, measure = Reader.load(demo_run).answer_many(pairs), [], xla_engine.peak_bytes

    def smaller_by_half(program):
        peaks.append(measure(program))
        return 100 * peaks[-1] / peaks[0]

    monkeypatch.setattr("qa_jax.ops.hardware.present_hardware", lambda: Hardware(memory=60))
    monkeypatch.setattr(xla_engine, "peak_bytes", smaller_by_half)
    found = Reader.load(demo_run).answer_many(pairs)
    assert peaks[-1] <= 0.54 * peaks[0]
    assert [a.score for a in found] == pytest.approx([a.score for a in expected], abs=1e-4)


def test_scoring_takes_smaller_batches_when_compiling_runs_out_of_memory(demo_run, monkeypatch):
    pairs = [(example.question, example.context) for example in passages()[:40]]
    expected, compile_ = Reader.load(demo_run).answer_many(pairs), jax.stages.Lowered.compile
    sizes = []

    def only_if_small(lowered):
        sizes.append(lowered.out_info[0].shape[0])
        if sizes[-1] > 8:
            raise jax.errors.JaxRuntimeError("RESOURCE_EXHAUSTED: Out of memory while autotuning")
        return compile_(lowered)

    monkeypatch.setattr("qa_jax.ops.hardware.present_hardware", lambda: Hardware(memory=2**30))
    monkeypatch.setattr(jax.stages.Lowered, "compile", only_if_small)
    found = Reader.load(demo_run).answer_many(pairs)
    assert sizes[:3] == [32, 16, 8]
    assert [a.score for a in found] == pytest.approx([a.score for a in expected], abs=1e-4)


@pytest.mark.parametrize(("count", "sizes"), [(33, {32, 1}), (8 * 32 + 1, {32})])
def test_only_a_short_job_compiles_a_program_for_its_last_rows(count, sizes):
    features = features_of([Example(str(n), "Who?", "Ada did.") for n in range(count)])
    engine = xla_engine.XlaEngine(load_recipe("demo"), WordTable(10, 0), Hardware())
    batches = list(engine._batches(features))
    assert {size for _, _, size in batches} == sizes
    assert [row for rows, _, _ in batches for row in rows] == list(range(count))


def test_a_large_encoder_trains_in_smaller_micro_batches_on_a_cpu_alone():
    config, cpu = load_recipe("bert"), Hardware(cores=2)
    base = word_table(config).encoder
    small = base._replace(width=384, layers=6)
    assert most_rows(config, base, cpu, Shape(320, 64)) == 3
    assert most_rows(config, base, Hardware(cores=8), Shape(320, 64)) == 8
    assert most_rows(config, small, cpu, Shape(64, 24)) == config.train.batch_size
    assert most_rows(config, base, Hardware("H100"), Shape(320, 64)) == config.train.batch_size
