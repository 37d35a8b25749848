"""A product in bfloat16 with a large matrix, as `large_dense.h` computes it, and its gradient."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from qa_jax.ops.cpu.library import call
from qa_jax.ops.dispatch import Backend

PANEL = 64  # Both sizes of the matrix must be multiples of this.


def rounded_affine(
    x: Float[Array, "batch len dim"],
    kernel: Float[Array, "dim out"],
    bias: Float[Array, "out"] | None,
    lengths: Int[Array, "batch"] | None,
    backend: Backend,
) -> Float[Array, "batch len out"]:
    lengths = jnp.full(len(x), x.shape[1]) if lengths is None else lengths
    return _dense(backend.hardware.lanes, x, lengths.astype(jnp.int32), kernel, bias)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _dense(lanes: int, x: Array, lengths: Array, kernel: Array, bias: Array | None) -> Array:
    shape = *x.shape[:2], kernel.shape[1]
    return call("large_dense", lanes, [x, lengths, kernel, bias], [shape], backward=False)[0]


def _backward(lanes: int, inputs: Any, d_y: Array) -> Any:
    x, _, kernel, bias = inputs
    shapes = x.shape, kernel.shape, None if bias is None else (len(x), 1, len(bias))
    d_x, d_kernel, by_text = call("large_dense", lanes, [*inputs, d_y], shapes, backward=True)
    return d_x, None, d_kernel, None if bias is None else by_text.sum((0, 1))


_dense.defvjp(lambda lanes, *inputs: (_dense(lanes, *inputs), inputs), _backward)
