"""Ctrl-C and SIGTERM, held back until the run has been saved."""

import contextlib
import signal
import threading
from collections.abc import Iterator


class InterruptedRunError(KeyboardInterrupt):
    def __init__(self, number: int, step: int) -> None:
        super().__init__(
            f"Stopped by {signal.Signals(number).name}, with step {step} saved. "
            "The same command resumes."
        )
        self.exit_code = 128 + number


@contextlib.contextmanager
def held_signals() -> Iterator[list[int]]:
    """A list that receives each signal's number. A second Ctrl-C stops at once."""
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
