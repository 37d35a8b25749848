"""Predictions in the official forms, and in the CS224N course's."""

import csv
import json
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from qa_jax.files import published


def write_predictions(
    folder: Path, predictions: Mapping[str, str], no_answer: Sequence[float]
) -> None:
    probabilities = dict(zip(predictions, no_answer, strict=True))
    for name, values in (("predictions.json", predictions), ("na_probs.json", probabilities)):
        with published(folder / name) as draft:
            draft.write_text(json.dumps(values, indent=0) + "\n")
    with (
        published(folder / "predictions.csv") as draft,
        draft.open("w", encoding="utf-8", errors="replace", newline="") as file,
    ):
        rows = [(_as_text(id_), _as_text(text)) for id_, text in predictions.items()]
        csv.writer(file).writerows([("Id", "Predicted"), *rows])


def _as_text(cell: str) -> str:
    """Keeps a spreadsheet from running a cell as a formula. Scoring ignores the apostrophe."""
    is_formula = cell.startswith(("=", "+", "-", "@", "\t", "\r")) and not re.fullmatch(
        r"-[\d.]+", cell
    )
    return f"'{cell}" if is_formula else cell
