"""Facts about the device that a program is compiled for, which need not be on this machine."""

import functools
import math
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp

from qa_jax.errors import is_out_of_memory
from qa_jax.ops.cpu.library import has_quick_bfloat16_products, widest_lanes
from qa_jax.runtime import usable_cores

# Bytes of shared memory that one block may ask for, from the CUDA C++ Programming Guide.
_SHARED_MEMORY = {
    (7, 5): 65_536,
    (8, 0): 166_912,
    (8, 7): 166_912,
    (9, 0): 232_448,
    (10, 0): 232_448,
    (10, 3): 232_448,
}
_USUAL_SHARED_MEMORY = 101_376


@dataclass(frozen=True)
class Hardware:
    name: str = "cpu"
    capability: tuple[int, int] = (0, 0)  # The compute capability of an NVIDIA card.
    memory: int | None = None  # The bytes that JAX may use on an accelerator.
    cores: int = 1  # Of a CPU: those that this process may use.
    lanes: int = 0  # The floats in a vector of our CPU kernels, or 0 to do without those.
    platform: str = ""  # As JAX names it. By default, anything that has a name is a GPU.
    has_bfloat16_products: bool = False  # Whether those multiply quicker in bfloat16.

    def __post_init__(self) -> None:
        object.__setattr__(
            self, "platform", self.platform or ("cpu" if self.name == "cpu" else "gpu")
        )

    @property
    def is_cpu(self) -> bool:
        return self.platform == "cpu"

    @property
    def pays_by_launch(self) -> bool:
        """Whether it pays to rearrange a computation to launch, and to compile, fewer kernels."""
        return self.platform == "gpu"

    @property
    def has_tensor_kernels(self) -> bool:
        """Whether it can run cuDNN's attention and our Triton kernels: NVIDIA's, from Ampere on."""
        return self.platform == "gpu" and self.capability >= (8, 0)

    @property
    def shared_memory(self) -> int:
        return _SHARED_MEMORY.get(self.capability, _USUAL_SHARED_MEMORY)

    @property
    def usable_memory(self) -> float:
        """The bytes that one program may take. The rest is for inputs and fragmentation."""
        return 0.9 * self.memory if self.memory else math.inf

    def compute_dtype(self, precision: str) -> jnp.dtype:
        if precision in ("auto", "mixed"):
            is_quicker = self.platform == "tpu" or self.has_tensor_kernels
            precision = "bfloat16" if is_quicker else "float32"
        return jnp.dtype(precision)

    def rounds_products(self, precision: str, kernels: str) -> bool:
        """Tell whether our CPU kernels are to multiply float32 in bfloat16."""
        return self.has_bfloat16_products and precision == "mixed" and kernels == "auto"


def peak_bytes(program: Any) -> int:
    """Count what XLA sets aside for a compiled program: its arguments and its working memory."""
    memory = program.memory_analysis()
    return memory.argument_size_in_bytes + memory.temp_size_in_bytes


def compiled_if_it_fits(lowered: Any) -> Any:
    """Compile a program, or return None if even that, which tries kernels, runs out of memory."""
    try:
        return lowered.compile()
    except Exception as error:
        if is_out_of_memory(error):
            return None
        raise


@functools.cache
def present_hardware() -> Hardware:
    """Describe the device that JAX is running on."""
    device = jax.local_devices()[0]
    if device.platform == "cpu":
        quick = has_quick_bfloat16_products()
        return Hardware(cores=usable_cores(), lanes=widest_lanes(), has_bfloat16_products=quick)
    is_cuda = "cuda" in device.client.platform_version.lower()
    major, _, minor = (device.compute_capability if is_cuda else "0.0").partition(".")
    memory = (device.memory_stats() or {}).get("bytes_limit")
    return Hardware(device.device_kind, (int(major), int(minor)), memory, platform=device.platform)
