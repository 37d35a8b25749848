"""A product in bfloat16 with a large matrix, as `large_dense.h` computes it, and its gradient."""

import functools
from collections.abc import Callable
from typing import Any

import jax
from jaxtyping import Array, Float, Int

from qa_jax.ops.cpu.library import call, lengths_or_whole
from qa_jax.ops.dispatch import Backend

PANEL = 64  # Both sizes of the matrix must be multiples of this.


def rounded_affine(
    x: Float[Array, "batch len dim"],
    kernel: Float[Array, "dim out"],
    bias: Float[Array, "out"] | None,
    lengths: Int[Array, "batch"] | None,
    after_gelu: bool,
    backend: Backend,
) -> Float[Array, "batch len out"]:
    run = functools.partial(call, "large_dense", backend.hardware.lanes, after_gelu=after_gelu)
    return _dense(run, x, lengths_or_whole(x, lengths), kernel, bias)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _dense(run: Callable, x: Array, lengths: Array, kernel: Array, bias: Array | None) -> Array:
    shape = *x.shape[:2], kernel.shape[1]
    return run([x, lengths, kernel, bias], [shape], backward=False)[0]


def _backward(run: Callable, inputs: Any, d_y: Array) -> Any:
    x, _, kernel, bias = inputs
    shapes = x.shape, kernel.shape, None if bias is None else (len(x), 1, len(bias))
    d_x, d_kernel, by_text = run([*inputs, d_y], shapes, backward=True)
    return d_x, None, d_kernel, None if bias is None else by_text.sum((0, 1))


_dense.defvjp(lambda run, *inputs: (_dense(run, *inputs), inputs), _backward)
