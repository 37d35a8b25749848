import errno
import re
import shutil
import signal
import types

import jax
import numpy as np
import orbax.checkpoint as ocp
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from qa_jax.config import load_recipe
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.ops.hardware import Hardware
from qa_jax.storage.run import Run
from qa_jax.training import api, compilation, devices, hooks
from tests.samples import assert_same_state, passages, write_squad


@pytest.fixture
def train(tiny, cli, tmp_path):
    return lambda *overrides, into="run": cli(*tiny, *overrides, "--workdir", tmp_path / into)


@pytest.fixture
def run(tmp_path):
    return Run(tmp_path / "run")


@pytest.mark.slow
def test_a_finished_run_is_left_alone_and_other_settings_are_refused(train, run, tmp_path):
    first = train("train.profile=true", "train.steps=12")
    assert first.out.startswith("Devices: 1 x")
    assert "questions/s" in first.out
    assert "\r" not in first.out
    assert list(run.folder.glob("profile/**/*.xplane.pb"))
    scalars = EventAccumulator(str(run.folder / "tensorboard")).Reload().Scalars("train/loss")
    assert [s.value for s in scalars] == pytest.approx(
        [e["loss"] for e in run.read_log() if "loss" in e]
    )

    files = {path: path.read_bytes() for path in run.folder.rglob("*.json*")}
    assert "nothing to do" in train("train.steps=12").out
    message = train("train.seed=1", "model.width=16").refusal()
    assert all(
        part in message for part in ("train.seed was 0 and is now 1", "model.width", "train.steps")
    )
    assert {path: path.read_bytes() for path in run.folder.rglob("*.json*")} == files

    shutil.rmtree(run.folder / "checkpoints/12")
    write_squad(tmp_path / "train.json", passages()[:41])
    assert "data.train has changed" in train("train.steps=12").refusal()


@pytest.mark.slow
def test_each_bucket_compiles_once(train, tmp_path, caplog):
    write_squad(
        tmp_path / "train.json",
        [Example(str(n), "Why?", "so " * (9, 40)[n % 2], (Gold("so", 0),)) for n in range(20)],
    )
    jax.config.update("jax_log_compiles", True)  # The context manager would miss other threads.
    try:
        assert "Buckets of 16, 48 tokens" in train("data.buckets=2").out
    finally:
        jax.config.update("jax_log_compiles", False)
    # pmap hides the step's name in some versions of JAX.
    assert len(re.findall(r"XLA compilation of \w+\((_fun|train_step)\)", caplog.text)) == 2


@pytest.mark.slow
def test_a_time_limit_ends_the_run_and_its_schedule(train, run):
    finished = train("train.time_limit=1.5", "train.steps=1", "train.checkpoint_every=9999")
    assert finished.code == 0
    assert "00:02 left" in (finished.out + finished.err).split("step 1 ")[1].splitlines()[0]
    (last,) = run.checkpoints.ranked()
    assert last.finished
    assert last.step > 1
    assert last.clock >= 1.5
    assert [e["learning_rate"] for e in run.read_log() if "loss" in e][-1] < 1e-6


@pytest.mark.parametrize("unanswerable", [True, False])
@pytest.mark.slow
def test_the_best_checkpoint_is_judged_by_what_training_could_teach(
    train, run, tmp_path, unanswerable
):
    write_squad(tmp_path / "train.json", [e for e in passages()[:42] if e.answers or unanswerable])
    assert train("train.evaluations=3").code == 0
    key = "f1" if unanswerable else "no_abstain_HasAns_f1"
    scored = [(entry[key], entry["step"]) for entry in run.read_log() if entry["kind"] == "dev"]
    best = run.checkpoints.ranked()[0]
    assert len(scored) == 3
    assert (best.selection_metric, best.step) == max(scored)


def test_a_loss_that_is_not_finite_stops_the_run_and_leaves_the_last_good_checkpoint(
    train, run, monkeypatch
):
    real = compilation.ParallelStep.__call__

    def poisoned(self, state, vectors, inputs, signals):
        return real(self, state, vectors * np.nan if state.step == 4 else vectors, inputs, signals)

    monkeypatch.setattr(compilation.ParallelStep, "__call__", poisoned)
    assert "not finite at step 5" in train().refusal()
    progress, average, _ = run.checkpoints.restore_newest()
    assert progress.step == 4
    assert all(np.isfinite(array).all() for array in average.values())


@pytest.mark.slow
def test_a_full_disk_during_a_save_loses_no_checkpoint(train, run, tmp_path, monkeypatch):
    real = ocp.Checkpointer.save

    def filling(self, path, *arguments):
        real(self, path, *arguments)
        if path.parent.name == "6":
            raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr(ocp.Checkpointer, "save", filling)
        assert "could not save step 6" in (message := train().refusal())
        assert "disk is full" in message
    assert sorted(path.name for path in run.checkpoints.folder.iterdir()) == ["2", "4"]
    assert "Resuming from step 4" in train().out
    assert train(into="unbroken").code == 0
    assert_same_state(run.folder, tmp_path / "unbroken")


@pytest.mark.slow
def test_a_damaged_newest_checkpoint_is_set_aside(train, run, tmp_path, cli):
    assert train().code == 0
    shutil.copytree(run.folder, tmp_path / "whole")
    for path in (run.folder / "checkpoints/6/average").rglob("d/*"):
        path.write_bytes(path.read_bytes()[:20])
    scored = cli("eval", "--checkpoint", run.folder)
    assert scored.code == 0
    assert "is damaged" in scored.err
    assert "Scoring step 4" in scored.err
    resumed = train()
    assert "is damaged" in resumed.err
    assert "Resuming from step 4" in resumed.out
    assert list(run.checkpoints.folder.glob("damaged-6-*/training"))
    assert_same_state(run.folder, tmp_path / "whole")


@pytest.mark.slow
def test_a_run_resumes_in_smaller_parts_with_other_kernels_from_moved_data(train, run, tmp_path):
    assert train().code == 0
    shutil.rmtree(run.folder / "checkpoints/6")
    moved = (tmp_path / "train.json").rename(tmp_path / "moved.json")
    for name in ("dev.json", "vectors.txt"):
        (tmp_path / name).unlink()
    assert "train.batch_size" in train(f"data.train={moved}", "train.batch_size=4").refusal()
    changes = ["train.batch_size=4", "train.accumulate=2", "train.kernels=reference"]
    resumed = train(f"data.train={moved}", *changes)
    assert resumed.code == 0
    assert "Resuming from step 4" in resumed.out
    other = write_squad(tmp_path / "other.json", passages()[:9])
    assert "data.train has changed" in train(f"data.train={other}").refusal()


def test_checkpoints_without_a_run_are_left_alone(train, run):
    (run.folder / "checkpoints/500").mkdir(parents=True)
    assert "use another --workdir" in train().refusal()
    assert run.checkpoints.steps() == [500]


def test_a_second_trainer_is_refused(train, run):
    with run.claimed():
        assert "another trainer" in train().refusal()
    assert not run.exists()


def test_running_out_of_memory_names_the_key(train, monkeypatch):
    monkeypatch.setattr(
        compilation.ParallelStep, "lower", lambda *_: jax.numpy.zeros(2**48).block_until_ready()
    )
    assert "lower train.batch_size" in train().refusal()


@pytest.mark.parametrize(
    ("hardware", "installed", "chosen", "warning"),
    [
        (Hardware(), 1, None, "JAX cannot use it"),
        (Hardware(), 0, None, None),
        (Hardware(), 2, "", None),
        (Hardware("H100"), 4, None, "1 of this machine's 4 GPUs"),
        (Hardware("H100"), 4, "2", None),
    ],
)
def test_idle_gpus_are_reported(
    hardware, installed, chosen, warning, tmp_path, monkeypatch, caplog
):
    for name in ("nvidiactl", *(f"nvidia{number}" for number in range(installed))):
        (tmp_path / name).touch()
    monkeypatch.setattr(devices, "_DEVICE_FILES", tmp_path)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if chosen is not None:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", chosen)
    devices.warn_of_idle_gpus(hardware)
    assert warning in caplog.text if warning else not caplog.text


def test_a_recipe_for_a_gpu_says_how_long_a_cpu_will_take_and_what_is_quicker(monkeypatch, caplog):
    assert not api._advise_on_a_cpu(load_recipe("qanet_cpu"))
    clock = types.SimpleNamespace(now=0.0)
    monkeypatch.setattr(hooks, "time", types.SimpleNamespace(monotonic=lambda: clock.now))
    forecast = hooks.Forecast(api._advise_on_a_cpu(load_recipe("qanet")))
    for step in range(1, 41):  # Of 12,000, at two seconds each.
        clock.now = 2.0 * step
        forecast.on_metrics(step, None, 2.0, step / 12_000)
    at_the_start, later = caplog.messages
    assert "--config qanet_cpu" in at_the_start
    assert "will take 6 h 40 min more; --config qanet_cpu" in later

    monkeypatch.setattr(api, "present_hardware", lambda: Hardware("H100"))
    assert not api._advise_on_a_cpu(load_recipe("qanet"))


def test_too_little_shared_memory_is_not_blamed_on_the_batch(train, monkeypatch):
    def refuse(*_):
        raise RuntimeError(
            "RESOURCE_EXHAUSTED: Shared memory size limit exceeded: requested 135168"
        )

    monkeypatch.setattr(compilation.ParallelStep, "lower", refuse)
    message = train().refusal()
    assert "Shared memory size limit exceeded: requested 135168" in message
    assert "batch_size" not in message


def test_a_finished_run_notices_that_its_training_file_was_edited(train, tmp_path):
    assert train().code == 0
    assert f"train.init_from={tmp_path / 'run'}" in train("train.steps=7").refusal()
    written = (tmp_path / "train.json").read_text()
    (tmp_path / "train.json").write_text(written.replace("Where", "Whence"))
    assert "data.train has changed" in train().refusal()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("data.train=absent.json", "cannot read absent.json"),
        ("data.dev=README.md", "README.md is not a data file"),
        ("data.vectors=absent.txt", "data.vectors: no such file"),
        ("data.prepared=absent", "qa-jax prepare"),
        ("train.init_from=absent", "absent does not exist"),
        ("train.epoch=1", "train.epochs"),
    ],
)
def test_bad_input_gets_one_line(train, override, message):
    finished = train(override)
    assert message in finished.refusal()
    assert len(finished.err.splitlines()) == 1


@pytest.mark.slow
def test_a_resumed_run_logs_the_unbroken_runs_losses(train, run, tmp_path, monkeypatch):
    def losses(run):
        return {entry["step"]: entry["loss"] for entry in run.read_log() if "loss" in entry}

    def interrupt(self, trainer):
        if trainer.progress.step in (4, 14, 17):  # It stops two steps later.
            signal.raise_signal(signal.SIGTERM)

    settings = "train.steps=23", "train.checkpoint_every=13"
    assert train(*settings, into="unbroken").code == 0
    expected = pytest.approx(losses(unbroken := Run(tmp_path / "unbroken")), rel=1e-12)
    shutil.rmtree(unbroken.folder / "checkpoints/23")
    assert "Resuming from step 13" in train(*settings, into="unbroken").out
    assert losses(unbroken) == expected

    monkeypatch.setattr(hooks.Forecast, "after_step", interrupt)
    assert [train(*settings).code for _ in range(4)] == [143, 143, 143, 0]
    assert losses(run) == expected
