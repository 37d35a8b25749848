"""The kernels' one tie to the Triton backend, and their matrix product.

JAX has deprecated that backend, so nothing else may import it.
"""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jax.experimental.pallas import triton
from jaxtyping import Array, Float

Ref = Any  # A Pallas reference: a block of an array that a kernel loads from or stores to.


def launch(
    kernel: Callable[..., None],
    outputs: Any,
    *,
    interpret: bool,
    warps: int,
    stages: int,
    **layout: Any,
) -> Any:
    parameters = triton.CompilerParams(num_warps=warps, num_stages=stages)
    return pl.pallas_call(
        kernel, outputs, compiler_params=parameters, interpret=interpret, **layout
    )


def dot(a: Float[Array, "m k"], b: Float[Array, "k n"]) -> Float[Array, "m n"]:
    """Multiply, and keep the sums in float32."""
    return jax.lax.dot_general(a, b, (((1,), (0,)), ((), ())), preferred_element_type=jnp.float32)


def tanh(x: Float[Array, "*shape"], interpret: bool) -> Float[Array, "*shape"]:
    return jnp.tanh(x) if interpret else triton.approx_tanh(x)
