"""What a run reports: a progress bar or plain lines, JSON Lines, and TensorBoard events."""

import json
import logging
import math
import sys
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from tensorboard.compat.proto import event_pb2, summary_pb2
from tensorboard.summary.writer.event_file_writer import EventFileWriter
from tqdm import tqdm

from qa_jax.files import atomic_write
from qa_jax.inference.evaluation import SPAN_F1
from qa_jax.storage.run import Run
from qa_jax.training.step import Metrics

log = logging.getLogger(__name__)

_STEPS_PER_ENTRY = 10
_SECONDS_PER_LINE = 15
_SECONDS_BEFORE_FORECAST = 45


class Watcher(NamedTuple):
    """Whoever started the run."""

    wants_bar: bool | None = None  # None for one on a terminal, and plain lines elsewhere.
    on_score: Callable[[int, dict[str, float]], object] | None = None
    on_metrics: Callable[[int, dict[str, float]], object] | None = None
    on_forecast: Callable[[float], object] | None = None  # Once, with the seconds that are left.


class Logs:
    """Kept by host 0 alone."""

    def __init__(self, run: Run, step: int, done: float, watcher: Watcher) -> None:
        self._run, self._watcher, self._on_forecast = run, watcher, watcher.on_forecast
        # Steps after the checkpoint are about to be taken again.
        kept = [entry for entry in run.read_log() if entry["step"] <= step]
        with atomic_write(run.log_path) as draft:
            draft.write_text("".join(json.dumps(entry) + "\n" for entry in kept))
        self._lines = run.log_path.open("ab", buffering=0)

        self._events = EventFileWriter(
            str(run.folder / "tensorboard"), flush_secs=_SECONDS_PER_LINE
        )
        # Tells TensorBoard to forget the steps that are about to be taken again.
        self._event(step=step + 1, session_log=event_pb2.SessionLog(status="START"))

        self._bar = tqdm(
            total=1.0,
            initial=done,
            file=sys.stderr if watcher.wants_bar else sys.stdout,
            disable=None if watcher.wants_bar is None else not watcher.wants_bar,
            leave=False,
            bar_format="{percentage:3.0f}%|{bar}| {desc}",
        )
        self._began, self._done_before, self._last_line = time.monotonic(), done, -float("inf")
        self._window: list[tuple[Metrics, float]] = []

    def step(self, step: int, metrics: Metrics, seconds: float, done: float) -> None:
        """`seconds` leaves out scoring and saving, so that the speed is training's own."""
        self._window.append((metrics, seconds))
        if step % _STEPS_PER_ENTRY and step > 1 and done < 1:
            return
        rows = sum(float(m.rows) for m, _ in self._window)
        values = {
            "loss": sum(float(m.loss * m.rows) for m, _ in self._window) / rows,
            "gradient_norm": float(metrics.gradient_norm),
            "learning_rate": float(metrics.learning_rate),
            "questions_per_second": rows / sum(seconds for _, seconds in self._window),
        }
        for name in metrics.loss_parts:
            total = sum(float(m.loss_parts[name] * m.rows) for m, _ in self._window)
            values[f"loss/{name}"] = total / rows
        self._window.clear()
        self._record(step, "train", values)
        self._show(step, values, done)

    def scores(self, step: int, scores: Mapping[str, float]) -> None:
        self._record(step, "dev", scores)
        log.info("step %d  dev %s", step, format_scores(scores))

    def saved(self, step: int, scores: Mapping[str, float]) -> None:
        if self._watcher.on_score:
            self._run.checkpoints.wait()  # The callback may load the run, or stop it by raising.
            self._watcher.on_score(step, dict(scores))

    def close(self) -> None:
        self._bar.close()
        self._lines.close()
        self._events.close()

    def _show(self, step: int, values: Mapping[str, float], done: float) -> None:
        now, gained = time.monotonic(), done - self._done_before
        seconds_left = (now - self._began) * (1 - done) / max(gained, 1e-9)
        left = tqdm.format_interval(math.ceil(seconds_left)) if gained > 1e-4 or done == 1 else "?"
        if self._on_forecast and gained and now - self._began >= _SECONDS_BEFORE_FORECAST:
            self._on_forecast(seconds_left)
            self._on_forecast = None
        rate = values["questions_per_second"]
        line = f"step {step}  loss {values['loss']:.3f}  {rate:,.0f} questions/s  {left} left"
        if not self._bar.disable:
            self._bar.set_description_str(line, refresh=False)
            self._bar.update(done - self._bar.n)
        elif now - self._last_line >= _SECONDS_PER_LINE or done == 1:
            self._last_line = now
            log.info("%s", line)

    def _record(self, step: int, kind: str, values: Mapping[str, float]) -> None:
        self._lines.write(json.dumps({"step": step, "kind": kind, **values}).encode() + b"\n")
        named = {f"{kind}/{key}": value for key, value in values.items()}
        scalars = [summary_pb2.Summary.Value(tag=k, simple_value=v) for k, v in named.items()]
        self._event(step=step, summary=summary_pb2.Summary(value=scalars))
        if self._watcher.on_metrics:
            self._watcher.on_metrics(step, named)

    def _event(self, **fields: object) -> None:
        self._events.add_event(event_pb2.Event(wall_time=time.time(), **fields))


def format_scores(scores: Mapping[str, float]) -> str:
    line = f"EM {scores['exact']:.2f}  F1 {scores['f1']:.2f} (untuned {scores['untuned_f1']:.2f})"
    if "HasAns_f1" in scores:
        line += f"  HasAns F1 {scores['HasAns_f1']:.2f}"
        line += f" (never abstaining {scores[SPAN_F1]:.2f})"
    return f"{line}  AvNA {scores['AvNA']:.2f}"
