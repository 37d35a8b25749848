"""The table of `extract`: one row for each document, and one answer in it for each field."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from qa_jax.data.progress import progress_bar
from qa_jax.documents.extraction.cells import Asking, fill
from qa_jax.documents.extraction.inputs import Fields, Labels, read_fields, read_labels
from qa_jax.documents.extraction.journal import Filled, Journal
from qa_jax.documents.extraction.outputs import field_columns, writer_for
from qa_jax.documents.extraction.review import CutOff, choose_cut_off, is_right
from qa_jax.documents.index import is_index
from qa_jax.documents.sources import Document, Listing
from qa_jax.errors import UserError
from qa_jax.inference.reader import Reader

log = logging.getLogger(__name__)


class Table(NamedTuple):
    rows: list[dict[str, Any]]
    cut_off: float | None  # A cell with a lower score is marked for review.
    review: float | None  # The share of the cells that are.


class Extraction:
    """One run of `extract`, whose inputs are checked before there is a reader to wait for."""

    def __init__(
        self,
        documents: str | Path | Sequence[str | Path],
        fields: Fields,
        out: str | Path | None,
        labels: Labels | None,
        precision: float,
        cut_off: float | None,
    ) -> None:
        if not 0 < precision <= 1 or not 0 <= (cut_off or 0) <= 1:
            raise UserError("the precision and the cut-off must be from 0 to 1, such as 0.95")
        if labels is not None and cut_off is not None:
            raise UserError("give a cut-off, or labels to choose one by, but not both")
        self._out = None if out is None else Path(out).expanduser()
        self._write = writer_for(self._out) if self._out else None
        self._journal = Journal(self._out)
        self._refuse_an_edited_table()
        self._fields = read_fields(fields)
        self._documents = _documents_in(documents, but=[fields, out, labels])
        self._labels = {} if labels is None else read_labels(labels, self._fields, self._documents)
        self._precision, self._cut_off = precision, cut_off
        if self._out:
            self._out.absolute().parent.mkdir(parents=True, exist_ok=True)

    def run(
        self, reader: Reader, passages: int, threshold: float | None, encoding: str | None
    ) -> Table:
        if passages < 1:
            raise UserError(f"passages must be at least 1; got {passages}")
        asking = Asking(reader, self._fields, passages, threshold, encoding)
        found = fill(self._documents, asking, self._journal)
        filled = list(progress_bar(found, "Extracting", total=len(self._documents), unit=" files"))
        scores = [cell.score for document in filled for cell in document.cells.values()]
        if all(score is None for score in scores):
            raise UserError("none of the documents could be read")
        cut_off = self._chosen_cut_off(filled) if self._labels else self._cut_off
        rows = [_row(document, cut_off) for document in filled]
        if self._out and self._write:
            self._refuse_an_edited_table()  # Again, since the reading may have taken hours.
            self._write(self._out, rows)
            self._journal.close()
        if cut_off is None:
            return Table(rows, None, None)
        return Table(rows, cut_off, sum(_is_doubtful(s, cut_off) for s in scores) / len(scores))

    def _refuse_an_edited_table(self) -> None:
        if self._out and self._out.exists() and not self._journal.wrote_the_table():
            raise UserError(
                f"{self._out} exists, and is not as extract left it; "
                "move it away, or choose another name"
            )

    def _chosen_cut_off(self, filled: Sequence[Filled]) -> float:
        cells = {(one.file, name): c for one in filled for name, c in one.cells.items()}
        labelled = ((cells[place], label) for place, label in self._labels.items())
        graded = [
            (c.score, is_right(c.text, label)) for c, label in labelled if c.score is not None
        ]
        _report(chosen := choose_cut_off(graded, self._precision), self._precision)
        return chosen.score


def extract(
    reader: Reader,
    documents: str | Path | Sequence[str | Path],
    fields: Fields,
    out: str | Path | None = None,
    *,
    labels: Labels | None = None,
    precision: float = 0.95,
    cut_off: float | None = None,
    passages: int = 10,
    threshold: float | None = None,
    encoding: str | None = None,
) -> Table:
    """Ask each field's question of each document. With `out`, write the table, and resume.

    `fields` is a table's file, or a dict from names to questions. `labels` are the right values for
    some documents, which choose the `cut_off` from which a `precision` of the cells are right.
    """
    extraction = Extraction(documents, fields, out, labels, precision, cut_off)
    return extraction.run(reader, passages, threshold, encoding)


def _documents_in(given: str | Path | Sequence[str | Path], but: Sequence[Any]) -> list[Document]:
    paths = [given] if isinstance(given, str | os.PathLike) else given
    sources = [Path(path).expanduser() for path in paths]
    if indexes := list(filter(is_index, sources)):
        raise UserError(f"{indexes[0]} is an index; give the documents themselves")
    (listing := Listing.of(sources)).require_documents()
    for reason in (*listing.unlisted.values(), *listing.unfollowed):
        log.warning("Skipped: %s", reason)
    ours = {bytes(Path(p).expanduser().resolve()) for p in but if isinstance(p, str | os.PathLike)}
    return [document for key, document in listing.documents.items() if key not in ours]


def _row(document: Filled, cut_off: float | None) -> dict[str, Any]:
    row: dict[str, Any] = {"file": document.file}
    for name, cell in document.cells.items():
        values = [*cell] if cut_off is None else [*cell, _is_doubtful(cell.score, cut_off)]
        row |= zip(field_columns(name, is_marked=cut_off is not None), values, strict=True)
    return row | {"problem": document.problem}


def _is_doubtful(score: float | None, cut_off: float) -> bool:
    return score is None or score < cut_off


def _report(chosen: CutOff, precision: float) -> None:
    if not chosen.accepted:
        log.warning(
            f"No score gives {100 * precision:g}% right on the {chosen.labelled:,} labelled cells, "
            "so every cell is marked for review"
        )
        return
    log.info(
        f"From a score of {chosen.score:g}, {chosen.right:,} of {chosen.accepted:,} labelled cells "
        f"are right, and {chosen.review:.0%} of all {chosen.labelled:,} are left for review. "
        f"On other documents, as few as {chosen.least_precision:.0%} may be right."
    )
