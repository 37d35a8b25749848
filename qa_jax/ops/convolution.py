"""Convolutions along the second-last axis, as shifted slices.

XLA's grouped convolution is several times slower than these on both CPUs and GPUs.
"""

import jax.numpy as jnp
from jaxtyping import Array, Float


def depthwise_convolution(
    x: Float[Array, "batch len dim"], taps: Float[Array, "tap dim"]
) -> Float[Array, "batch len dim"]:
    first, *rest = (shifted * tap for shifted, tap in zip(_shifts(x, len(taps)), taps, strict=True))
    return sum(rest, first)


def neighbourhoods(
    x: Float[Array, "*batch len dim"], size: int
) -> Float[Array, "*batch len size*dim"]:
    """Each position beside its neighbours, so that a full convolution is one matrix product."""
    return jnp.concatenate(_shifts(x, size), -1)


def _shifts(x: Float[Array, "*batch len dim"], size: int) -> list[Float[Array, "*batch len dim"]]:
    padded = jnp.pad(x, [*[(0, 0)] * (x.ndim - 2), (size // 2, size // 2), (0, 0)])
    return [padded[..., shift : shift + x.shape[-2], :] for shift in range(size)]
