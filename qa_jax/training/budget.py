"""How long a run may last, in steps or in seconds, and how long it has taken."""

import math
import sys
import time
from dataclasses import dataclass, field, replace

from qa_jax.config import TrainConfig
from qa_jax.storage.checkpoints import Progress


@dataclass(frozen=True)
class Budget:
    amount: float
    by_clock: bool
    steps_before: int = 0  # Those that the run took before this budget began.

    @classmethod
    def of(cls, config: TrainConfig, steps_per_epoch: int, steps_before: int = 0) -> "Budget":
        if config.time_limit:
            return cls(config.time_limit, True, steps_before)
        return cls(config.steps or math.ceil(config.epochs * steps_per_epoch), False, steps_before)

    def share(self, steps: float, clock: float) -> float:
        """How much of it is spent, from 0 to 1."""
        return min(1.0, (clock if self.by_clock else steps - self.steps_before) / self.amount)

    def steps_after(self, step: int) -> range:
        """Those left, counted from the budget's own start."""
        return range(step - self.steps_before, sys.maxsize if self.by_clock else int(self.amount))

    def __str__(self) -> str:
        return f"{self.amount:g} seconds" if self.by_clock else f"{self.amount:,} steps"


@dataclass(frozen=True)
class Stopwatch:
    _clock: float = field(default_factory=time.monotonic)
    _processor: float = field(default_factory=time.process_time)

    def added_to(self, progress: Progress) -> Progress:
        return replace(
            progress,
            minutes=progress.minutes + (time.monotonic() - self._clock) / 60,
            core_minutes=progress.core_minutes + (time.process_time() - self._processor) / 60,
        )
