"""A stopwatch for any training step, and for any command."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeAlias

from qa_jax.errors import UserError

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


def cost_of(module: str, arguments: Sequence[object], cache: Path, until: str = "") -> dict:
    """Run a module with this cache, to its end or to a line with `until`, and say what it took.

    On Linux, the peak memory is never below this process's own.
    """
    command = [sys.executable, "-m", module, *map(str, arguments)]
    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    began, line, is_stopped = time.perf_counter(), "", False
    with subprocess.Popen(command, env=os.environ | {"QA_JAX_CACHE": str(cache)}, **piped) as child:
        for line in child.stdout:
            if is_stopped := bool(until) and until in line:
                child.kill()
                break
        _, status, usage = os.wait4(child.pid, 0)
    if status and not is_stopped:
        raise UserError(f"{' '.join(command[2:])} failed: {line.strip()}")
    return {
        "seconds": round(time.perf_counter() - began, 1),
        "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 1),
        "peak_megabytes": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6),
    }
