"""Predictions in the official formats, and the CS224N course's; and tables for a spreadsheet."""

import csv
import json
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from qa_jax.files import atomic_write


def write_predictions(
    folder: Path, predictions: Mapping[str, str], no_answer: Sequence[float]
) -> None:
    probabilities = dict(zip(predictions, no_answer, strict=True))
    for name, values in (("predictions.json", predictions), ("na_probs.json", probabilities)):
        with atomic_write(folder / name) as draft:
            draft.write_text(json.dumps(values, indent=0) + "\n")
    write_csv(folder / "predictions.csv", [("Id", "Predicted"), *predictions.items()], "utf-8")


def write_csv(path: Path, rows: Iterable[Sequence[object]], encoding: str = "utf-8-sig") -> None:
    """Write a table, by default with the byte-order mark that Excel needs to read UTF-8."""
    with (
        atomic_write(path) as draft,
        draft.open("w", encoding=encoding, errors="replace", newline="") as file,
    ):
        csv.writer(file).writerows([_as_text(str(cell)) for cell in row] for row in rows)


def _as_text(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula. Scoring ignores the apostrophe."""
    is_formula = cell.startswith(("=", "+", "-", "@", "\t", "\r"))
    return f"'{cell}" if is_formula and not re.fullmatch(r"-[\d.]+%?", cell) else cell
