"""Print a table of runs: the settings that differ, scores, minutes and parameters."""

import argparse
from typing import Any, NamedTuple

from qa_jax.cli.terminal import printable
from qa_jax.data.sources.names import short_name, split_sources

_SCORES = {
    "EM": "exact",
    "F1": "f1",
    "HasAns F1": "HasAns_f1",
    "Never abstaining": "no_abstain_HasAns_f1",
}
_PATHS = (
    "data.train",
    "data.dev",
    "data.extra",
    "data.vectors",
    "data.prepared",
    "model.encoder",
    "train.init_from",
)


class _Row(NamedTuple):
    name: str
    settings: dict[str, Any]
    results: dict[str, str]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("runs", nargs="+", metavar="RUN", help="runs' folders")


def run(options: argparse.Namespace) -> None:
    rows = [_read(folder) for folder in options.runs]
    keys = dict.fromkeys(key for row in rows for key in row.settings)
    # A setting that only one kind of reader has is no difference between kinds.
    differing = [
        key for key in keys if len({row.settings[key] for row in rows if key in row.settings}) > 1
    ]
    table = [["Run", *differing, *rows[0].results]]
    table += [
        [row.name, *(_cell(row, key) for key in differing), *row.results.values()] for row in rows
    ]
    table = [[printable(cell).replace("|", r"\|") for cell in line] for line in table]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    table.insert(1, ["-" * width for width in widths])
    for line in table:
        print("|", " | ".join(map(str.ljust, line, widths)), "|")


def _read(folder: str) -> _Row:
    from qa_jax.storage.run import Run

    run = Run(folder)
    record, ranked = run.record(), run.checkpoints.ranked()
    scores = (ranked[0].scores if ranked else None) or {}
    results = {
        title: f"{scores[key]:.2f}" if key in scores else "-" for title, key in _SCORES.items()
    }
    last = max(ranked, key=lambda progress: progress.step, default=None)
    results["Steps"] = f"{last.step:,}{'' if last.finished else ' (unfinished)'}" if last else "-"
    results["Minutes"] = f"{last.minutes:.1f}" if last else "-"
    results["Parameters"] = f"{record.parameters:,}"
    return _Row(folder, record.settings, results)


def _cell(row: _Row, key: str) -> str:
    value = row.settings.get(key, "-")
    if isinstance(value, str):
        return ",".join(map(short_name, split_sources(value))) if key in _PATHS else value
    return str(value).lower()
