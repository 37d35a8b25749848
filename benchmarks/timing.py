"""A stopwatch for any training step."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

Stepper: TypeAlias = Callable[[int], None]  # Takes so many steps, and waits for the device.


def seconds(function: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def steps_in_a_second(seconds_for: Callable[[int], float]) -> int:
    """Warm a step up, and count how many of it make a timing of about a second."""
    return max(1, round(2 / min(seconds_for(2), seconds_for(2))))


def rate_of(questions: int, timings: Sequence[float]) -> dict[str, float]:
    rates = [questions / timing for timing in timings]
    return {
        "questions_per_second": statistics.median(rates),
        "slowest": min(rates),
        "fastest": max(rates),
    }
