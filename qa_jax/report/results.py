"""All that `eval.py --out` writes."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from qa_jax.data.sources.names import short_name
from qa_jax.inference.metrics import grade
from qa_jax.inference.outputs import write_csv, write_predictions
from qa_jax.inference.reader import LabelledData, Reader, Scored, score
from qa_jax.report.attention import attention_maps
from qa_jax.report.page import write_page
from qa_jax.storage.run import Run

log = logging.getLogger(__name__)

_COLUMNS = ("Id", "Question", "Gold answers", "Prediction", "F1", "Exact", "No-answer probability")


def write_report(
    reader: Reader,
    folder: str | Path,
    data: LabelledData = None,
    *,
    threshold: float | None = None,
    tune_threshold: bool = False,
) -> dict[str, float]:
    """Score as `reader.evaluate` does, and write report.html, answers.csv and the predictions."""
    folder = Path(folder).expanduser()
    folder.mkdir(parents=True, exist_ok=True)  # Fails now, not after the slow part.
    evaluation, level, (lead, *others), features = scored = score(
        reader, data, threshold, tune_threshold
    )
    write_predictions(folder, evaluation.predictions(level), evaluation.no_answer)
    write_csv(folder / "answers.csv", [_COLUMNS, *_graded_rows(scored)])

    names = " + ".join(Path(member.saved.name).absolute().name for member in scored.members)
    questions = lead.saved.provenance.dev_data if data is None else "the given rows"
    questions = short_name(os.fspath(data)) if isinstance(data, str | Path) else questions
    run_folder = None if others else lead.saved.run_folder
    write_page(
        folder / "report.html",
        title=f"{names} on {questions}",
        evaluation=evaluation,
        threshold=level,
        history=Run(run_folder).read_log() if run_folder else [],
        maps=attention_maps(lead.predictor, features, evaluation),
    )
    log.info("Wrote predictions, answers.csv and report.html in %s", folder)
    return evaluation.scores(level)


def _graded_rows(scored: Scored) -> Sequence[tuple[object, ...]]:
    evaluation, rows = scored.evaluation, []
    predictions = evaluation.predictions(scored.threshold)
    for example, no_answer in zip(evaluation.examples, evaluation.no_answer, strict=True):
        exact, f1 = grade(example, text := predictions[example.id])
        rows.append(
            (
                example.id,
                example.question,
                example.gold_text,
                text,
                f"{f1:.3f}",
                int(exact),
                f"{no_answer:.4f}",
            )
        )
    return rows
