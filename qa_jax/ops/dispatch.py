"""The choice among an op's implementations.

An `Op` lists them, quickest first. A call takes the first that supports its sizes, its type and the
hardware, and that its `Backend` allows. The reference in plain JAX is always there to fall back on.
"""

import functools
import logging
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

import jax.numpy as jnp
from jax.typing import DTypeLike

from qa_jax.ops.hardware import Hardware

log = logging.getLogger(__name__)

Kernels: TypeAlias = Literal["auto", "reference", "experimental"]  # The setting train.kernels.
# What autotuning asks of an implementation on each card. One that is "checked" is used unless it
# has been found wrong. One that is "timed" is used only once it has been found right and quicker.
Autotuning: TypeAlias = Literal["none", "checked", "timed"]


class Implementation(NamedTuple):
    name: str
    function: Callable[..., Any]  # It takes the op's arguments, and then the backend.
    supports: Callable[..., bool]  # It takes the hardware, the type, and then the op's sizes.
    autotuning: Autotuning = "none"


class Case(NamedTuple):
    """One implementation of an op, at some sizes. The first size is the padded length."""

    op: str
    sizes: tuple[int, ...]
    implementation: str = "triton"

    @property
    def at_any_length(self) -> "Case":
        """The key of its verdict, since cases that differ only in length run the same code."""
        return self._replace(sizes=self.sizes[1:])


@dataclass(eq=False)  # Each is a new static argument, so no cached trace hides its calls.
class Recording:
    """The cases that autotuning would have to try, as tracing a function meets them."""

    cases: dict[Case, Autotuning] = field(default_factory=dict)


@dataclass(frozen=True)
class Plan:
    """The decisions of autotuning on one card. Its cases hold at any length."""

    passed: frozenset[Case] = frozenset()  # Timed, and found right and quicker.
    failed: frozenset[Case] = frozenset()  # Checked, and found wrong.
    recording: Recording | None = None  # With one, the references stand in for what is untried.


@dataclass(frozen=True)
class Backend:
    """The hardware and the settings that decide how an op is computed."""

    hardware: Hardware
    kernels: Kernels = "auto"
    plan: Plan = Plan()
    rounds_products: bool = False  # Whether our CPU kernels may multiply float32 in bfloat16.
    only: str | None = None  # The one implementation that a trial or a test asks for.

    def allows(self, case: Case, autotuning: Autotuning) -> bool:
        if self.only:
            return case.implementation == self.only
        if self.kernels == "reference":
            return False
        if autotuning == "timed":
            return self.kernels == "experimental" or case.at_any_length in self.plan.passed
        if autotuning == "checked":
            return case.at_any_length not in self.plan.failed
        return self.kernels == "auto"


class Op(NamedTuple):
    name: str
    implementations: Sequence[Implementation]
    reference: Callable[..., Any]

    def choose(self, backend: Backend, dtype: DTypeLike, *sizes: int) -> Callable[..., Any]:
        """Return the function that a call with these sizes is to use."""
        hardware, recording = backend.hardware, backend.plan.recording
        for name, function, supports, autotuning in self.implementations:
            case = Case(self.name, sizes, name)
            if recording and autotuning != "none":
                if supports(hardware, dtype, *sizes):
                    recording.cases[case] = autotuning
            elif backend.allows(case, autotuning) and supports(hardware, dtype, *sizes):
                if autotuning != "none":
                    announce(self.name, name + ", interpreted" * hardware.is_cpu)
                return function
        return self.reference


def cpp_kernel(
    function: Callable[..., Any], fits: Callable[..., bool] = lambda *_: True
) -> Implementation:
    """List one of `ops/cpu`, where those were built. `fits` takes the sizes but for the length."""

    def supports(hardware: Hardware, dtype: DTypeLike, _length: int, *sizes: int) -> bool:
        return hardware.lanes > 0 and dtype == jnp.float32 and fits(*sizes)

    return Implementation("cpp", function, supports)


@functools.cache
def announce(op: str, implementation: str) -> None:
    """Log a choice once. Choices are made while tracing, so the log tells what was compiled."""
    log.info("Implementation of %s: %s", op.replace("_", " "), implementation)
