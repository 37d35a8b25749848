"""The ends of a run: its budget of steps or seconds, or a signal, which waits for a checkpoint."""

import contextlib
import math
import signal
import sys
import threading
from collections.abc import Iterator
from dataclasses import dataclass

from qa_jax.config import TrainConfig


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
        """Say how much of it is spent, from 0 to 1."""
        return min(1.0, (clock if self.by_clock else steps - self.steps_before) / self.amount)

    def steps_after(self, step: int) -> range:
        """List the steps that are left, counted from the budget's own start."""
        return range(step - self.steps_before, sys.maxsize if self.by_clock else int(self.amount))

    def __str__(self) -> str:
        return f"{self.amount:g} seconds" if self.by_clock else f"{self.amount:,} steps"


class InterruptedRunError(KeyboardInterrupt):
    def __init__(self, number: int, step: int) -> None:
        super().__init__(
            f"Stopped by {signal.Signals(number).name}, with step {step} saved. "
            "The same command resumes."
        )
        self.exit_code = 128 + number


@contextlib.contextmanager
def held_signals() -> Iterator[list[int]]:
    """Collect Ctrl-C and SIGTERM in a list, and do not stop. A second Ctrl-C stops at once."""
    received: list[int] = []

    def note(number: int, _frame: object) -> None:
        if number == signal.SIGINT and received:
            raise KeyboardInterrupt
        received.append(number)

    in_main_thread = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if in_main_thread else ()
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield received
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
