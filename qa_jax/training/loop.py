"""The training loop. The host stays one step behind the device, and never holds it up."""

import contextlib
import dataclasses
import logging
import time
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Array

from qa_jax.config import TrainConfig
from qa_jax.errors import UserError
from qa_jax.models.pure import Weights
from qa_jax.storage.checkpoints import Progress
from qa_jax.storage.run import Run
from qa_jax.training.budget import Budget, Stopwatch
from qa_jax.training.compiling import Programs
from qa_jax.training.devices import is_lead_host
from qa_jax.training.interrupts import InterruptedRunError, held_signals
from qa_jax.training.loader import Loader
from qa_jax.training.logs import Logs, Watcher
from qa_jax.training.state import TrainState, to_arrays
from qa_jax.training.step import Metrics, Signals

log = logging.getLogger(__name__)

_PROFILED_STEPS = range(5, 10)  # Counted from where this process starts.


class LateMetrics:
    """Reads each step's metrics only once the next step is queued behind it."""

    def __init__(self, logs: Logs | None, budget: Budget, start: Progress) -> None:
        self.signals = Signals(0.0, start.clock, 0)  # The latest that all hosts agreed on.
        self._logs, self._budget = logs, budget
        self._pending: deque[tuple[int, Metrics, float]] = deque()
        self._timer = time.perf_counter()

    def add(self, step: int, metrics: Metrics) -> None:
        # On a CPU the step is already over, and is timed by that and not by its reading.
        over = metrics.loss.is_ready()  # type: ignore[attr-defined]  # JAX's stubs leave it out.
        ended = time.perf_counter() if over else 0.0
        self._pending.append((step, metrics, ended))
        self.read(leave=1)

    def read(self, leave: int = 0) -> None:
        while len(self._pending) > leave:
            step, on_device, ended = self._pending.popleft()
            metrics = jax.device_get(on_device)
            if not np.isfinite([metrics.loss, metrics.gradient_norm]).all():
                raise _diverged(step)
            self.signals, since = metrics.signals, self._timer
            self._timer = ended if ended > since else time.perf_counter()
            done = self._budget.share(step, float(self.signals.clock))
            if self._logs:
                self._logs.step(step, metrics, self._timer - since, done)

    def restart_timer(self) -> None:
        self._timer = time.perf_counter()


@dataclass(frozen=True)
class Loop:
    config: TrainConfig
    run: Run
    budget: Budget
    loader: Loader
    programs: Programs
    vectors: Array
    evaluate: Callable[[Weights], tuple[float, dict[str, float]]]  # To a rank and the scores.
    steps_between_scores: int  # At least; or a short run would spend most of its time scoring.

    def __call__(
        self, state: TrainState, start: Progress, watcher: Watcher, watch: Stopwatch
    ) -> int:
        """Returns any signal that came too late to stop it."""
        with contextlib.ExitStack() as stack:
            interrupts = stack.enter_context(held_signals())
            stack.callback(self.run.checkpoints.wait)
            stack.enter_context(self.programs)
            done, scored_step = self.budget.share(start.step, start.clock), start.scored_step
            logs = Logs(self.run, start.step, done, watcher) if is_lead_host() else None
            if logs:
                stack.callback(logs.close)
            batches = stack.enter_context(
                contextlib.closing(
                    self.loader.batches(self.budget.steps_after(start.step), self.programs.splits)
                )
            )
            profiler = stack.enter_context(contextlib.ExitStack())
            metrics, clock_zero = (
                LateMetrics(logs, self.budget, start),
                time.monotonic() - start.clock,
            )

            for step, inputs in enumerate(batches, start.step + 1):
                self._profile(step - start.step, profiler)
                clock = time.monotonic() - clock_zero
                # The schedule is read mid-step, so that no step has a learning rate of 0.
                signals = Signals(
                    self.budget.share(step - 0.5, clock), clock, max(interrupts, default=0)
                )
                state, step_metrics = self.programs.take_step(state, self.vectors, inputs, signals)
                metrics.add(step, step_metrics)

                clock, interrupt = float(metrics.signals.clock), int(metrics.signals.interrupt)
                before, done = done, self.budget.share(step, clock)
                due = int(done * self.config.evaluations) > int(before * self.config.evaluations)
                score = done == 1 or (due and step - scored_step >= self.steps_between_scores)
                scored_step = step if score else scored_step
                if score or interrupt or step % self.config.checkpoint_every == 0:
                    metrics.read()
                    progress = dataclasses.replace(
                        start, step=step, clock=clock, finished=done == 1, scored_step=scored_step
                    )
                    if logs:
                        self._checkpoint(state, progress, logs, watch, score=score)
                    metrics.restart_timer()
                if done == 1:
                    break
                if interrupt:
                    raise InterruptedRunError(interrupt, step)
        return max(interrupts, default=0)

    def _checkpoint(
        self, state: TrainState, progress: Progress, logs: Logs, watch: Stopwatch, *, score: bool
    ) -> None:
        average, training = to_arrays(state)
        if not all(np.isfinite(array).all() for array in training.values()):
            raise _diverged(progress.step)
        merit, scores = self.evaluate(average) if score else (None, None)
        if scores:
            logs.scores(progress.step, scores)
        progress = dataclasses.replace(watch.added_to(progress), merit=merit, scores=scores)
        self.run.checkpoints.save(progress, average, training)
        if scores:
            logs.saved(progress.step, scores)

    def _profile(self, steps_taken: int, profiler: contextlib.ExitStack) -> None:
        if steps_taken == _PROFILED_STEPS.start and self.config.profile and is_lead_host():
            folder = self.run.folder / "profile"
            log.info("Tracing %d steps into %s", len(_PROFILED_STEPS), folder)
            profiler.enter_context(jax.profiler.trace(folder, create_perfetto_trace=True))
        elif steps_taken == _PROFILED_STEPS.stop:
            profiler.close()


def _diverged(step: int) -> UserError:
    return UserError(
        f"the loss or the weights are not finite at step {step}; earlier checkpoints are kept. "
        "Try a lower train.learning_rate"
    )
