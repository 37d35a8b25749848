"""The library of kernels that was built with the package, and calls into it."""

import ctypes
import functools
from collections.abc import Sequence
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array

from qa_jax.ops.cpu.building import NARROWEST, library_path

VECTOR = 16  # Every width that a kernel sees is a multiple of this.


@functools.cache
def widest_lanes() -> int:
    """Count the floats in a vector of this processor's best library, or 0 if none was built."""
    try:
        lanes = _library(NARROWEST).lanes_of_this_processor()
        _target("dense", lanes)
    except (OSError, jax.errors.JaxRuntimeError):  # The latter, if it was built for a later JAX.
        return 0
    return lanes


def has_quick_bfloat16_products() -> bool:
    return widest_lanes() == VECTOR and bool(_library(NARROWEST).has_quick_pairs())


def call(
    kernel: str,
    lanes: int,
    inputs: Sequence[Array | None],
    outputs: Sequence[tuple[int, ...] | None],
    overwritten: int | None = None,
    **settings: Any,
) -> list[Any]:
    """Call a kernel. An input or output that is None reaches C++ as an empty array.

    The first output may take the place of the input numbered `overwritten`.
    """
    results = jax.ffi.ffi_call(
        _target(kernel, lanes),
        [jax.ShapeDtypeStruct(shape or (0,), jnp.float32) for shape in outputs],
        input_output_aliases={} if overwritten is None else {overwritten: 0},
        vmap_method="sequential",
    )(*(jnp.zeros(0) if array is None else array for array in inputs), **settings)
    return [array if shape else None for array, shape in zip(results, outputs, strict=True)]


def lengths_or_whole(x: Array, lengths: Array | None) -> Array:
    return (jnp.full(len(x), x.shape[1]) if lengths is None else lengths).astype(jnp.int32)


def widened(x: Array, *axes: int) -> Array:
    """Pad with zeros to whole vectors along these axes."""
    padding = [(0, 0)] * x.ndim
    for axis in axes:
        padding[axis] = 0, -x.shape[axis] % VECTOR
    return jnp.pad(x, padding) if any(after for _, after in padding) else x


def _library(lanes: int) -> ctypes.CDLL:
    return ctypes.CDLL(str(library_path(lanes)))


@functools.cache
def _target(kernel: str, lanes: int) -> str:
    name, function = f"qa_jax_{kernel}_{lanes}", getattr(_library(lanes), kernel)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(function), platform="cpu")
    return name
