"""`fit`, which learns where each field is, teaches a reader to read it, and tunes its cut-offs."""

import logging
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from qa_jax.config.values import Overrides, parse_overrides
from qa_jax.data.progress import progress_bar
from qa_jax.data.sources.names import write_rows
from qa_jax.documents.extraction.cells import Asking, fill
from qa_jax.documents.extraction.fields import Field
from qa_jax.documents.extraction.findings import Finding
from qa_jax.documents.extraction.grading import Label
from qa_jax.documents.extraction.inputs import (
    Fields,
    Labels,
    Paths,
    documents_in,
    read_fields,
    read_labels,
)
from qa_jax.documents.extraction.journal import Journal
from qa_jax.documents.extraction.review import PRECISION
from qa_jax.documents.extraction.search import PASSAGES
from qa_jax.documents.extraction.table import fitted_fields
from qa_jax.errors import UserError
from qa_jax.files import fingerprint
from qa_jax.fitting.examples import examples_for
from qa_jax.fitting.search import Sentences, learn_search
from qa_jax.fitting.sheet import Labelled, read_labelled, report_places
from qa_jax.fitting.tuning import HEADER, graded, tune
from qa_jax.inference.reader import Reader, saved_readers
from qa_jax.storage.fields import FittedField
from qa_jax.storage.run import Run
from qa_jax.training.api import train

log = logging.getLogger(__name__)

_FEWEST_DOCUMENTS = 8
_HELD_OUT, _MOST_HELD_OUT = 0.25, 200
_ENCODERS_RATE = 5e-5  # A few hundred steps need more than a long run's.


def fit(
    checkpoint: str | Path,
    documents: Paths,
    fields: Fields,
    labels: Labels,
    workdir: str | Path,
    *,
    precision: float = PRECISION,
    overrides: Overrides = (),
    encoding: str | None = None,
    progress: bool = True,
) -> Reader:
    """Fit the reader of `checkpoint` to the fields, from the right values for some documents.

    The same call resumes. `workdir` becomes a run, whose reader is returned for `extract`.
    """
    if not 0 < precision <= 1:
        raise UserError("the precision must be from 0 to 1, such as 0.95")
    run, changes, asked = Run(workdir), parse_overrides(overrides), read_fields(fields, encoding)
    unplaced = run.folder / "not-found.csv"
    listed = documents_in(documents, but=[fields, labels, unplaced])
    given = read_labels(labels, asked, listed, encoding)
    sheet = list(read_labelled(listed, asked, given, encoding))
    kept, held_out = _split(sheet)
    asked = _labelled_fields(asked, kept, held_out)
    base = Reader.load(checkpoint)
    (saved,) = saved_readers(base)
    if saved.graph:
        raise UserError(f"{checkpoint} is an ONNX export; fit the reader that it came from")
    # Named for its content, so that a call with other labels cannot overwrite a run's own.
    texts = sorted((one.identity, [(n, x.text) for n, x in one.labels.items()]) for one in sheet)
    data = run.folder / "data" / fingerprint(asked, texts, saved.brief_fingerprint())[:8]
    taught, scored = data / "train.jsonl", data / "held-out.jsonl"
    settings: dict[str, Any] = {"data.dev": str(scored), "train.init_from": str(checkpoint)}
    _refuse_other_work(run, data, unplaced)
    with run.claimed():
        report_places(sheet, asked, unplaced)
        fitted = _searches(asked, kept)
        if run.has_started():  # The content is the same, though either folder may have moved.
            settings = {key: run.record().config.settings()[key] for key in settings}
        else:
            _write_examples(taught, fitted.values(), kept)
            _write_examples(scored, fitted.values(), held_out)
            run.save_fields(fitted.values())  # Until they are tuned, every cell needs review.
    settings["data.train"] = str(taught)
    if saved.config.model.trains_encoder:
        settings["train.learning_rate"] = _ENCODERS_RATE
    reader = train("fit", run.folder, overrides=settings | changes, progress=progress)

    journal, earlier = Journal(run.folder), fitted_fields(base, asked)
    before, after = (
        _findings(Asking(one, asked, own, PASSAGES, one.threshold, encoding), held_out, journal)
        for one, own in ((base, earlier), (reader, fitted))
    )
    log.info("On the %d documents that were held out, which also chose these:", len(held_out))
    log.info(HEADER)
    tuned = []
    for name, field in _searches(asked, sheet).items():  # Now from every document.
        level = earlier[name].threshold if name in earlier else base.threshold
        tuned.append(tune(field, after[name], precision, graded(before[name], field.type, level)))
    run.save_fields(tuned)
    return Reader.load(run.folder)


def _refuse_other_work(run: Run, data: Path, unplaced: Path) -> None:
    if run.has_started() and not data.exists():
        problem = "a run with other documents, fields, labels or --checkpoint"
    elif run.fields_path.exists() and not (run.exists() or unplaced.exists()):
        problem = f"a {run.fields_path.name} that fit would overwrite"
    else:
        return
    raise UserError(f"{run.folder} holds {problem}; use another --workdir")


def _split(sheet: Sequence[Labelled]) -> tuple[list[Labelled], list[Labelled]]:
    """Hold out documents by their text alone, so that copies of one stay together."""
    texts = sorted({one.identity for one in sheet})
    if len(texts) < _FEWEST_DOCUMENTS:
        raise UserError(
            f"fitting needs labels for {_FEWEST_DOCUMENTS} documents or more; got {len(texts)}"
        )
    first_kept = texts[min(math.ceil(_HELD_OUT * len(texts)), _MOST_HELD_OUT)]
    ordered = sorted(sheet, key=lambda one: one.identity)
    kept = [one for one in ordered if one.identity >= first_kept]
    return kept, ordered[: -len(kept)]


def _labelled_fields(
    fields: Mapping[str, Field], kept: Sequence[Labelled], held_out: Sequence[Labelled]
) -> dict[str, Field]:
    """Leave out, and name, the fields that give nothing to learn from or nothing to tune on."""
    usable = {}
    for name, field in fields.items():
        is_found = any(any(one.places.get(name, {}).values()) for one in kept)
        if is_found and any(name in one.labels for one in held_out):
            usable[name] = field
        else:
            log.warning("%r is not fitted, since too few documents have a value for it", name)
    if not usable:
        raise UserError("none of the labels' values is in its document")
    return usable


def _searches(fields: Mapping[str, Field], sheet: Sequence[Labelled]) -> dict[str, FittedField]:
    sentences, fitted = Sentences([one.outline for one in sheet]), {}
    for name, field in fields.items():
        labelled = [(at, one.places[name]) for at, one in enumerate(sheet) if name in one.places]
        targets = [(at, set[int]()) for at, values in labelled if not values] + [
            (at, {place.sentence for place in places})
            for at, values in labelled
            for places in filter(None, values.values())
        ]
        search = learn_search(sentences, f"{field.question} {name}", field.type, targets)
        fitted[name] = FittedField(name, *field, search)
    return fitted


def _write_examples(path: Path, fields: Iterable[FittedField], sheet: Sequence[Labelled]) -> None:
    examples = (
        example
        for field in fields
        for one in sheet
        if field.name in one.places
        for example in examples_for(field, one.outline, one.places[field.name])
    )
    write_rows(path, (one._replace(id=str(number)) for number, one in enumerate(examples)))


def _findings(
    asking: Asking, sheet: Sequence[Labelled], journal: Journal
) -> dict[str, list[tuple[Finding, Label]]]:
    """Read whole documents as `extract` does, and pair each field's findings with their labels."""
    found = fill([one.document for one in sheet], asking, journal)
    read = list(
        zip(progress_bar(found, "Scoring", total=len(sheet), unit=" files"), sheet, strict=True)
    )
    return {
        name: [
            (filled.findings[name], one.labels[name]) for filled, one in read if name in one.labels
        ]
        for name in asking.fields
    }
