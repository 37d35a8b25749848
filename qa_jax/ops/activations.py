"""Activations. Each is jitted, so that an export can know it by its name."""

import functools

import jax
from jaxtyping import Array, Float


@jax.jit
def exact_gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return jax.nn.gelu(x, approximate=False)


@functools.partial(jax.jit, static_argnums=1)
def softmax_along(x: Float[Array, "*shape"], axis: int) -> Float[Array, "*shape"]:
    return jax.nn.softmax(x, axis)
