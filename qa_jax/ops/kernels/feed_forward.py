"""Norm, feed-forward layer, dropout and residual as one kernel each way.

The backward kernel recomputes the forward pass from `x`, so nothing else is saved.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qa_jax.ops.kernels import tiles
from qa_jax.ops.kernels.tiles import Tokens, own
from qa_jax.ops.kernels.triton import Ref, dot
from qa_jax.ops.weights import FeedForwardWeights


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def fused_feed_forward(
    rate: float, weights: FeedForwardWeights, x: Float[Array, "token dim"], tokens: Tokens
) -> Float[Array, "token dim"]:
    kernel = functools.partial(_forward_kernel, rate)
    return tiles.run(kernel, (x, tokens, _narrowed(weights, x)), [tiles.like(x)])[0]


def _forward(rate: float, *arguments: Any) -> tuple[Array, Any]:
    return fused_feed_forward(rate, *arguments), arguments


def _backward(rate: float, saved: Any, d_y: Array) -> tuple[FeedForwardWeights, Array, None]:
    weights, x, tokens = saved
    size = len(weights.inner_bias)
    narrow, wide = tiles.like(x), tiles.like(x, size)
    d_x, normed, d_update, hidden, d_hidden, sums, hidden_sums = tiles.run(
        functools.partial(_backward_kernel, rate),
        (x, tokens, _narrowed(weights, x), d_y),
        [narrow, narrow, narrow, wide, wide, tiles.tile_sums(x, 3), tiles.tile_sums(x, 1, size)],
    )
    d_scale, d_bias, d_outer_bias = sums.sum(0)
    d_inner, d_outer = (
        tiles.weight_gradient(normed, d_hidden),
        tiles.weight_gradient(hidden, d_update),
    )
    return (
        FeedForwardWeights(
            d_scale, d_bias, d_inner, hidden_sums.sum((0, 1)), d_outer, d_outer_bias
        ),
        d_x,
        None,
    )


fused_feed_forward.defvjp(_forward, _backward)


def _forward_kernel(
    rate: float, x_ref: Ref, tokens: Tokens, weights: FeedForwardWeights, y_ref: Ref
) -> None:
    x = x_ref[own(), :].astype(jnp.float32)
    _, hidden = _expand(tiles.standardise(x)[0], weights)
    update = dot(hidden.astype(x_ref.dtype), weights.outer[...]) + weights.outer_bias[...][None]
    y_ref[own(), :] = (x + update * tiles.noise_factor(tokens, x.shape[1], rate)).astype(
        y_ref.dtype
    )


def _backward_kernel(
    rate: float,
    x_ref: Ref,
    tokens: Tokens,
    weights: FeedForwardWeights,
    d_y_ref: Ref,
    *outputs: Ref,
) -> None:
    *by_token, sums_ref, hidden_sums_ref = outputs
    dtype, d_y = x_ref.dtype, d_y_ref[own(), :].astype(jnp.float32)
    unit, inverse = tiles.standardise(x_ref[own(), :].astype(jnp.float32))
    normed, hidden = _expand(unit, weights)

    d_update = d_y * tiles.noise_factor(tokens, d_y.shape[1], rate)
    d_hidden = jnp.where(hidden > 0, dot(d_update.astype(dtype), weights.outer[...].T), 0.0)
    d_normed = dot(d_hidden.astype(dtype), weights.inner[...].T)
    d_x = d_y + tiles.standardise_gradient(d_normed * weights.norm_scale[...][None], unit, inverse)

    for ref, value in zip(by_token, (d_x, normed, d_update, hidden, d_hidden), strict=True):
        ref[own(), :] = value.astype(dtype)
    tiles.store_sums(sums_ref, [d_normed * unit, d_normed, d_update])
    tiles.store_sums(hidden_sums_ref, [d_hidden])


def _expand(unit: Array, weights: FeedForwardWeights) -> tuple[Array, Array]:
    normed = (unit * weights.norm_scale[...][None] + weights.norm_bias[...][None]).astype(
        weights.inner.dtype
    )
    return normed, jnp.maximum(dot(normed, weights.inner[...]) + weights.inner_bias[...][None], 0.0)


def _narrowed(weights: FeedForwardWeights, x: Array) -> FeedForwardWeights:
    return weights._replace(
        inner=weights.inner.astype(x.dtype), outer=weights.outer.astype(x.dtype)
    )
