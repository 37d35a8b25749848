"""The files that `qa-jax eval --out` writes."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from qa_jax.data.sources.names import short_name
from qa_jax.documents import collection
from qa_jax.documents.collection import Collection
from qa_jax.errors import UserError
from qa_jax.inference.outputs import write_csv, write_predictions
from qa_jax.inference.reader import LabelledData, Reader, saved_readers, score
from qa_jax.report.analysis import Outcome, outcomes_of
from qa_jax.report.attention import attention_maps
from qa_jax.report.blame import searched_outcomes
from qa_jax.report.page import Training, write_page
from qa_jax.storage.run import Run

log = logging.getLogger(__name__)

_TABLES = ("answers.csv", "predictions.csv", "predictions.json", "na_probs.json")
_COLUMNS = ("Id", "Question", "Gold answers", "Prediction", "F1", "Exact", "No-answer probability")
_SEARCH_COLUMNS = ("Found by the search", "Source", "At fault")


def write_report(
    reader: Reader | Collection,
    folder: str | Path,
    data: LabelledData = None,
    *,
    threshold: float | None = None,
    tune_threshold: bool = False,
) -> dict[str, float]:
    """Score as `reader.evaluate` does, and write report.html, answers.csv and the predictions."""
    folder = Path(folder).expanduser()
    written = [(folder / name).resolve() for name in _TABLES]
    if isinstance(data, str | Path) and Path(data).expanduser().resolve() in written:
        raise UserError(f"the report would overwrite {data}; write it in another folder")
    folder.mkdir(parents=True, exist_ok=True)  # Fails now, not after the slow part.
    extras: dict[str, Any] = {}
    if isinstance(reader, Collection):
        searched = collection.score(reader, data, threshold, tune_threshold)
        evaluation, level, scores = searched.evaluation, searched.threshold, searched.scores()
        outcomes = searched_outcomes(reader.reader, searched)
    else:
        evaluation, level, members, features = score(reader, data, threshold, tune_threshold)
        scores, outcomes = evaluation.scores(level), outcomes_of(evaluation, level)
        extras["maps"] = attention_maps(members[0].predictor, features, evaluation)
        if (saved := members[0].saved).run_folder and len(members) == 1:
            facts, entries = saved.provenance, Run(saved.run_folder).read_log()
            extras["training"] = Training(entries, facts.step, facts.dev_data or "")
    write_predictions(folder, evaluation.predictions(level), evaluation.no_answer)
    write_csv(folder / "answers.csv", _graded_rows(outcomes))
    write_page(
        folder / "report.html",
        title=_title(reader.reader if isinstance(reader, Collection) else reader, data),
        evaluation=evaluation,
        scores=scores,
        outcomes=outcomes,
        **extras,
    )
    log.info("Wrote predictions, answers.csv and report.html in %s", folder)
    return scores


def _title(reader: Reader, data: LabelledData) -> str:
    saved = saved_readers(reader)
    questions = saved[0].provenance.dev_data if data is None else "the given rows"
    questions = short_name(os.fspath(data)) if isinstance(data, str | Path) else questions
    return f"{' + '.join(Path(one.name).absolute().name for one in saved)} on {questions}"


def _graded_rows(outcomes: Sequence[Outcome]) -> Iterator[tuple[object, ...]]:
    yield _COLUMNS + (_SEARCH_COLUMNS if outcomes[0].retrieval else ())
    for outcome in outcomes:
        example, answer, answered, exact, f1, retrieval = outcome
        row: tuple[object, ...] = (
            example.id,
            example.question,
            example.gold_text,
            answer.text if answered else "",
            f"{f1:.3f}",
            int(exact),
            f"{answer.no_answer_probability:.4f}",
        )
        if retrieval:
            found = int(retrieval.found) if example.answers else ""
            row += found, answer.source if answered else "", "" if exact else outcome.cause
        yield row
