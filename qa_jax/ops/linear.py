"""Products with a matrix of weights, and look-ups in a small table."""

import math
from typing import Any

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from qa_jax.ops.activations import exact_gelu
from qa_jax.ops.cpu.dense import fused_affine
from qa_jax.ops.cpu.large_dense import PANEL, rounded_affine
from qa_jax.ops.dispatch import Backend, Op, cpp_kernel
from qa_jax.ops.hardware import Hardware

# The weights that `fused_affine` can keep in a core's cache, or twice as many in bfloat16.
_LARGEST_CACHED = 2**19


def dense(
    x: Float[Array, "*batch dim"],
    kernel: Float[Array, "dim out"],
    bias: Float[Array, "out"] | None,
    backend: Backend | None,
    lengths: Int[Array, "batch"] | None = None,
    after_gelu: bool = False,
) -> Float[Array, "*batch out"]:
    """Compute `x @ kernel + bias`, or the same of `gelu(x)`, which a kernel need not store.

    With `lengths`, what it gives on padding means nothing.
    """
    if x.ndim != 3 or not backend:
        return _dense(x, kernel, bias, None, after_gelu, backend)
    op = ROUNDED_DENSE if backend.rounds_products else DENSE
    multiply = op.choose(backend, x.dtype, x.shape[1], *kernel.shape)
    return multiply(x, kernel, bias, lengths, after_gelu, backend)


def affine(
    x: Float[Array, "*batch dim"],
    kernel: Float[Array, "dim out"],
    bias: Float[Array, "*#batch out"] | None,
    hardware: Hardware | None,
) -> Float[Array, "*batch out"]:
    """Compute `x @ kernel + bias` in the type of `x`, and as suits any `hardware`."""
    kernel = kernel.astype(x.dtype)
    if hardware is None or not hardware.is_cpu:
        product = x @ kernel
    elif kernel.size <= math.prod(x.shape[1:-1]) * sum(kernel.shape):
        product = _narrow_product(x, kernel)
    else:  # XLA uses a CPU's bfloat16 instructions only where the sum is kept in float32.
        product = jnp.matmul(x, kernel, preferred_element_type=jnp.float32).astype(x.dtype)
    return product if bias is None else product + bias.astype(x.dtype)


def look_up(
    table: Float[Array, "row dim"], ids: Int[Array, "*batch"], dtype: DTypeLike, hardware: Hardware
) -> Float[Array, "*batch dim"]:
    """Look up rows of a small table, which must hold every id."""
    if hardware.is_cpu:
        return jnp.asarray(table)[ids].astype(dtype)
    # A gather's gradient is a scatter, which a GPU serialises on so few rows.
    return jax.nn.one_hot(ids, len(table), dtype=dtype) @ table.astype(dtype)


@jax.custom_vjp
def look_up_sorted(
    table: Float[Array, "row dim"], ids: Int[Array, "batch len"], order: Int[Array, "batch*len"]
) -> Float[Array, "batch len dim"]:
    """Look up rows of a table too large for a one-hot product. `order` sorts the flattened ids.

    A GPU serialises the gradient's updates of one row unless they are next to each other.
    """
    return table[ids]


def _sum_by_row(saved: tuple[Array, Array, Array], d_y: Array) -> tuple[Array, None, None]:
    table, ids, order = saved
    updates = d_y.reshape(len(order), -1)[order].astype(jnp.float32)
    sums = jax.ops.segment_sum(updates, ids.ravel()[order], len(table), indices_are_sorted=True)
    return sums.astype(table.dtype), None, None


look_up_sorted.defvjp(lambda table, ids, order: (table[ids], (table, ids, order)), _sum_by_row)


def _dense(
    x: Array, kernel: Array, bias: Array | None, _: Any, after_gelu: bool, backend: Backend | None
) -> Array:
    x = exact_gelu(x) if after_gelu else x
    return affine(x, kernel, bias, backend.hardware if backend else None)


@jax.custom_vjp
def _narrow_product(x: Array, kernel: Array) -> Array:
    return x @ kernel


def _backward(saved: tuple[Array, Array], d_y: Array) -> tuple[Array, Array]:
    """Sum the kernel's gradient by text, as XLA's CPU product is slow on a transposed left side."""
    x, kernel = saved
    transposed = jax.lax.optimization_barrier(x.reshape(len(x), -1, x.shape[-1]).mT)
    return d_y @ kernel.T, (transposed @ d_y.reshape(len(x), -1, d_y.shape[-1])).sum(0)


_narrow_product.defvjp(lambda x, kernel: (x @ kernel, (x, kernel)), _backward)


DENSE = Op(
    "dense",
    [cpp_kernel(fused_affine, fits=lambda inputs, outputs: inputs * outputs <= _LARGEST_CACHED)],
    _dense,
)
ROUNDED_DENSE = DENSE._replace(
    implementations=[
        cpp_kernel(fused_affine, fits=lambda *sizes: math.prod(sizes) <= 2 * _LARGEST_CACHED),
        cpp_kernel(rounded_affine, fits=lambda *sizes: math.gcd(*sizes) % PANEL == 0),
    ]
)
