"""All that `eval.py --out` writes."""

import dataclasses
import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from qa_jax.data.sources.examples import Gold
from qa_jax.data.sources.names import short_name
from qa_jax.data.sources.offsets import locate
from qa_jax.documents import collection
from qa_jax.documents.collection import Collection
from qa_jax.documents.passages import Passage
from qa_jax.documents.scoring import holds_answer
from qa_jax.inference.outputs import write_csv, write_predictions
from qa_jax.inference.reader import LabelledData, Reader, saved_readers, score
from qa_jax.report.analysis import Outcome, outcomes_of
from qa_jax.report.attention import attention_maps
from qa_jax.report.page import write_page
from qa_jax.storage.run import Run

log = logging.getLogger(__name__)

_COLUMNS = ("Id", "Question", "Gold answers", "Prediction", "F1", "Exact", "No-answer probability")
_SEARCH_COLUMNS = ("Found by the search", "Source")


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
    folder.mkdir(parents=True, exist_ok=True)  # Fails now, not after the slow part.
    extras: dict[str, Any] = {}
    if isinstance(reader, Collection):
        searched = collection.score(reader, data, threshold, tune_threshold)
        evaluation, level, scores = searched.evaluation, searched.threshold, searched.scores()
        plain = outcomes_of(evaluation, level)
        outcomes = list(map(_among_passages, plain, searched.passages, searched.found))
    else:
        evaluation, level, (lead, *others), features = score(
            reader, data, threshold, tune_threshold
        )
        scores, outcomes = evaluation.scores(level), outcomes_of(evaluation, level)
        extras["maps"] = attention_maps(lead.predictor, features, evaluation)
        if lead.saved.run_folder and not others:
            extras["history"] = Run(lead.saved.run_folder).read_log()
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


def _among_passages(outcome: Outcome, passages: Sequence[Passage], found: bool) -> Outcome:
    """With all that the search found as its context, and its answer's offsets counted in that."""
    example, answer, context = outcome.example, outcome.answer, ""
    golds, gold_source = tuple(Gold(gold.text) for gold in example.answers), ""
    for rank, passage in enumerate(passages):
        name = passage.file or f"Passage {rank + 1}"
        context += f"[{name}]\n"
        at = len(context)
        if rank == answer.document:
            answer = dataclasses.replace(answer, start=at + answer.start, end=at + answer.end)
        if not gold_source and holds_answer([passage], example):
            places = (locate(gold, passage.text) for gold in golds)
            golds = tuple(
                Gold(gold.text, at + place.start) if place else gold
                for gold, place in zip(golds, places, strict=True)
            )
            gold_source = name
        context += f"{passage.text}\n\n"
    example = example._replace(
        context=context.rstrip() or "The search found nothing.", answers=golds
    )
    return outcome._replace(example=example, answer=answer, found=found, gold_source=gold_source)


def _graded_rows(outcomes: Sequence[Outcome]) -> Iterator[tuple[object, ...]]:
    is_searched = outcomes[0].found is not None
    yield _COLUMNS + _SEARCH_COLUMNS * is_searched
    for example, answer, answered, exact, f1, found, _ in outcomes:
        yield (
            example.id,
            example.question,
            example.gold_text,
            answer.text if answered else "",
            f"{f1:.3f}",
            int(exact),
            f"{answer.no_answer_probability:.4f}",
            *(int(bool(found)) if example.answers else "", answer.source * answered) * is_searched,
        )
