"""The trainer of one stage of a run. The host stays a step behind, so the device never waits."""

import contextlib
import dataclasses
import functools
import logging
import time
from collections import deque
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from qa_jax.config import Config
from qa_jax.data.batching.batch import Shape
from qa_jax.data.batching.buckets import CONTEXT_MULTIPLE, QUESTION_MULTIPLE, round_up
from qa_jax.data.batching.features import Features
from qa_jax.errors import UserError
from qa_jax.inference.evaluation import SPAN_F1, Evaluation
from qa_jax.inference.predictor import Predictor
from qa_jax.inference.xla_engine import XlaEngine
from qa_jax.models.pure import PureReader
from qa_jax.ops.autotuning.tuner import autotune
from qa_jax.ops.dispatch import Plan
from qa_jax.ops.hardware import Hardware, present_hardware
from qa_jax.runtime import release_freed_memory
from qa_jax.storage.checkpoints import Arrays, Checkpoint
from qa_jax.storage.run import Run
from qa_jax.training import devices
from qa_jax.training.budget import Budget, InterruptedRunError, held_signals
from qa_jax.training.compilation import CompiledSteps
from qa_jax.training.loader import MicroBatches, learns_to_abstain, stage_loader
from qa_jax.training.state import from_arrays, initial_state, state_shapes, to_arrays
from qa_jax.training.step import Inputs, Metrics, Signals, training_mode

log = logging.getLogger(__name__)


class Hook:
    """Something that the loop calls beside training, on host 0 alone. `hooks.py` has them all."""

    def after_step(self, trainer: "Trainer") -> None:
        """Act once a step is queued. `trainer.progress` counts it already."""

    def on_metrics(self, step: int, metrics: Metrics, seconds: float, done: float) -> None:
        """Take a step's metrics, one step late. `done` is the share of the stage that is over."""

    def close(self) -> None:
        """Clean up, however the loop has ended."""


class Trainer:
    def __init__(self, run: Run, config: Config, start: Checkpoint) -> None:
        """Build what the stage at `start` needs from the run's folder, and compile its step."""
        self.run, self.progress, hardware = run, start.progress, present_hardware()
        self.loader = loader = stage_loader(run, config, self.progress.stage)
        self.config = config = config.by_stage()[self.progress.stage]
        steps_before = self.progress.marks[-1].step
        self.budget = Budget.of(config.train, loader.sampler.steps_per_epoch, steps_before)
        self._log_the_stage()

        self._vocabulary = vocabulary = run.vocabulary()
        reader = PureReader(config, vocabulary.table)
        if start.training:
            like, stored = state_shapes(reader, config), (start.average, start.training)
            self.state = devices.replicate(stored, lambda x: from_arrays(x[0], x[1], like))
        else:
            self.state = devices.replicate(
                start.average, lambda weights: initial_state(reader, weights, config)
            )
        release_freed_memory()
        self.vectors = devices.replicate(loader.features.vectors)
        share = devices.share_of(loader.sampler.batch_size)
        rows = MicroBatches.of(share, config.train.batch_size, hardware).rows
        plan = tuned_plan(reader, config, hardware, loader.features, rows)
        shapes = loader.shapes_in(self.budget.steps_after(self.progress.step))
        resident = self.state, self.vectors
        self.steps = CompiledSteps(reader, config, hardware, plan, loader, shapes, resident)
        release_freed_memory()

        if hardware.memory:  # Scoring has what the training state leaves.
            left = hardware.memory - sum(array.nbytes for array in jax.tree.leaves(resident))
            hardware = dataclasses.replace(hardware, memory=left)
        # Our GPU kernels have been tried only as training runs them, so scoring does without.
        self._engine = XlaEngine(config, vocabulary.table, hardware, Plan(failed=plan.failed))
        self.dev = Predictor(config, vocabulary, self._engine).features(run.dev_set())

        # Hosts act on the signals that a step hands back, so that they all act alike.
        self.agreed = Signals(0.0, self.progress.clock, 0)
        self._hooks: Sequence[Hook] = ()
        self._unread: deque[tuple[int, Metrics, float]] = deque()
        self._on_host: tuple[Arrays, Arrays] | None = None
        self._timer = 0.0

    @property
    def done(self) -> float:
        """The share of the stage that is over."""
        return self.budget.share(self.progress.step, self.progress.clock)

    def fit(self, hooks: Sequence[Hook] = ()) -> int:
        """Train to the stage's end. Return any signal that came too late to stop it."""
        self._hooks, steps = hooks, self.budget.steps_after(self.progress.step)
        with contextlib.ExitStack() as stack:
            received = stack.enter_context(held_signals())
            for hook in hooks:
                stack.callback(hook.close)
            stack.enter_context(self.steps)
            batches = self.loader.batches(steps, self.steps.splits)
            stack.callback(batches.close)
            began = time.monotonic() - self.progress.clock
            for inputs in batches:
                self.train_step(inputs, time.monotonic() - began, max(received, default=0))
                interrupt = int(self.agreed.interrupt)  # Now, as host 0's hooks may read ahead.
                for hook in hooks:
                    hook.after_step(self)
                if self.progress.finished or interrupt:
                    break
            self._read_metrics()  # No host may leave while the others need it for the last step.
            if not self.progress.finished:
                raise InterruptedRunError(interrupt, self.progress.step)
        return max(received, default=0)

    def train_step(self, inputs: Inputs, clock: float = 0.0, interrupt: int = 0) -> None:
        """Queue one update on the device, and then read the metrics of the one before."""
        step, self._on_host = self.progress.step + 1, None
        if not self._unread:  # The device has been idle, which is no part of a step's time.
            self._timer = time.perf_counter()
        # The schedule is read mid-step, so that no step has a learning rate of 0.
        signals = Signals(self.budget.share(step - 0.5, clock), clock, interrupt)
        self.state, metrics = self.steps.take_step(self.state, self.vectors, inputs, signals)
        # On a CPU the step is already over, and is timed by that and not by its reading.
        is_over = metrics.loss.is_ready()  # type: ignore[attr-defined]  # JAX's stubs leave it out.
        self._unread.append((step, metrics, time.perf_counter() if is_over else 0.0))
        self._read_metrics(leave=1)

        clock = float(self.agreed.clock)
        self.progress = self.progress.at_step(step, clock, self.budget.share(step, clock) == 1)

    def evaluate(self) -> dict[str, float]:
        """Score the averaged weights on the dev set, and note the scores in `progress`."""
        engine = self._engine.with_weights(self.on_host()[0])
        fixed = self.run.record().fixed_threshold
        candidates = Predictor(self.config, self._vocabulary, engine).candidates(self.dev)
        evaluation = Evaluation.of(self.dev.corpus.examples, candidates)
        scores = evaluation.scores(evaluation.tuned_threshold() if fixed is None else fixed)
        abstains = learns_to_abstain(self.loader.features.corpus, fixed) and "NoAns_f1" in scores
        metric = scores["f1"] if abstains else scores.get(SPAN_F1, scores["f1"])
        self.progress = dataclasses.replace(
            self.progress, scores=scores, selection_metric=metric, scored_step=self.progress.step
        )
        return scores

    def on_host(self) -> tuple[Arrays, Arrays]:
        """Wait for the device, and return the state as a checkpoint's two parts."""
        if self._on_host is None:
            self._read_metrics()
            self._on_host = to_arrays(self.state)
            _require_finite(self.progress.step, *self._on_host[1].values())
        return self._on_host

    def _read_metrics(self, leave: int = 0) -> None:
        while len(self._unread) > leave:
            step, on_device, ended = self._unread.popleft()
            metrics = jax.device_get(on_device)
            _require_finite(step, metrics.loss, metrics.gradient_norm)
            self.agreed, since = metrics.signals, self._timer
            self._timer = ended if ended > since else time.perf_counter()
            done = self.budget.share(step, float(self.agreed.clock))
            for hook in self._hooks:
                hook.on_metrics(step, metrics, self._timer - since, done)

    def _log_the_stage(self) -> None:
        reader, size = self.config.model.stored_name, f"{self.run.record().parameters:,}"
        log.info("%s with %s parameters, in %s", reader, size, self.run.folder)
        sampler = self.loader.sampler
        pace = f"{sampler.batch_size} rows a step and {sampler.steps_per_epoch:,} steps an epoch"
        rate = self.config.train.learning_rate
        log.info("Training for %s, at %s, with a learning rate of %g", self.budget, pace, rate)
        lengths = ", ".join(str(shape.context) for shape in sampler.shapes)
        log.info("Buckets of %s tokens, with %.1f%% padding", lengths, 100 * sampler.padding)


def tuned_plan(
    reader: PureReader, config: Config, hardware: Hardware, features: Features, rows: int
) -> Plan:
    """Ask autotuning which implementations this reader's step should use."""
    trace = functools.partial(trace_reader, reader, config, hardware, features)
    return autotune(trace, hardware, config.train.kernels, rows, devices.on_every_host)


def trace_reader(
    reader: PureReader, config: Config, hardware: Hardware, features: Features, plan: Plan
) -> None:
    """Trace a row as long as the settings allow, so that all stages and data share verdicts."""
    window = round_up(config.data.window, CONTEXT_MULTIPLE)
    shape = Shape(window, round_up(config.data.max_question, QUESTION_MULTIPLE))
    batch = features.batch(features.filler_rows(1), shape).with_vectors(features.vectors)
    seeds: Any = np.zeros(1, np.uint32)
    jax.eval_shape(reader, reader.shapes, batch, training_mode(config.train, hardware, plan, seeds))


def _require_finite(step: int, *arrays: Any) -> None:
    if not all(np.isfinite(array).all() for array in arrays):
        raise UserError(
            f"the loss or the weights are not finite at step {step}; earlier checkpoints are kept. "
            "Try a lower train.learning_rate"
        )
