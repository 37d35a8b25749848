"""Norm, separable convolution, dropout and residual as one kernel, and two for its gradient.

A token's gradient needs its neighbours' from the pointwise layer, hence the second kernel.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from qa_jax.ops.dispatch import Backend
from qa_jax.ops.dropout import Dropout
from qa_jax.ops.triton import tiles
from qa_jax.ops.triton.launch import Ref, dot
from qa_jax.ops.triton.tiles import Tile, Tiles, Tiling
from qa_jax.ops.weights import ConvolutionWeights


def fused_convolution(
    x: Float[Array, "batch len dim"],
    weights: ConvolutionWeights,
    lengths: Int[Array, "batch"],
    dropout: Dropout | None,
    rate: float,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    tiling, (scale, bias, taps, pointwise, pointwise_bias) = Tiling.of(x, rate, backend), weights
    packed = tiles.pack(pointwise, pointwise_bias, scale, bias, taps)
    dropout = tiles.as_operands(dropout)
    return tiling.as_rows(_sublayer(tiling, tiling.as_tokens(x), packed, lengths, dropout))


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sublayer(
    tiling: Tiling, x: Array, packed: Array, lengths: Array, dropout: Dropout | None
) -> Array:
    return _forward(tiling, x, packed, lengths, dropout)[0]


def _forward(tiling: Tiling, *inputs: Any) -> tuple[Array, Any]:
    y, mixed = tiling.run(_forward_kernel, inputs, inputs[0], inputs[0])
    return y, (*inputs, mixed)


def _backward(tiling: Tiling, saved: Any, d_y: Array) -> tuple[Array, Array, None, None]:
    x, packed, lengths, dropout, mixed = saved
    pointwise_rows = x.shape[1] + 1
    d_mixed, pointwise_sums = tiling.run_summing(
        _pointwise_backward_kernel, (mixed, packed, dropout, d_y), pointwise_rows, x
    )
    d_x, depthwise_sums = tiling.run_summing(
        _depthwise_backward_kernel,
        (x, packed, lengths, d_y, d_mixed),
        len(packed) - pointwise_rows,
        x,
    )
    return d_x, tiles.total(pointwise_sums, depthwise_sums), None, None


_sublayer.defvjp(_forward, _backward)


def _forward_kernel(
    own: Tiles, x_ref: Ref, packed_ref: Ref, lengths_ref: Ref, dropout: Any, *outputs: Ref
) -> None:
    y_ref, mixed_ref = outputs
    pointwise = tiles.load_matrix(packed_ref, 0, x_ref.dtype)
    pointwise_bias, scale, bias, *taps = tiles.load_vectors(packed_ref, 1)

    def visit(tile: Tile) -> None:
        x, (position, length) = tile.load(x_ref), _positions_and_lengths(tile, lengths_ref)
        mixed = jnp.zeros_like(x)
        for shift, tap in enumerate(taps, -(len(taps) // 2)):
            # Normalising a neighbour again on chip is cheaper than a trip through memory.
            normed = tiles.standardise(tile.neighbours(x_ref, shift))[0] * scale + bias
            is_real = (position + shift >= 0) & (position + shift < length)
            mixed += jnp.where(is_real[:, None], normed * tap, 0.0)
        tile.store(mixed_ref, mixed)
        update = jnp.maximum(dot(mixed.astype(pointwise.dtype), pointwise) + pointwise_bias, 0.0)
        tile.store(y_ref, x + tile.dropped(update, dropout))

    own.each(visit)


def _pointwise_backward_kernel(
    own: Tiles, mixed_ref: Ref, packed_ref: Ref, dropout: Any, d_y_ref: Ref, *outputs: Ref
) -> None:
    (d_mixed_ref, sums_ref), dtype, width = outputs, mixed_ref.dtype, mixed_ref.shape[1]
    pointwise = tiles.load_matrix(packed_ref, 0, dtype)
    pointwise_bias, *_ = tiles.load_vectors(packed_ref, 1)

    def visit(tile: Tile) -> tuple[Array, Array]:
        mixed = mixed_ref[tile.rows, :]
        active = dot(mixed, pointwise) + pointwise_bias > 0
        d_update = jnp.where(active, tile.dropped(tile.load(d_y_ref), dropout), 0.0)
        tile.store(d_mixed_ref, dot(d_update.astype(dtype), pointwise.T))
        return tiles.weight_gradient(mixed, d_update, dtype), d_update.sum(0)

    d_pointwise, d_bias = own.sum(visit, (width, width), (width,))
    tiles.store_matrix(sums_ref, 0, d_pointwise)
    tiles.store_vectors(sums_ref, [d_bias])


def _depthwise_backward_kernel(
    own: Tiles, x_ref: Ref, packed_ref: Ref, lengths_ref: Ref, *gradients: Ref
) -> None:
    d_y_ref, d_mixed_ref, d_x_ref, sums_ref = gradients
    _, scale, bias, *taps = tiles.load_vectors(packed_ref, 1)

    def visit(tile: Tile) -> list[Array]:
        unit, inverse = tiles.standardise(tile.load(x_ref))
        position, length = _positions_and_lengths(tile, lengths_ref)
        normed, d_normed, d_taps = unit * scale + bias, jnp.zeros_like(unit), []
        for shift, tap in enumerate(taps, -(len(taps) // 2)):
            reader = position - shift
            was_read = (position < length) & (reader >= 0) & (reader < tile.tiling.length)
            d_mixed = jnp.where(was_read[:, None], tile.neighbours(d_mixed_ref, -shift), 0.0)
            d_normed += d_mixed * tap
            d_taps.append(d_mixed * normed)
        d_x = tiles.standardise_gradient(d_normed * scale, unit, inverse)
        tile.store(d_x_ref, tile.load(d_y_ref) + d_x)
        return [term.sum(0) for term in (d_normed * unit, d_normed, *d_taps)]

    tiles.store_vectors(sums_ref, own.sum(visit, *[x_ref.shape[1:]] * sums_ref.shape[1]))


def _positions_and_lengths(
    tile: Tile, lengths_ref: Ref
) -> tuple[Int[Array, "tile"], Int[Array, "tile"]]:
    row, position = tile.places()
    return position, jnp.minimum(lengths_ref[row], tile.tiling.length)
