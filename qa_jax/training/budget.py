"""How long a run lasts: a number of steps, or of seconds."""

import math
import sys
from dataclasses import dataclass

from qa_jax.config import TrainConfig


@dataclass(frozen=True)
class Budget:
    amount: float
    by_clock: bool

    @classmethod
    def of(cls, config: TrainConfig, steps_per_epoch: int) -> "Budget":
        if config.time_limit:
            return cls(config.time_limit, by_clock=True)
        return cls(config.steps or math.ceil(config.epochs * steps_per_epoch), by_clock=False)

    def share(self, steps: float, clock: float) -> float:
        """How much of the run is over, from 0 to 1."""
        return min(1.0, (clock if self.by_clock else steps) / self.amount)

    def steps_after(self, step: int) -> range:
        return range(step, sys.maxsize if self.by_clock else int(self.amount))

    def __str__(self) -> str:
        return f"{self.amount:g} seconds" if self.by_clock else f"{self.amount:,} steps"
