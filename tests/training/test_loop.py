"""The trainer's loop, as its hooks see it."""

import signal
import time
from types import SimpleNamespace

import pytest

from qa_jax.config import load_recipe
from qa_jax.config.values import parse_overrides
from qa_jax.storage.checkpoints import Checkpoint, Progress
from qa_jax.storage.run import Run
from qa_jax.training import run_setup, trainer
from qa_jax.training.budget import InterruptedRunError
from qa_jax.training.trainer import Hook, Trainer


@pytest.fixture
def subject(tiny, tmp_path):
    recipe, run = load_recipe("demo"), Run(tmp_path / "run")
    config, _ = run_setup.new_settings(recipe, parse_overrides([*tiny[3:], "train.steps=4"]))
    config, weights = run_setup.start_run(run, recipe, config, None, "demo")
    return Trainer(run, config, Checkpoint(Progress(), weights, {}))


def test_a_host_that_saves_nothing_still_finishes_its_last_step_before_it_stops(subject):
    finished = []

    class Signalling(Hook):
        def after_step(self, trainer):
            signal.raise_signal(signal.SIGTERM)

        def on_metrics(self, step, metrics, seconds, done):
            finished.append(step)

    with pytest.raises(InterruptedRunError, match="step 3 "):
        subject.fit([Signalling()])
    assert finished == [1, 2, 3]


def test_metrics_come_one_step_late_with_that_steps_own_time(subject, monkeypatch):
    events = []
    clock = SimpleNamespace(now=100.0, perf_counter=lambda: clock.now, monotonic=time.monotonic)
    seconds, take_step = iter([5, 2, 3, 4]), subject.steps.take_step

    def timed_step(*arguments):
        clock.now += next(seconds)
        return take_step(*arguments)

    class Watching(Hook):
        def after_step(self, trainer):
            events.append(trainer.progress.step)
            if trainer.progress.step == 2:  # As saving does.
                trainer.on_host()
                clock.now += 60

        def on_metrics(self, step, metrics, seconds, done):
            events.append((step, seconds, done))

    monkeypatch.setattr(trainer, "time", clock)
    subject.steps.take_step = timed_step
    subject.fit([Watching()])
    assert events == [1, (1, 5, 0.25), 2, (2, 2, 0.5), 3, (3, 3, 0.75), 4, (4, 4, 1)]
