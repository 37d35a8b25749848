"""Norm, separable convolution, dropout and residual as one kernel, and two for its gradient.

A token's gradient needs its neighbours' from the pointwise layer, hence the second kernel.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qa_jax.ops.kernels import tiles
from qa_jax.ops.kernels.tiles import Tokens, own
from qa_jax.ops.kernels.triton import Ref, dot
from qa_jax.ops.weights import ConvolutionWeights


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def fused_convolution(
    rate: float, weights: ConvolutionWeights, x: Float[Array, "token dim"], tokens: Tokens
) -> Float[Array, "token dim"]:
    return _forward(rate, weights, x, tokens)[0]


def _forward(
    rate: float, weights: ConvolutionWeights, x: Array, tokens: Tokens
) -> tuple[Array, Any]:
    weights = weights._replace(pointwise=weights.pointwise.astype(x.dtype))
    kernel = functools.partial(_forward_kernel, rate)
    y, mixed = tiles.run(kernel, (x, tokens, weights), [tiles.like(x)] * 2)
    return y, (weights, x, tokens, mixed)


def _backward(rate: float, saved: Any, d_y: Array) -> tuple[ConvolutionWeights, Array, None]:
    weights, x, tokens, mixed = saved
    d_update, d_mixed, bias_sums = tiles.run(
        functools.partial(_pointwise_backward_kernel, rate),
        (mixed, tokens, weights, d_y),
        [tiles.like(x), tiles.like(x), tiles.tile_sums(x, 1)],
    )
    d_x, sums = tiles.run(
        _depthwise_backward_kernel,
        (x, tokens, weights, d_y, d_mixed),
        [tiles.like(x), tiles.tile_sums(x, 2 + len(weights.taps))],
    )
    totals, d_pointwise = sums.sum(0), tiles.weight_gradient(mixed, d_update)
    return (
        ConvolutionWeights(totals[0], totals[1], totals[2:], d_pointwise, bias_sums.sum((0, 1))),
        d_x,
        None,
    )


fused_convolution.defvjp(_forward, _backward)


def _forward_kernel(
    rate: float, x_ref: Ref, tokens: Tokens, weights: ConvolutionWeights, y_ref: Ref, mixed_ref: Ref
) -> None:
    x = x_ref[own(), :].astype(jnp.float32)
    before, real_after = tokens.before[own()], tokens.real_after[own()]
    mixed = jnp.zeros_like(x)
    for tap, shift in _taps(weights):
        # Normalising a neighbour again on chip is cheaper than a trip through memory.
        normed = _scaled(tiles.standardise(tiles.neighbours(x_ref, shift))[0], weights)
        mixed += jnp.where(((shift >= -before) & (shift <= real_after))[:, None], normed * tap, 0.0)
    mixed_ref[own(), :] = mixed = mixed.astype(x_ref.dtype)
    update = jnp.maximum(_pointwise(mixed, weights), 0.0)
    y_ref[own(), :] = (x + update * tiles.noise_factor(tokens, x.shape[1], rate)).astype(
        y_ref.dtype
    )


def _pointwise_backward_kernel(
    rate: float,
    mixed_ref: Ref,
    tokens: Tokens,
    weights: ConvolutionWeights,
    d_y_ref: Ref,
    *outputs: Ref,
) -> None:
    d_update_ref, d_mixed_ref, sums_ref = outputs
    dtype, d_y = mixed_ref.dtype, d_y_ref[own(), :].astype(jnp.float32)
    active = _pointwise(mixed_ref[own(), :], weights) > 0
    d_update = jnp.where(active, d_y * tiles.noise_factor(tokens, d_y.shape[1], rate), 0.0)
    d_update_ref[own(), :] = d_update.astype(dtype)
    d_mixed_ref[own(), :] = dot(d_update.astype(dtype), weights.pointwise[...].T).astype(dtype)
    tiles.store_sums(sums_ref, [d_update])


def _depthwise_backward_kernel(
    x_ref: Ref,
    tokens: Tokens,
    weights: ConvolutionWeights,
    d_y_ref: Ref,
    d_mixed_ref: Ref,
    *outputs: Ref,
) -> None:
    d_x_ref, sums_ref = outputs
    unit, inverse = tiles.standardise(x_ref[own(), :].astype(jnp.float32))
    before, after, real = tokens.before[own()], tokens.after[own()], tokens.real_after[own()] >= 0
    normed, d_normed, d_taps = _scaled(unit, weights), jnp.zeros_like(unit), []
    for tap, shift in _taps(weights):
        was_read = real & (shift <= before) & (-shift <= after)
        d_mixed = jnp.where(was_read[:, None], tiles.neighbours(d_mixed_ref, -shift), 0.0)
        d_normed += d_mixed * tap
        d_taps.append(d_mixed * normed)
    d_x = tiles.standardise_gradient(d_normed * weights.norm_scale[...][None], unit, inverse)
    d_x_ref[own(), :] = (d_y_ref[own(), :].astype(jnp.float32) + d_x).astype(d_x_ref.dtype)
    tiles.store_sums(sums_ref, [d_normed * unit, d_normed, *d_taps])


def _taps(weights: ConvolutionWeights) -> list[tuple[Float[Array, "1 dim"], int]]:
    """Each tap, and how far after a token lies the neighbour that it multiplies."""
    size = weights.taps.shape[0]
    return [(weights.taps[index, :][None], index - size // 2) for index in range(size)]


def _scaled(unit: Array, weights: ConvolutionWeights) -> Array:
    return unit * weights.norm_scale[...][None] + weights.norm_bias[...][None]


def _pointwise(mixed: Array, weights: ConvolutionWeights) -> Array:
    return dot(mixed, weights.pointwise[...]) + weights.pointwise_bias[...][None]
