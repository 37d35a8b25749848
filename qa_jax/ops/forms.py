"""Which form of an op may run here, and a record in the log of which did."""

import functools
import logging
from typing import Literal, TypeAlias

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike

log = logging.getLogger(__name__)

# "auto" allows forms that have trained a model on a GPU; "experimental" allows every kernel.
Kernels: TypeAlias = Literal["auto", "reference", "experimental"]


def on_cpu() -> bool:
    return jax.default_backend() == "cpu"


def gpu_generation() -> int:
    """The major compute capability of the NVIDIA card that JAX runs on, or 0."""
    device = jax.local_devices()[0]
    is_cuda = "cuda" in device.client.platform_version.lower()
    return int(float(device.compute_capability)) if is_cuda else 0


def has_bfloat16_gpu() -> bool:
    """From Ampere on, as cuDNN attention and Triton need."""
    return gpu_generation() >= 8


def has_hopper_gpu() -> bool:
    return gpu_generation() == 9


def fast_forms_allowed(kernels: Kernels, dtype: DTypeLike) -> bool:
    return kernels != "reference" and dtype == jnp.bfloat16 and has_bfloat16_gpu()


def experiments_allowed(kernels: Kernels, dtype: DTypeLike) -> bool:
    """On a CPU the kernels are interpreted, which is slow, and good only for checking them."""
    return kernels == "experimental" and (on_cpu() or fast_forms_allowed(kernels, dtype))


def fits_on_chip(*sizes: int) -> bool:
    """Triton's blocks are powers of two, and its matrix products start at 16."""
    return all(size in (16, 32, 64, 128) for size in sizes)


def compute_dtype(precision: str) -> jnp.dtype:
    if precision == "auto":
        precision = "bfloat16" if has_bfloat16_gpu() else "float32"
    return jnp.dtype(precision)


@functools.cache
def announce(op: str, form: str) -> None:
    """Called while tracing, so that it tells of what was compiled."""
    interpreted = form.endswith("kernel") and on_cpu()
    log.info("Form of %s: %s%s", op, form, ", interpreted" if interpreted else "")
