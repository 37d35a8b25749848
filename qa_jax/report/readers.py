"""A table of readers: the settings that differ, scores, minutes and parameters."""

import json
import logging
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Float

from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.names import short_name, split_sources
from qa_jax.errors import UserError
from qa_jax.inference.evaluation import SPAN_F1
from qa_jax.inference.intervals import describe_difference, describe_seeds, sum_by_paragraph
from qa_jax.inference.metrics import grade
from qa_jax.inference.outputs import write_csv
from qa_jax.inference.reader import Reader, score
from qa_jax.storage.loading import load_saved
from qa_jax.storage.run import Run
from qa_jax.storage.saved import describe

log = logging.getLogger(__name__)

_SCORES = {"EM": "exact", "F1": "f1", "HasAns F1": "HasAns_f1", "Never abstaining": SPAN_F1}
_PATHS = (
    "data.train",
    "data.dev",
    "data.extra",
    "data.vectors",
    "data.prepared",
    "model.encoder",
    "train.init_from",
    "train.teacher",
)


class _Row(NamedTuple):
    name: str
    settings: dict[str, Any]
    scores: dict[str, float]
    cost: dict[str, str]
    differences: dict[str, str]
    seeds: Sequence["_Row"] = ()  # The rows that this one is the mean of.
    dev_identity: str = ""  # Of a run's dev set.
    is_finished: bool = True

    @property
    def results(self) -> dict[str, str]:
        def mean(key: str) -> str:
            scores = [row.scores[key] for row in self.seeds or [self] if key in row.scores]
            return describe_seeds(scores, digits=2) if scores else "-"

        return {title: mean(key) for title, key in _SCORES.items()} | self.differences | self.cost


class _Graded(NamedTuple):
    name: str
    examples: Sequence[Example]
    texts: list[str]
    exact: Float[np.ndarray, "question"]
    f1: Float[np.ndarray, "question"]
    scores: dict[str, float]

    @classmethod
    def of(cls, name: str, data: str | None) -> "_Graded":
        evaluation, threshold, *_ = score(Reader.load(name), data)
        texts = list(evaluation.predictions(threshold).values())
        exact, f1 = np.array(list(map(grade, evaluation.examples, texts))).T
        return cls(name, evaluation.examples, texts, exact, f1, evaluation.scores(threshold))


def table_of_readers(names: Sequence[str], data: str | None, out: Path | None) -> list[list[str]]:
    """Return the table with its headings. `out` gets the questions on which the readers differ."""
    rows = [_read(name) for name in names]
    if data or out:
        rows = _rescored(rows, data, out)
    rows = _with_dev_sets_told_apart(rows)
    rows += _means_over_seeds(rows)
    keys = dict.fromkeys(key for row in rows for key in row.settings)
    # A setting that only one kind of reader has is no difference between kinds.
    differing = [
        key
        for key in keys
        if len({json.dumps(row.settings[key]) for row in rows if key in row.settings}) > 1
    ]
    table = [["Run", *differing, *rows[0].results]]
    table += [
        [row.name, *(_cell(row, key) for key in differing), *row.results.values()] for row in rows
    ]
    return table


def _read(name: str) -> _Row:
    if not (run := Run(name)).exists():
        saved = load_saved(name)
        facts, settings = saved.provenance, describe(saved.config)
        if not facts.dev_data:  # A published model: how it was trained is unknown.
            settings = {key: settings[key] for key in settings if key.startswith("model")}
        steps = f"{facts.step:,}" if facts.step else None
        cost = _cost(steps, facts.minutes, saved.parameters)
        return _Row(name, settings, facts.scores or {}, cost, {})
    # From its records alone, so that a run can be listed before it has a checkpoint.
    record, ranked = run.record(), run.checkpoints.ranked()
    last = max(ranked, key=lambda progress: progress.step, default=None)
    steps = f"{last.step:,}{'' if run.is_finished() else ' (unfinished)'}" if last else None
    cost = _cost(steps, last.minutes if last else 0, record.parameters)
    scores, (_, identity) = (ranked[0].scores if ranked else None) or {}, record.sets[0]
    return _Row(name, record.settings, scores, cost, {}, (), identity, run.is_finished())


def _cost(steps: str | None, minutes: float, parameters: int) -> dict[str, str]:
    taken = f"{minutes:.1f}" if steps else "-"
    return {"Steps": steps or "-", "Minutes": taken, "Parameters": f"{parameters:,}"}


def _rescored(rows: list[_Row], data: str | None, out: Path | None) -> list[_Row]:
    first, *_ = graded = [_Graded.of(row.name, data) for row in rows]
    if any(one.examples != first.examples for one in graded):
        raise UserError("these runs have different dev sets; give --data FILE")
    if out:
        log.info("Wrote %d questions to %s", _write_disagreements(out, graded), out)

    def difference(one: _Graded, measure: str) -> str:
        gains = sum_by_paragraph(first.examples, getattr(one, measure) - getattr(first, measure))
        counts = sum_by_paragraph(first.examples, 1)
        return "-" if one is first else describe_difference(gains, counts)

    titles = {"exact": "EM difference", "f1": "F1 difference"}
    return [
        row._replace(
            scores=one.scores,
            differences={title: difference(one, measure) for measure, title in titles.items()},
        )
        for row, one in zip(rows, graded, strict=True)
    ]


def _write_disagreements(path: Path, graded: Sequence[_Graded]) -> int:
    """Write the questions that one reader matched exactly and another did not. Return how many."""
    header = ["Id", "Question", "Gold answers", "Right"]
    header += [f"{one.name}: {title}" for one in graded for title in ("prediction", "F1")]
    rows = [
        [
            *(example.id, example.question, example.gold_text),
            ", ".join(one.name for one in graded if one.exact[at]),
            *(cell for one in graded for cell in (one.texts[at], f"{one.f1[at]:.3f}")),
            example.context,
        ]
        for at, example in enumerate(graded[0].examples)
        if len({one.exact[at] for one in graded}) > 1
    ]
    write_csv(path, [[*header, "Context"], *rows])
    return len(rows)


def _with_dev_sets_told_apart(rows: list[_Row]) -> list[_Row]:
    """Number the dev sets that share a name but differ, since their scores are not comparable."""
    versions: dict[str, dict[str, int]] = defaultdict(dict)
    for row in rows:
        if row.dev_identity:
            known = versions[_cell(row, "data.dev")]
            known.setdefault(row.dev_identity, len(known) + 1)

    def numbered(row: _Row) -> _Row:
        known = versions[name := _cell(row, "data.dev")]
        if len(known) < 2 or not row.dev_identity:
            return row
        name = f"{name} (version {known[row.dev_identity]})"
        return row._replace(settings=row.settings | {"data.dev": name})

    return list(map(numbered, rows))


def _means_over_seeds(rows: list[_Row]) -> list[_Row]:
    """Return a row for each group of finished runs that differ in their seed alone."""
    groups: dict[str, dict[int, _Row]] = defaultdict(dict)
    for row in (row for row in rows if row.is_finished):
        settings = dict(row.settings)
        seed = settings.pop("train.seed", None)
        groups[json.dumps(settings, sort_keys=True)][seed] = row
    return [
        _Row(
            f"Mean of {', '.join(row.name for row in seeds)}",
            json.loads(settings),
            {},
            dict.fromkeys(rows[0].cost, "-"),
            dict.fromkeys(rows[0].differences, "-"),
            seeds,
        )
        for settings, by_seed in groups.items()
        if len(seeds := list(by_seed.values())) > 1
    ]


def _cell(row: _Row, key: str) -> str:
    value = row.settings.get(key, "-")
    if isinstance(value, str):
        return ",".join(map(short_name, split_sources(value))) if key in _PATHS else value
    return ", ".join(value) if isinstance(value, dict) else str(value).lower()
