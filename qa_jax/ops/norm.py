"""Layer normalisation."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

EPSILON = 1e-5


def layer_norm(
    x: Float[Array, "*batch dim"],
    scale: Float[Array, "dim"],
    bias: Float[Array, "dim"],
    epsilon: float = EPSILON,
) -> Float[Array, "*batch dim"]:
    """Computed in float32, and returned in the type of `x`."""
    return (standardise(x, epsilon) * scale + bias).astype(x.dtype)


def standardise(
    x: Float[Array, "*batch dim"], epsilon: float = EPSILON
) -> Float[Array, "*batch dim"]:
    """To mean 0 and variance 1, in float32."""
    centred = x.astype(jnp.float32) - x.mean(-1, keepdims=True, dtype=jnp.float32)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + epsilon)
