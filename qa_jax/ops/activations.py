"""Activations. Each is jitted, so that an export can know it by its name."""

import functools
import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float


@jax.jit
def exact_gelu(x: Float[Array, "*shape"]) -> Float[Array, "*shape"]:
    return _gelu(x)


@functools.partial(jax.jit, static_argnums=1)
def softmax_along(x: Float[Array, "*shape"], axis: int) -> Float[Array, "*shape"]:
    return jax.nn.softmax(x, axis)


@jax.custom_vjp
def _gelu(x: Array) -> Array:
    """Compute GELU in one pass each way, and keep only its input. JAX's own keeps three arrays."""
    return (x * _normal_cdf(x.astype(jnp.float32))).astype(x.dtype)


def _gelu_backward(x: Array, d_y: Array) -> tuple[Array]:
    # Without the barrier, XLA would keep what the forward pass computed from `x`. A TPU's
    # compiler is left to choose.
    x, d_y = jax.lax.platform_dependent(
        (x, d_y), tpu=lambda pair: pair, default=jax.lax.optimization_barrier
    )
    wide = x.astype(jnp.float32)
    density = jnp.exp(-0.5 * wide * wide) / math.sqrt(2 * math.pi)
    return ((d_y * (_normal_cdf(wide) + wide * density)).astype(x.dtype),)


_gelu.defvjp(lambda x: (_gelu(x), x), _gelu_backward)


def _normal_cdf(x: Array) -> Array:
    return 0.5 + 0.5 * jax.lax.erf(x * math.sqrt(0.5))
