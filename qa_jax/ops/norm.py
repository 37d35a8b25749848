"""Layer normalisation."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float

from qa_jax.ops.hardware import Hardware

EPSILON = 1e-5


@jax.jit  # So that an export can know it by its name.
def layer_norm(
    x: Float[Array, "*batch dim"],
    scale: Float[Array, "dim"],
    bias: Float[Array, "dim"],
    epsilon: float = EPSILON,
) -> Float[Array, "*batch dim"]:
    """Normalise in float32, and return the result in the type of `x`."""
    return (standardise(x, epsilon) * scale + bias).astype(x.dtype)


def standardise(
    x: Float[Array, "*batch dim"], epsilon: float = EPSILON
) -> Float[Array, "*batch dim"]:
    """Bring each vector to mean 0 and variance 1, in float32."""
    centred = x.astype(jnp.float32) - x.mean(-1, keepdims=True, dtype=jnp.float32)
    return centred * jax.lax.rsqrt(jnp.square(centred).mean(-1, keepdims=True) + epsilon)


def by_row(
    x: Float[Array, "batch len dim"], hardware: Hardware, *vectors: Float[Array, "_"]
) -> list[Float[Array, "_"] | Float[Array, "batch 1 _"]]:
    """On a GPU, copy each vector for each row.

    XLA sums a vector's gradient in two launches: within each row, and then over the rows. As
    slices of one array, all of a sublayer's vectors share the second.
    """
    if not hardware.pays_by_launch:
        return list(vectors)
    joined = jnp.concatenate(vectors)
    ends = np.cumsum([len(vector) for vector in vectors])
    return jnp.split(jnp.broadcast_to(joined, (len(x), 1, len(joined))), ends[:-1], axis=-1)


def normalise(
    x: Float[Array, "batch len dim"], scale: Array, bias: Array, epsilon: float = EPSILON
) -> Float[Array, "batch len dim"]:
    """Apply a layer norm whose vectors are as `by_row` gave them."""
    return (layer_norm if scale.ndim == 1 else _layer_norm_by_row)(x, scale, bias, epsilon)


@functools.partial(jax.custom_vjp, nondiff_argnums=(3,))
def _layer_norm_by_row(
    x: Float[Array, "batch len dim"],
    scale: Float[Array, "batch 1 dim"],
    bias: Float[Array, "batch 1 dim"],
    epsilon: float,
) -> Float[Array, "batch len dim"]:
    """Normalise on a GPU, with one launch for the statistics each way. The rest is fused.

    XLA turns `layer_norm` into Triton kernels, whose tiling takes it a second each to choose, and
    its gradient writes a float32 copy of `x` to memory.
    """
    return _forward(x, scale, bias, epsilon)[0]


def _forward(
    x: Array, scale: Array, bias: Array, epsilon: float
) -> tuple[Array, tuple[Array, ...]]:
    wide = x.astype(jnp.float32)
    mean, mean_square = _means(wide, wide * wide)
    inverse = jax.lax.rsqrt(jnp.maximum(mean_square - mean * mean, 0) + epsilon)
    return ((wide - mean) * inverse * scale + bias).astype(x.dtype), (x, mean, inverse, scale)


def _backward(_epsilon: float, saved: tuple[Array, ...], d_y: Array) -> tuple[Array, Array, Array]:
    # Without the barrier, XLA would notice that the forward pass had `unit`, and keep that.
    x, (_, mean, inverse, scale) = jax.lax.optimization_barrier(saved[0]), saved
    unit, d_y = (x - mean) * inverse, d_y.astype(jnp.float32)
    level, along = _means(d_y * scale, d_y * scale * unit)
    d_x = (d_y * scale - level - unit * along) * inverse
    return d_x.astype(x.dtype), (d_y * unit).sum(1, keepdims=True), d_y.sum(1, keepdims=True)


_layer_norm_by_row.defvjp(_forward, _backward)


def _means(*terms: Float[Array, "batch len dim"]) -> list[Float[Array, "batch len 1"]]:
    """Take the means of several terms in one pass."""
    sums = jax.lax.reduce(terms, (0.0,) * len(terms), lambda a, b: tuple(map(jnp.add, a, b)), [2])
    return [total[..., None] / terms[0].shape[2] for total in sums]
