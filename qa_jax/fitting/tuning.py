"""The choice of a field's threshold and review cut-off, on documents that were held out."""

import dataclasses
import logging
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from qa_jax.documents.extraction.fields import YES_NO
from qa_jax.documents.extraction.findings import Finding, cell_of
from qa_jax.documents.extraction.grading import Label, is_right
from qa_jax.documents.extraction.review import choose_cut_off
from qa_jax.inference.decoder import no_answer_probability
from qa_jax.storage.fields import FittedField

log = logging.getLogger(__name__)

HEADER = "Right before  After  Threshold  Cut-off  No review  Field"
_LOG_ODDS = np.arange(-6, 6.1, 0.25)
_CAUTION = 0.6  # The cells that each unit of log-odds, away from the usual, must win to be taken.
# Below even odds, since a reader that has seen few values passes over those in other words.
_USUAL_FOR_A_VALUE = -2.5


def tune(
    field: FittedField,
    labelled: Sequence[tuple[Finding, Label]],
    precision: float,
    before: Sequence[tuple[float, bool]],
) -> FittedField:
    """Give a field its threshold and cut-off, and log its line under `HEADER`."""
    threshold = choose_threshold(labelled, field.type)
    chosen = choose_cut_off(after := graded(labelled, field.type, threshold), precision)
    cut_off = chosen.score if chosen.accepted else None
    old, new = (fmean(mark for _, mark in marks) for marks in (before, after))
    numbers = (
        f"{old:12.0%}{new:7.0%}{threshold:11.3f}{cut_off or 'none':>9}{1 - chosen.review:11.0%}"
    )
    log.info("%s  %s", numbers, field.name)
    return dataclasses.replace(field, threshold=threshold, cut_off=cut_off)


def graded(
    labelled: Sequence[tuple[Finding, Label]], type: str, threshold: float
) -> list[tuple[float, bool]]:
    """Return each cell's score, and whether it is right."""
    cells = ((cell_of(finding, type, threshold), label) for finding, label in labelled)
    return [(cell.score or 0, is_right(cell.text, label, type)) for cell, label in cells]


def choose_threshold(labelled: Sequence[tuple[Finding, Label]], type: str) -> float:
    """Return the threshold that gets the most cells right, with room to spare on both sides."""
    thresholds = list(map(no_answer_probability, _LOG_ODDS))
    right = [sum(mark for _, mark in graded(labelled, type, one)) for one in thresholds]
    smooth = np.convolve(np.pad(right, 2, "edge"), np.array([1, 2, 3, 2, 1]) / 9, "valid")
    usual = 0 if type == YES_NO else _USUAL_FOR_A_VALUE
    return thresholds[np.argmax(smooth - _CAUTION * np.abs(_LOG_ODDS - usual))]
