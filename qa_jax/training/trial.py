"""One kernel's trial, as a program of its own, so that a crash or a hang harms no training run.

It reads a request as JSON on standard input, and prints a verdict as JSON.
"""

import json
import statistics
import sys
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import joblib

from qa_jax.errors import first_line, is_out_of_memory
from qa_jax.ops.backend import Backend
from qa_jax.ops.hardware import Case, Hardware, present_hardware
from qa_jax.ops.kernels.cases import Problem, problem_of, relative_errors

# Against float32, a kernel may be this far off, or a little more than the plain implementation is.
_ALWAYS_TOLERATED = 0.01
_TOLERATED_OVER_PLAIN = 1.5
_TIMINGS, _CALLS_PER_TIMING = 5, 10


class Verdict(NamedTuple):
    passed: bool
    reason: str
    is_final: bool = True  # False where another try may go otherwise, as on a busy card.


def judge(cases: Sequence[Case], rows: int, hardware: Hardware) -> Verdict:
    problems = [problem_of(case, rows) for case in cases]
    with ThreadPoolExecutor(joblib.cpu_count()) as pool:
        compiling = [[pool.submit(p.compile) for p in _lower(one, hardware)] for one in problems]
    kernel_seconds = plain_seconds = 0.0
    for case, problem, jobs in zip(cases, problems, compiling, strict=True):
        kernel, plain, exact = (job.result() for job in jobs)
        arguments = jax.device_put(problem.arguments)
        narrow = _narrowed(arguments)
        expected = exact(*arguments)
        ours, usual = (relative_errors(program(*narrow), expected) for program in (kernel, plain))
        for number, (error, allowed) in enumerate(zip(ours, usual, strict=True)):
            if not error <= max(_ALWAYS_TOLERATED, _TOLERATED_OVER_PLAIN * allowed):
                what = "a gradient" if number else "its output"
                return Verdict(False, f"{what} is {error:.1%} off at length {case.sizes[0]}")
        kernel_seconds += _seconds(kernel, narrow)
        plain_seconds += _seconds(plain, narrow)
    speed = plain_seconds / kernel_seconds
    return Verdict(speed > 1, f"it is right, and {speed:.2f} times as fast as the plain one")


def _lower(problem: Problem, hardware: Hardware) -> list[Any]:
    """The kernel, what would run in its place, and the reference in float32."""
    narrow = jax.eval_shape(_narrowed, problem.arguments)
    kernel, plain, exact = (
        jax.jit(problem.function(Backend(hardware, kernels)))
        for kernels in ("experimental", "auto", "reference")
    )
    lowered = [kernel.lower(*narrow), plain.lower(*narrow)]
    with jax.default_matmul_precision("highest"):
        return [*lowered, exact.lower(*problem.arguments)]


def _narrowed(arguments: Any) -> Any:
    x, weights, lengths, d_y = arguments
    return x.astype(jnp.bfloat16), weights, lengths, d_y.astype(jnp.bfloat16)


def _seconds(program: Any, arguments: Any) -> float:
    timings = []
    for _ in range(_TIMINGS):
        began = time.perf_counter()
        for _ in range(_CALLS_PER_TIMING):
            results = program(*arguments)
        jax.block_until_ready(results)
        timings.append(time.perf_counter() - began)
    return statistics.median(timings)


def main() -> None:
    request = json.load(sys.stdin)
    cases = [Case(kernel, tuple(sizes)) for kernel, sizes in request["cases"]]
    hardware = None
    try:
        if (found := present_hardware()).name != request["card"]:
            raise RuntimeError("a second process cannot use the card")
        verdict = judge(cases, request["rows"], hardware := found)
    except Exception as error:  # A missing backend, too little shared memory, or anything else.
        is_final = hardware is not None and not is_out_of_memory(error)
        verdict = Verdict(False, first_line(error), is_final)
    print(json.dumps(verdict))


if __name__ == "__main__":
    main()
