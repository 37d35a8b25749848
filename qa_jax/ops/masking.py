"""Masks that keep padding out of results."""

import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from qa_jax.ops.activations import softmax_along

# Finite, so that a row with nothing to attend to gives an even spread and not NaN.
MASKED = -1e30


def length_mask(lengths: Int[Array, "batch"], size: int) -> Bool[Array, "batch size"]:
    return jnp.arange(size) < lengths[:, None]


def zero_padding(
    x: Float[Array, "batch len dim"], lengths: Int[Array, "batch"]
) -> Float[Array, "batch len dim"]:
    return jnp.where(length_mask(lengths, x.shape[1])[..., None], x, 0)


def masked_softmax(
    scores: Float[Array, "*shape"], mask: Bool[Array, "*#shape"], axis: int = -1
) -> Float[Array, "*shape"]:
    """Take the softmax within the mask in float32, and return it in the type of `scores`."""
    weights = softmax_along(jnp.where(mask, scores.astype(jnp.float32), MASKED), axis)
    return weights.astype(scores.dtype)
