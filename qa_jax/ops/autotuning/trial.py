"""The kernels' trials, as a program of its own, so that a crash or a hang harms no training run.

It reads a list of requests as JSON on standard input, and prints a line of JSON for each verdict.
"""

import functools
import json
import re
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Sharding

from qa_jax.errors import first_line, is_out_of_memory
from qa_jax.ops.autotuning.problems import LEAST_ROWS, Problem, problem_of, relative_errors
from qa_jax.ops.dispatch import Backend, Case
from qa_jax.ops.hardware import Hardware, present_hardware
from qa_jax.runtime import configure_jax, usable_cores

# Against float32, a kernel may be this far off, or a little more than the plain implementation is.
_ALWAYS_TOLERATED = 0.01
_TOLERATED_OVER_PLAIN = 1.5
_TIMINGS, _CALLS_PER_TIMING = 7, 10
_CLEAR_LOSS = 0.9
# Another job on the card makes timings uneven, or holds up even a program that does nothing.
_QUIET_SPREAD, _QUIET_ROUND_TRIP = 1.3, 5e-4
_PASSING_TROUBLE = re.compile(r"initiali[sz]|CUDA_ERROR|ALLOC_FAILED|No space left", re.IGNORECASE)


Request: TypeAlias = dict[str, Any]  # A card's name, one kernel's cases, rows, and plain kernels.


class Verdict(NamedTuple):
    passed: bool
    reason: str
    is_final: bool = False  # Only these are kept. Any other trouble may have passed by next time.


class RejectedError(Exception):
    """A kernel's fault that another try would not mend: it is wrong, or cannot be built."""


def compiled(problem: Problem, backend: Backend, dtype: Any, place: Sharding | None = None) -> Any:
    """Compile an op with its gradients. In float32, even its products are not rounded."""
    x, weights, lengths, d_y = jax.tree.map(
        lambda a: jax.ShapeDtypeStruct(a.shape, a.dtype, sharding=place), problem.arguments
    )
    with jax.default_matmul_precision("highest" if dtype == jnp.float32 else None):
        function = jax.jit(problem.function(backend))
        lowered = function.lower(x.update(dtype=dtype), weights, lengths, d_y.update(dtype=dtype))
    return lowered.compile()


def forms(case: Case, plain: Backend) -> list[tuple[Backend, Any]]:
    """List a trial's programs: the case's implementation, the plain one, and the exact one."""
    candidate = Backend(plain.hardware, only=case.implementation)
    exact = Backend(plain.hardware, "reference")
    return [(candidate, jnp.bfloat16), (plain, jnp.bfloat16), (exact, jnp.float32)]


class Trial:
    """The trial of one case. Its programs compile in `pool`, beside those of other trials."""

    def __init__(self, case: Case, rows: int, plain: Backend, pool: Executor) -> None:
        self._length, self._problem = case.sizes[0], problem_of(case, rows)
        self._programs = [pool.submit(compiled, self._problem, *f) for f in forms(case, plain)]

    def checked(self) -> Sequence[Callable[[], Any]]:
        """Return calls of both forms. Raise `RejectedError` if the candidate is too far off."""
        candidate, plain, reference = self._programs
        x, weights, lengths, d_y = wide = jax.device_put(self._problem.arguments)
        narrow = x.astype(jnp.bfloat16), weights, lengths, d_y.astype(jnp.bfloat16)
        # These go first: if they fail too, the trouble is the card's and not the kernel's.
        usual, exact = plain.result(), jax.device_get(reference.result()(*wide))
        if error := candidate.exception():
            if is_out_of_memory(error) or _PASSING_TROUBLE.search(str(error)):
                raise error
            raise RejectedError(f"it cannot be built ({first_line(error)})")
        contenders = [functools.partial(f, *narrow) for f in (candidate.result(), usual)]
        ours, theirs = (relative_errors(run(), exact, by_row=True) for run in contenders)
        for number, (off, allowed) in enumerate(zip(ours, theirs, strict=True)):
            if not off <= max(_ALWAYS_TOLERATED, _TOLERATED_OVER_PLAIN * allowed):
                what = "a gradient" if number else "its output"
                raise RejectedError(f"{what} is {off:.1%} off at length {self._length}")
        return contenders


def verdicts(requests: Sequence[Request], hardware: Hardware) -> Iterator[Verdict]:
    """Compile every request's cases side by side, and then judge one request at a time."""

    def trials_for(request: Request) -> list[Trial]:
        plain = Backend(hardware, request["plain"])
        cases = (Case(op, tuple(sizes), name) for op, sizes, name in request["cases"])
        return [Trial(case, request["rows"], plain, pool) for case in cases]

    with ThreadPoolExecutor(usable_cores()) as pool:
        trials = list(map(trials_for, requests))
    for request, own in zip(requests, trials, strict=True):
        try:
            verdict = _judge(own)
        except RejectedError as error:
            verdict = Verdict(False, first_line(error), is_final=True)
        except Exception as error:
            # The trainer has reserved most of the card, and a trial has only what is left.
            if not is_out_of_memory(error) or request["rows"] <= LEAST_ROWS:
                raise
            verdict = None
        yield verdict or next(verdicts([request | {"rows": request["rows"] // 2}], hardware))


def _judge(trials: Sequence[Trial]) -> Verdict:
    contenders = [trial.checked() for trial in trials]
    timings = [[list(map(_seconds, pair)) for pair in contenders] for _ in range(_TIMINGS)]
    return verdict_of(np.sum(timings, axis=1), _round_trip())


def verdict_of(timings: np.ndarray, round_trip: float) -> Verdict:
    """Judge a kernel's speed. Each row is a turn, with its seconds and the plain one's."""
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
    requests = json.load(sys.stdin)
    configure_jax()
    try:
        if (hardware := present_hardware()).name != requests[0]["card"]:
            raise RuntimeError("a second process cannot use the card")
        for verdict in verdicts(requests, hardware):
            print(json.dumps(verdict), flush=True)
    except Exception as error:  # It may have spoiled this process's use of the card, so stop here.
        print(json.dumps(Verdict(False, first_line(error))))


if __name__ == "__main__":
    main()
