"""The table of `extract`: one row for each document, and one cell in it for each field."""

import logging
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from qa_jax.data.progress import progress_bar
from qa_jax.documents.extraction.cells import Asking, fill
from qa_jax.documents.extraction.fields import Field
from qa_jax.documents.extraction.findings import Cell, cell_of
from qa_jax.documents.extraction.grading import is_right
from qa_jax.documents.extraction.inputs import (
    Fields,
    Labels,
    Paths,
    documents_in,
    read_fields,
    read_labels,
)
from qa_jax.documents.extraction.journal import Journal
from qa_jax.documents.extraction.outputs import field_columns, write_under_header, writer_for
from qa_jax.documents.extraction.review import PRECISION, CutOff, choose_cut_off
from qa_jax.documents.extraction.search import PASSAGES
from qa_jax.errors import UserError
from qa_jax.inference.reader import Reader, checked_threshold, saved_readers
from qa_jax.storage.fields import FittedField

log = logging.getLogger(__name__)

_MISMATCH = ("file", "field", "label", "value", "score", "page", "sentence")


class Table(NamedTuple):
    rows: list[dict[str, Any]]
    cut_off: float | None  # A cell with a lower score is marked for review, unless it is fitted.
    review: float | None  # The share of the cells that are.
    accuracy: dict[str, float]  # For each labelled field, the share of its cells that are right.
    mismatches: list[dict[str, Any]]


class Extraction:
    """One run of `extract`, whose inputs are checked before there is a reader to wait for."""

    def __init__(
        self,
        documents: Paths,
        fields: Fields,
        out: str | Path | None,
        labels: Labels | None,
        precision: float | None,
        cut_off: float | None,
        encoding: str | None = None,
    ) -> None:
        if precision == 0 or not all(0 <= (given or 0) <= 1 for given in (precision, cut_off)):
            raise UserError("the precision and the cut-off must be from 0 to 1, such as 0.95")
        if labels is not None and cut_off is not None:
            raise UserError("give a cut-off, or labels to choose one by, but not both")
        self._out = None if out is None else Path(out).expanduser()
        self._write = writer_for(self._out) if self._out else None
        self.mismatches = self._out and self._out.with_suffix(".mismatches.csv")
        self._written = list(filter(None, [self._out, None if labels is None else self.mismatches]))
        self._journal = Journal(self._out)
        self._refuse_edited_files()
        self._fields = read_fields(fields, encoding)
        self._documents = documents_in(documents, but=[fields, out, labels, self.mismatches])
        self._labels = (
            {} if labels is None else read_labels(labels, self._fields, self._documents, encoding)
        )
        self._precision, self._cut_off, self._encoding = precision, cut_off, encoding
        if self._out:
            self._out.absolute().parent.mkdir(parents=True, exist_ok=True)

    def run(self, reader: Reader, passages: int, threshold: float | None) -> Table:
        if passages < 1:
            raise UserError(f"passages must be at least 1; got {passages}")
        fields, fitted = self._fields, fitted_fields(reader, self._fields)
        level = checked_threshold(threshold, reader.threshold)
        asking = Asking(reader, fields, fitted, passages, level, self._encoding)
        found = fill(self._documents, asking, self._journal)
        filled = list(progress_bar(found, "Extracting", total=len(self._documents), unit=" files"))
        if not any(document.findings for document in filled):
            raise UserError("none of the documents could be read")
        own = {name: one.threshold for name, one in fitted.items() if threshold is None}
        cells = {
            (document.file, name): cell_of(finding, fields[name].type, own.get(name, level))
            for document in filled
            for name, finding in document.findings.items()
        }
        verdicts = {
            (file, name): is_right(cells[file, name].text, label, fields[name].type)
            for (file, name), label in self._labels.items()
            if (file, name) in cells
        }
        cut_off, cut_offs = self._cut_offs(fitted, cells, verdicts)
        rows = [_row(one.file, one.problem, cells, cut_offs) for one in filled]
        mismatches = [
            dict(zip(_MISMATCH, (*place, self._labels[place].text, *cells[place]), strict=False))
            for place, verdict in verdicts.items()
            if not verdict
        ]
        self._save(rows, mismatches)
        marks = [row[f"{n}_review"] for row in rows for n in fields if cut_offs[n] is not None]
        by_field = {n: [v for (_, own), v in verdicts.items() if own == n] for n in fields}
        accuracy = {name: sum(own) / len(own) for name, own in by_field.items() if own}
        return Table(
            rows, cut_off, sum(marks) / len(marks) if marks else None, accuracy, mismatches
        )

    def _cut_offs(
        self,
        fitted: Mapping[str, FittedField],
        cells: Mapping[tuple[str, str], Cell],
        verdicts: Mapping[tuple[str, str], bool],
    ) -> tuple[float | None, dict[str, float | None]]:
        """Return the shared cut-off, and each field's. A fitted one keeps its own by default."""
        is_told = self._cut_off is not None or (self._labels and self._precision)
        own = {
            name: math.inf if one.cut_off is None else one.cut_off
            for name, one in fitted.items()
            if not is_told
        }
        if passed := [
            verdict
            for (file, name), verdict in verdicts.items()
            if name in own and not _needs_review(cells[file, name], own[name])
        ]:
            log.info(
                f"{sum(passed):,} of the {len(passed):,} labelled cells that pass their fitted "
                "cut-off are right"
            )
        shared, precision = self._cut_off, self._precision or PRECISION
        if self._labels and len(own) < len(self._fields):
            graded = [(cells[at].score or 0, v) for at, v in verdicts.items() if at[1] not in own]
            _report(chosen := choose_cut_off(graded, precision), precision)
            shared = chosen.score
        return shared, {name: own.get(name, shared) for name in self._fields}

    def _save(self, rows: list[dict[str, Any]], mismatches: list[dict[str, Any]]) -> None:
        if not (self._out and self._write and self.mismatches):
            return
        self._refuse_edited_files()  # Again, since the reading may have taken hours.
        with self._journal.recording(self._out) as draft:
            self._write(draft, rows, self._fields)
        if self._labels:
            with self._journal.recording(self.mismatches) as draft:
                write_under_header(draft, _MISMATCH, mismatches)
        self._journal.close(self._out, self.mismatches)

    def _refuse_edited_files(self) -> None:
        for path in self._written:
            if path.exists() and not self._journal.wrote(path):
                raise UserError(
                    f"{path} exists, and is not as extract left it; "
                    "move it away, or choose another name"
                )


def extract(
    reader: Reader,
    documents: Paths,
    fields: Fields,
    out: str | Path | None = None,
    *,
    labels: Labels | None = None,
    precision: float | None = None,
    cut_off: float | None = None,
    passages: int = PASSAGES,
    threshold: float | None = None,
    encoding: str | None = None,
) -> Table:
    """Ask each field's question of each document. With `out`, write the table, and resume.

    `fields` is a table's file, or a dict from names to questions or to (question, type). `labels`
    are the right values for some documents, which choose the `cut_off` from which a `precision`
    of the cells are right.
    """
    extraction = Extraction(documents, fields, out, labels, precision, cut_off, encoding)
    return extraction.run(reader, passages, threshold)


def fitted_fields(reader: Reader, fields: Mapping[str, Field]) -> dict[str, FittedField]:
    """Return what the reader has learned about the fields, which it knows by question and type."""
    learned = [one for saved in reversed(saved_readers(reader)) for one in saved.fields]
    known = {Field(one.question, one.type): one for one in learned}
    fitted = {}
    for name, field in fields.items():
        named = (one for one in learned if (one.name, one.question, one.type) == (name, *field))
        if field in known:
            fitted[name] = next(named, known[field])
        elif learned:
            log.warning("The reader was not fitted to the question and type of %r", name)
    return fitted


def _row(
    file: str,
    problem: str,
    cells: Mapping[tuple[str, str], Cell],
    cut_offs: Mapping[str, float | None],
) -> dict[str, Any]:
    row: dict[str, Any] = {"file": file}
    problems = [problem] * bool(problem)
    for name, cut_off in cut_offs.items():
        *values, doubt = cell = cells.get((file, name), Cell())
        values += [] if cut_off is None else [_needs_review(cell, cut_off)]
        row |= zip(field_columns(name, is_marked=cut_off is not None), values, strict=True)
        problems += [f"{name} is unsure: {doubt}"] * bool(doubt)
    return row | {"problem": ". ".join(problems)}


def _needs_review(cell: Cell, cut_off: float) -> bool:
    return cell.score is None or cell.score < cut_off or bool(cell.doubt)


def _report(chosen: CutOff, precision: float) -> None:
    if not chosen.accepted:
        log.warning(
            f"No score gives {100 * precision:g}% right on the {chosen.labelled:,} labelled cells, "
            "so every cell is marked for review"
        )
        return
    log.info(
        f"The cut-off is {chosen.score:g}. Of {chosen.labelled:,} labelled cells, "
        f"{chosen.accepted:,} score that or more, and {chosen.right:,} of those are right. "
        f"On other documents, as few as {chosen.least_precision:.0%} may be right."
    )
