"""Norm, feed-forward layer, dropout and residual as one kernel each way.

The backward kernel recomputes the forward pass from `x`, so nothing else is saved.
"""

import functools
from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

from qa_jax.ops.dispatch import Backend
from qa_jax.ops.dropout import Dropout
from qa_jax.ops.triton import tiles
from qa_jax.ops.triton.launch import Ref, dot
from qa_jax.ops.triton.tiles import Tile, Tiles, Tiling
from qa_jax.ops.weights import FeedForwardWeights


def fused_feed_forward(
    x: Float[Array, "batch len dim"],
    weights: FeedForwardWeights,
    _lengths: Array | None,
    dropout: Dropout | None,
    rate: float,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    tiling = Tiling.of(x, rate, backend)
    scale, bias, inner, inner_bias, outer, outer_bias = weights
    packed = tiles.pack(inner, outer, scale, bias, inner_bias, outer_bias)
    return tiling.as_rows(
        _sublayer(tiling, tiling.as_tokens(x), packed, tiles.as_operands(dropout))
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _sublayer(tiling: Tiling, x: Array, packed: Array, dropout: Dropout | None) -> Array:
    return _forward(tiling, x, packed, dropout)[0]


def _forward(tiling: Tiling, *inputs: Any) -> tuple[Array, Any]:
    return tiling.run(_forward_kernel, inputs, inputs[0])[0], inputs


def _backward(tiling: Tiling, inputs: Any, d_y: Array) -> tuple[Array, Array, None]:
    d_x, sums = tiling.run_summing(_backward_kernel, (*inputs, d_y), len(inputs[1]), d_y)
    return d_x, tiles.total(sums), None


_sublayer.defvjp(_forward, _backward)


def _forward_kernel(own: Tiles, x_ref: Ref, packed_ref: Ref, dropout: Any, y_ref: Ref) -> None:
    inner, outer = (tiles.load_matrix(packed_ref, number, x_ref.dtype) for number in range(2))
    *vectors, outer_bias = tiles.load_vectors(packed_ref, 2)

    def visit(tile: Tile) -> None:
        x = tile.load(x_ref)
        _, hidden = _expand(tiles.standardise(x)[0], inner, *vectors)
        update = dot(hidden.astype(outer.dtype), outer) + outer_bias
        tile.store(y_ref, x + tile.dropped(update, dropout))

    own.each(visit)


def _backward_kernel(
    own: Tiles, x_ref: Ref, packed_ref: Ref, dropout: Any, d_y_ref: Ref, d_x_ref: Ref, sums_ref: Ref
) -> None:
    dtype, width = x_ref.dtype, x_ref.shape[1]
    inner, outer = (tiles.load_matrix(packed_ref, number, dtype) for number in range(2))
    scale, bias, inner_bias, _ = tiles.load_vectors(packed_ref, 2)

    def through_both_layers(tile: Tile) -> tuple[Array, ...]:
        d_y, (unit, inverse) = tile.load(d_y_ref), tiles.standardise(tile.load(x_ref))
        normed, hidden = _expand(unit, inner, scale, bias, inner_bias)
        d_update = tile.dropped(d_y, dropout)
        d_hidden = jnp.where(hidden > 0, dot(d_update.astype(dtype), outer.T), 0.0)
        d_normed = dot(d_hidden.astype(dtype), inner.T)
        tile.store(d_x_ref, d_y + tiles.standardise_gradient(d_normed * scale, unit, inverse))
        vectors = (term.sum(0) for term in (d_normed * unit, d_normed, d_hidden, d_update))
        return tiles.weight_gradient(normed, d_hidden, dtype), *vectors

    def outer_gradient(tile: Tile) -> list[Array]:
        _, hidden = _expand(tiles.standardise(tile.load(x_ref))[0], inner, scale, bias, inner_bias)
        return [tiles.weight_gradient(hidden, tile.dropped(tile.load(d_y_ref), dropout), dtype)]

    # A loop for each matrix, since the registers hold the sums of only one.
    d_inner, *d_vectors = own.sum(through_both_layers, (width, width), *[(width,)] * 4)
    tiles.store_matrix(sums_ref, 0, d_inner)
    tiles.store_vectors(sums_ref, d_vectors)
    tiles.store_matrix(sums_ref, 1, *own.sum(outer_gradient, (width, width)))


def _expand(
    unit: Array, inner: Array, scale: Array, bias: Array, inner_bias: Array
) -> tuple[Array, Array]:
    normed = (unit * scale + bias).astype(inner.dtype)
    return normed, jnp.maximum(dot(normed, inner) + inner_bias, 0.0)
