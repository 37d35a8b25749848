"""How a reader was trained, stage by stage, back through any readers that it started from."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Stage:
    """One stage of a recipe, or a whole run whose recipe has none."""

    name: str
    train_data: list[str]
    steps: int
    minutes: float  # With compiling and scoring.
    device: str
    changes: dict[str, Any] = field(default_factory=dict)  # To its recipe's settings.
    teachers: list[str] = field(default_factory=list)


def stages_of(stored: list[dict[str, Any]]) -> list[Stage]:
    return [Stage(**stage) for stage in stored]
