"""The report's page. Jinja escapes every value, so users' text stays text."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from qa_jax.files import atomic_write
from qa_jax.inference.evaluation import SPAN_F1, Evaluation
from qa_jax.report.analysis import Outcome, breakdowns, error_records
from qa_jax.report.attention import AttentionMap
from qa_jax.report.charts import Chart, line_chart
from qa_jax.report.thresholds import DECADES, Steps, position, rounded_threshold, threshold_steps

_COUNTS = {"Answered rightly": "right", "Answered wrongly": "wrong", "Abstained": "abstained"}
_TRAINING_CURVES = {
    "loss": {"Loss": "loss"},
    "F1": {"All questions": "f1", "The answerable ones, never abstaining": SPAN_F1},
}


class Training(NamedTuple):
    log: Sequence[dict[str, Any]]
    step: int  # Of the checkpoint that was scored.
    dev_data: str


def write_page(
    path: Path,
    *,
    title: str,
    evaluation: Evaluation,
    scores: Mapping[str, float],
    outcomes: Sequence[Outcome],
    training: Training | None = None,
    maps: Sequence[AttentionMap] = (),
) -> None:
    steps, errors = threshold_steps(evaluation), [one for one in outcomes if not one.exact]
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("qa_jax.report", "."),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.policies["json.dumps_kwargs"] = {"ensure_ascii": False, "separators": (",", ":")}
    page = templates.get_template("page.html").render(
        title=title,
        scores=scores,
        threshold=rounded_threshold(scores["threshold"], steps.thresholds.tolist()),
        decades=DECADES,
        steps={name: values.tolist() for name, values in steps._asdict().items()},
        threshold_charts=_threshold_charts(steps, scores["threshold"]),
        training=training,
        training_charts=_training_charts(training) if training else {},
        breakdowns=breakdowns(outcomes),
        faults=sorted({error.fault for error in errors}),
        causes=Counter(error.cause for error in errors) if outcomes[0].retrieval else None,
        maps=maps,
        records=error_records(outcomes),
    )
    with atomic_write(path) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _threshold_charts(steps: Steps, threshold: float) -> dict[str, Chart]:
    xs, marker = list(map(position, steps.thresholds)), position(threshold)
    ticks = {position(tick): f"{tick:g}" for tick in (0, 0.0001, 0.01, 0.5, 0.99, 0.9999, 1)}

    def chart(y_label: str, curves: Mapping[str, str]) -> Chart:
        lines = {
            name: list(zip(xs, getattr(steps, key).tolist(), strict=True))
            for name, key in curves.items()
        }
        return line_chart("threshold", y_label, lines, marker, x_labels=ticks, steps=True)

    return {"questions": chart("questions", _COUNTS), "F1": chart("F1", {"F1": "f1"})}


def _training_charts(training: Training) -> dict[str, Chart]:
    charts = {}
    for y_label, curves in _TRAINING_CURVES.items():
        lines = {
            name: [(e["step"], e[key]) for e in training.log if math.isfinite(e.get(key, math.nan))]
            for name, key in curves.items()
        }
        if lines := {name: points for name, points in lines.items() if points}:
            charts[y_label] = line_chart("training step", y_label, lines, training.step)
    return charts
