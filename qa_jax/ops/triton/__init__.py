"""GPU kernels for Pallas's Triton backend. Each is imported only when an op chooses it."""

import functools
import importlib
import logging
import pkgutil
from collections.abc import Callable
from typing import Any

import jax.numpy as jnp
from jax.typing import DTypeLike

from qa_jax.ops.dispatch import Implementation, announce
from qa_jax.ops.hardware import Hardware

log = logging.getLogger(__name__)

WIDEST_ON_CHIP = 128
ATTENTION_TILE = 32


def triton_kernel(
    path: str,
    fits: Callable[..., bool],
    shared_memory: Callable[..., int] = lambda *_: 0,
    name: str = "triton",
) -> Implementation:
    """List the kernel at `module:function` in this folder.

    `fits` and `shared_memory` take the op's sizes but for the length. A CPU can run a kernel in
    Pallas's interpreter, which is slow and good only for checking it.
    """

    def supports(hardware: Hardware, dtype: DTypeLike, _length: int, *sizes: int) -> bool:
        is_on_a_card = hardware.has_tensor_kernels and dtype == jnp.bfloat16
        if not ((is_on_a_card or hardware.is_cpu) and fits(*sizes) and _has_backend()):
            return False
        if is_on_a_card and shared_memory(*sizes) > hardware.shared_memory:
            announce(path.partition(":")[0], "XLA, as this card has too little shared memory")
            return False
        return True

    def function(*arguments: Any) -> Any:
        return pkgutil.resolve_name(f"{__name__}.{path}")(*arguments)

    return Implementation(name, function, supports, "timed")


def fits_on_chip(*sizes: int) -> bool:
    """Say whether each size is a power of two, as Triton's blocks are, from its least of 16."""
    return all(size in (16, 32, 64, WIDEST_ON_CHIP) for size in sizes)


@functools.cache
def _has_backend() -> bool:
    try:
        importlib.import_module("jax.experimental.pallas.triton")
    except ImportError:
        log.warning("This JAX has no Triton backend, so XLA and cuDNN stand in for our GPU kernels")
        return False
    return True
