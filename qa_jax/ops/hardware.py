"""The device that a program is compiled for, as a value. It need not be on this machine."""

import functools
import math
from collections.abc import Container
from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import joblib

from qa_jax.ops.cpu.library import widest_lanes

# Bytes of shared memory that one block may ask for, from the CUDA C++ Programming Guide.
_SHARED_MEMORY = {
    (7, 5): 65_536,
    (8, 0): 166_912,
    (8, 7): 166_912,
    (9, 0): 232_448,
    (10, 0): 232_448,
}
_USUAL_SHARED_MEMORY = 101_376


class Case(NamedTuple):
    """One use of one of our kernels. `kernels/cases.py` says what its sizes are."""

    kernel: str
    sizes: tuple[int, ...]


@dataclass(frozen=True)
class Hardware:
    name: str = "cpu"
    capability: tuple[int, int] = (0, 0)  # The compute capability of an NVIDIA card.
    memory: int | None = None  # The bytes that JAX may use on an accelerator.
    proven: Container[Case] = frozenset()  # Tried on this card, and found right and quicker.
    cores: int = 1  # Of a CPU: those that this process may use.
    lanes: int = 0  # The floats in a vector of our CPU kernels, or 0 to do without those.

    @property
    def is_cpu(self) -> bool:
        return self.name == "cpu"

    @property
    def has_bfloat16(self) -> bool:
        """From Ampere on, as cuDNN's attention and Triton need."""
        return self.capability >= (8, 0)

    @property
    def shared_memory(self) -> int:
        return _SHARED_MEMORY.get(self.capability, _USUAL_SHARED_MEMORY)

    @property
    def usable_memory(self) -> float:
        """What one program may take. The rest is for inputs in flight, and fragmentation."""
        return 0.9 * self.memory if self.memory else math.inf

    def compute_dtype(self, precision: str) -> jnp.dtype:
        if precision == "auto":
            precision = "bfloat16" if self.has_bfloat16 else "float32"
        return jnp.dtype(precision)


def peak_bytes(program: Any) -> int:
    """What XLA sets aside for a compiled program: its arguments and its working memory."""
    memory = program.memory_analysis()
    return memory.argument_size_in_bytes + memory.temp_size_in_bytes


@functools.cache
def present_hardware() -> Hardware:
    """The device that JAX is running on. Nothing else in the package asks the backend."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        return Hardware(cores=joblib.cpu_count(), lanes=widest_lanes())
    is_cuda = "cuda" in device.client.platform_version.lower()
    major, _, minor = (device.compute_capability if is_cuda else "0.0").partition(".")
    memory = (device.memory_stats() or {}).get("bytes_limit")
    return Hardware(device.device_kind, (int(major), int(minor)), memory)
