"""The trainer's hooks: profiling, scoring, logging, saving and callbacks."""

import contextlib
import dataclasses
import json
import logging
import math
import sys
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from statistics import fmean
from typing import SupportsFloat, TypeAlias

import jax
from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.record_writer import RecordWriter
from tqdm import tqdm

from qa_jax.files import atomic_write, writing
from qa_jax.inference.evaluation import SPAN_F1
from qa_jax.storage.run import Run
from qa_jax.training.step import Metrics
from qa_jax.training.trainer import Hook, Trainer

log = logging.getLogger(__name__)

Callback: TypeAlias = Callable[[int, dict[str, float]], object]  # Of a step and named values.

_PROFILED_STEPS = range(5, 10)  # Counted from where this process starts.
_STEPS_PER_ENTRY = 10
_SECONDS_PER_LINE = 15
_SECONDS_BEFORE_FORECAST = 45


class Profiling(Hook):
    def __init__(self) -> None:
        self._next_step, self._trace = 0, contextlib.ExitStack()

    def after_step(self, trainer: Trainer) -> None:
        self._next_step += 1
        if self._next_step == _PROFILED_STEPS.start:
            folder = trainer.run.folder / "profile"
            log.info("Tracing %d steps into %s", len(_PROFILED_STEPS), folder)
            self._trace.enter_context(jax.profiler.trace(folder, create_perfetto_trace=True))
        elif self._next_step == _PROFILED_STEPS.stop:
            self.close()

    def close(self) -> None:
        self._trace.close()


@dataclass
class Scoring(Hook):
    """The hook that scores the dev set at even intervals, and at the end."""

    done: float

    def after_step(self, trainer: Trainer) -> None:
        before, self.done, times = self.done, trainer.done, trainer.config.train.evaluations
        # A short run would otherwise spend most of its time scoring.
        least = len(trainer.dev) // trainer.loader.sampler.batch_size
        has_trained = trainer.progress.step - trainer.progress.scored_step >= least
        if self.done == 1 or (has_trained and int(self.done * times) > int(before * times)):
            log.info("Scoring the dev set")
            trainer.evaluate()


@dataclass
class Saving(Hook):
    """The hook that saves at intervals, after scoring and on a signal. It times from its making."""

    run: Run
    began: float = dataclasses.field(default_factory=time.monotonic)
    processor_began: float = dataclasses.field(default_factory=time.process_time)

    def after_step(self, trainer: Trainer) -> None:
        now = trainer.progress
        is_due = now.step % trainer.config.train.checkpoint_every == 0
        if is_due or now.scores or trainer.agreed.interrupt:
            minutes = now.minutes + (time.monotonic() - self.began) / 60
            cores = now.core_minutes + (time.process_time() - self.processor_began) / 60
            progress = dataclasses.replace(now, minutes=minutes, core_minutes=cores)
            self.run.checkpoints.save(progress, *trainer.on_host())
            if jax.default_backend() == "cpu":  # The copy and a step would share memory and cores.
                self.run.checkpoints.wait()

    def close(self) -> None:
        self.run.checkpoints.wait()


@dataclass
class ScoreCallback(Hook):
    on_score: Callback

    def after_step(self, trainer: Trainer) -> None:
        if scores := trainer.progress.scores:
            trainer.run.checkpoints.wait()  # The callback may load the run, or stop it by raising.
            self.on_score(trainer.progress.step, dict(scores))


@dataclass
class Forecast(Hook):
    """The hook that says once how long the stage will take, from its speed so far."""

    advice: str
    first: tuple[float, float] | None = None  # The time and the share done, at the first step.

    def on_metrics(self, step: int, metrics: Metrics, seconds: float, done: float) -> None:
        self.first = self.first or (time.monotonic(), done)
        taken, gained = time.monotonic() - self.first[0], done - self.first[1]
        if self.advice and taken >= _SECONDS_BEFORE_FORECAST and gained:
            left = "{} h {} min".format(*divmod(math.ceil(taken * (1 - done) / gained / 60), 60))
            log.warning("At this speed, training will take %s more; %s", left, self.advice)
            self.advice = ""


class Logging(Hook):
    """The hook that writes log.jsonl and TensorBoard's events, and shows a bar or plain lines.

    A loss is the mean since the last entry or planned checkpoint, so that resuming changes none.
    A signal leaves an entry of the steps so far, which the resumed run takes back.
    """

    def __init__(self, trainer: Trainer, wants_bar: bool | None, on_entry: Callback | None) -> None:
        run, step, done = trainer.run, trainer.progress.step, trainer.done
        self._on_entry = on_entry
        # Steps after the checkpoint are about to be taken again.
        kept = [entry for entry in run.read_log() if entry["step"] <= step]
        self._losses: list[Mapping[str, SupportsFloat]] = []  # Of each step in the next entry.
        is_between_entries = step % _STEPS_PER_ENTRY and step > 1
        if is_between_entries and kept and (kept[-1]["step"], kept[-1]["kind"]) == (step, "train"):
            so_far, planned = kept.pop(), step - step % trainer.config.train.checkpoint_every
            self._losses = [so_far] * (step - max([planned, *(entry["step"] for entry in kept)]))
        with atomic_write(run.log_path) as draft:
            draft.write_text("".join(json.dumps(entry) + "\n" for entry in kept))
        self._lines = run.log_path.open("ab", buffering=0)

        # TensorBoard's EventFileWriter would meet a full disk in a thread, with a traceback.
        events = run.folder / "tensorboard" / f"events.out.tfevents.{time.time():.6f}"
        events.parent.mkdir(exist_ok=True)
        self._events = events.open("wb", buffering=0)
        self._event(file_version="brain.Event:2")
        # Tells TensorBoard to forget the steps that are about to be taken again.
        self._event(step=step + 1, session_log=event_pb2.SessionLog(status="START"))

        self._bar = tqdm(
            total=1.0,
            initial=done,
            file=sys.stderr if wants_bar else sys.stdout,
            disable=None if wants_bar is None else not wants_bar,
            leave=False,
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
        )
        self._began, self._done_before, self._last_line = time.monotonic(), done, -float("inf")
        self._rows = self._seconds = 0.0
        self._time_limit = trainer.config.train.time_limit

    def on_metrics(self, step: int, metrics: Metrics, seconds: float, done: float) -> None:
        parts = {f"loss/{name}": part for name, part in metrics.loss_parts.items()}
        self._losses.append(losses := {"loss": metrics.loss, **parts})
        self._rows, self._seconds = self._rows + float(metrics.rows), self._seconds + seconds
        self._entry = {
            **{name: fmean(float(one[name]) for one in self._losses) for name in losses},
            "gradient_norm": float(metrics.gradient_norm),
            "learning_rate": float(metrics.learning_rate),
            "questions_per_second": self._rows / self._seconds,
        }
        if step % _STEPS_PER_ENTRY == 0 or step == 1 or done == 1:
            self._losses, self._rows, self._seconds = [], 0.0, 0.0
            self._record(step, "train", self._entry)
            self._show(step, self._entry, done)

    def after_step(self, trainer: Trainer) -> None:
        if scores := trainer.progress.scores:
            self._record(trainer.progress.step, "dev", scores)
            log.info("step %d  dev %s", trainer.progress.step, format_scores(scores))
        is_planned = scores or trainer.progress.step % trainer.config.train.checkpoint_every == 0
        if is_planned or trainer.agreed.interrupt:
            trainer.on_host()  # Brings in this step's metrics.
            if self._losses and not is_planned:
                self._record(trainer.progress.step, "train", self._entry)
            self._losses.clear()

    def close(self) -> None:
        self._bar.close()
        self._lines.close()
        self._events.close()

    def _show(self, step: int, values: Mapping[str, float], done: float) -> None:
        now, gained = time.monotonic(), done - self._done_before
        whole = self._time_limit or (now - self._began) / max(gained, 1e-9)
        is_known = self._time_limit or gained > 1e-4 or done == 1
        left = tqdm.format_interval(math.ceil(whole * (1 - done))) if is_known else "?"
        rate = values["questions_per_second"]
        line = f"step {step}  loss {values['loss']:.3f}  {rate:,.0f} questions/s  {left} left"
        if not self._bar.disable:
            self._bar.set_description_str(line, refresh=False)
            self._bar.update(done - self._bar.n)
        elif now - self._last_line >= _SECONDS_PER_LINE or done == 1:
            self._last_line = now
            log.info("%s", line)

    def _record(self, step: int, kind: str, values: Mapping[str, float]) -> None:
        with writing(self._lines.name):
            self._lines.write(json.dumps({"step": step, "kind": kind, **values}).encode() + b"\n")
        named = {f"{kind}/{key}": value for key, value in values.items()}
        scalars = [summary_pb2.Summary.Value(tag=k, simple_value=v) for k, v in named.items()]
        self._event(step=step, summary=summary_pb2.Summary(value=scalars))
        if self._on_entry:
            self._on_entry(step, named)

    def _event(self, **fields: object) -> None:
        event = event_pb2.Event(wall_time=time.time(), **fields)
        with writing(self._events.name):
            RecordWriter(self._events).write(event.SerializeToString())


def format_scores(scores: Mapping[str, float]) -> str:
    line = f"EM {scores['exact']:.2f}  F1 {scores['f1']:.2f} (untuned {scores['untuned_f1']:.2f})"
    if "HasAns_f1" in scores:
        line += f"  HasAns F1 {scores['HasAns_f1']:.2f}"
        line += f" (never abstaining {scores[SPAN_F1]:.2f})"
    return f"{line}  AvNA {scores['AvNA']:.2f}"
