"""One kernel's trial, as a program of its own, so that a crash or a hang harms no training run.

It reads a request as JSON on standard input, and prints a verdict as JSON.
"""

import json
import re
import sys
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from qa_jax.errors import first_line, is_out_of_memory
from qa_jax.ops.backend import Backend, Kernels
from qa_jax.ops.hardware import Case, Hardware, present_hardware
from qa_jax.ops.kernels.cases import problem_of, relative_errors
from qa_jax.runtime import configure_jax
from qa_jax.training.verdicts import Verdict

# Against float32, a kernel may be this far off, or a little more than the plain implementation is.
_ALWAYS_TOLERATED = 0.01
_TOLERATED_OVER_PLAIN = 1.5
_TIMINGS, _CALLS_PER_TIMING = 7, 10
_CLEAR_LOSS = 0.9
# Another job on the card makes timings uneven, or holds up even a program that does nothing.
_QUIET_SPREAD, _QUIET_ROUND_TRIP = 1.3, 5e-4
_PASSING_TROUBLE = re.compile(r"initiali[sz]|CUDA_ERROR|ALLOC_FAILED|No space left", re.IGNORECASE)


class RejectedError(Exception):
    """The kernel is wrong, or cannot be built. Trying it again would change nothing."""


class Contenders(NamedTuple):
    """Each runs one case, with its gradients."""

    candidate: Callable[[], Any]
    plain: Callable[[], Any]


def checked(
    case: Case, rows: int, hardware: Hardware, kernels: Kernels, plain: Kernels
) -> Contenders:
    """What `kernels` and `plain` choose, once the first has been found to match the reference."""
    problem = problem_of(case, rows)
    x, weights, lengths, d_y = wide = jax.device_put(problem.arguments)
    narrow = x.astype(jnp.bfloat16), weights, lengths, d_y.astype(jnp.bfloat16)

    def build(choice: Kernels, arguments: Any) -> Callable[[], Any]:
        with jax.default_matmul_precision("highest" if arguments is wide else None):
            lowered = jax.jit(problem.function(Backend(hardware, choice))).lower(*arguments)
        program = lowered.compile()
        return lambda: program(*arguments)

    with ThreadPoolExecutor() as pool:
        jobs = list(
            map(pool.submit, [build] * 3, (kernels, plain, "reference"), (narrow, narrow, wide))
        )
    # These go first: if they fail too, the trouble is the card's and not the kernel's.
    usual, exact = jobs[1].result(), jobs[2].result()()
    if error := jobs[0].exception():
        is_passing = is_out_of_memory(error) or _PASSING_TROUBLE.search(str(error))
        raise error if is_passing else RejectedError(f"it cannot be built ({first_line(error)})")
    contenders = Contenders(jobs[0].result(), usual)
    ours, theirs = (relative_errors(run(), exact) for run in contenders)
    for number, (off, allowed) in enumerate(zip(ours, theirs, strict=True)):
        if not off <= max(_ALWAYS_TOLERATED, _TOLERATED_OVER_PLAIN * allowed):
            what = "a gradient" if number else "its output"
            raise RejectedError(f"{what} is {off:.1%} off at length {case.sizes[0]}")
    return contenders


def judge(cases: Sequence[Case], rows: int, hardware: Hardware, plain: Kernels) -> Verdict:
    contenders = [checked(case, rows, hardware, "experimental", plain) for case in cases]
    timings = [[list(map(_seconds, pair)) for pair in contenders] for _ in range(_TIMINGS)]
    return verdict_of(np.sum(timings, axis=1), _round_trip())


def verdict_of(timings: np.ndarray, round_trip: float) -> Verdict:
    """From a row for each turn, with the seconds of the kernel and of the plain implementation."""
    low, middle, high = np.quantile(timings, [0.15, 0.5, 0.85], axis=0)
    speed = float(middle[1] / middle[0])
    is_quiet = bool((high < _QUIET_SPREAD * low).all()) and round_trip < _QUIET_ROUND_TRIP
    reason = f"it is right, and {speed:.2f} times as fast as the plain one"
    reason += "" if is_quiet else ", on a busy card"
    return Verdict(speed > 1, reason, is_quiet and not _CLEAR_LOSS < speed <= 1)


def _seconds(run: Callable[[], Any], calls: int = _CALLS_PER_TIMING) -> float:
    began = time.perf_counter()
    for _ in range(calls):
        results = run()
    jax.block_until_ready(results)
    return time.perf_counter() - began


def _round_trip() -> float:
    one = jnp.ones(())
    return float(np.median([_seconds(lambda: -one, calls=1) for _ in range(21)]))


def main() -> None:
    request = json.load(sys.stdin)
    cases = [Case(kernel, tuple(sizes)) for kernel, sizes in request["cases"]]
    configure_jax()
    try:
        if (hardware := present_hardware()).name != request["card"]:
            raise RuntimeError("a second process cannot use the card")
        verdict = judge(cases, request["rows"], hardware, request["plain"])
    except Exception as error:
        verdict = Verdict(False, first_line(error), is_final=isinstance(error, RejectedError))
    print(json.dumps(verdict))


if __name__ == "__main__":
    main()
