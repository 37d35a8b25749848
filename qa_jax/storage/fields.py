"""What `fit` has learned about each field, which a run and its exports hold beside the weights."""

import dataclasses
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class FittedField:
    name: str
    question: str
    type: str
    search: Mapping[str, float]  # The weight of each feature of a sentence.
    threshold: float = 0.5
    cut_off: float | None = None  # None if no score gave the precision, so all cells need review.


def as_records(fields: Iterable[FittedField]) -> dict[str, Any]:
    return {"fields": list(map(dataclasses.asdict, fields))}


def fields_in(record: Mapping[str, Any]) -> list[FittedField]:
    return [FittedField(**one) for one in record.get("fields", ())]
