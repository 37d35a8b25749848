"""The kernels around attention: one for the norm and the projection to queries, keys and values,
and one for the output's projection, dropout and residual. Each has one for its gradient.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jaxtyping import Array, Float

from qa_jax.ops.dispatch import Backend
from qa_jax.ops.dropout import Dropout
from qa_jax.ops.triton import tiles
from qa_jax.ops.triton.launch import Ref, dot
from qa_jax.ops.triton.tiles import Tile, Tiles, Tiling
from qa_jax.ops.weights import AttentionWeights

_PARTS = range(3)  # Queries, keys and values.


def fused_projections(
    x: Float[Array, "batch len dim"],
    weights: AttentionWeights,
    attend: Callable[..., Float[Array, "batch len dim"]],
    with_memory: bool,
    _lengths: Array | None,
    dropout: Dropout | None,
    rate: float,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    tiling = Tiling.of(x, rate, backend)
    inward = tiles.pack(*jnp.split(weights.qkv, 3, axis=1), weights.norm_scale, weights.norm_bias)
    tokens, *projected = _project(tiling, 1 + with_memory, tiling.as_tokens(x), inward)
    attended = tiling.as_tokens(attend(*map(tiling.as_rows, projected)))
    outward = tiles.pack(weights.output, weights.output_bias)
    return tiling.as_rows(
        _add_output(tiling, tokens, attended, outward, tiles.as_operands(dropout))
    )


@functools.partial(jax.custom_vjp, nondiff_argnums=(0, 1))
def _project(tiling: Tiling, copies: int, x: Array, packed: Array) -> tuple[Array, ...]:
    """Project `x` and return it too, so that the residual's gradient is added here, on chip."""
    return _project_forward(tiling, copies, x, packed)[0]


def _project_forward(tiling: Tiling, copies: int, x: Array, packed: Array) -> tuple[Any, Any]:
    like = jax.ShapeDtypeStruct((len(x), 3 * x.shape[1]), x.dtype)
    return (x, *tiling.run(_project_kernel, (x, packed), like) * copies), (x, packed)


def _project_backward(
    tiling: Tiling, _copies: int, saved: Any, d_outputs: Any
) -> tuple[Array, Array]:
    (x, packed), (d_y, *d_projected) = saved, d_outputs
    inputs = x, packed, d_y, d_projected
    d_x, sums = tiling.run_summing(_project_backward_kernel, inputs, len(packed), x)
    return d_x, tiles.total(sums)


_project.defvjp(_project_forward, _project_backward)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _add_output(
    tiling: Tiling, x: Array, attended: Array, packed: Array, dropout: Dropout | None
) -> Array:
    return _output_forward(tiling, x, attended, packed, dropout)[0]


def _output_forward(tiling: Tiling, x: Array, *saved: Any) -> tuple[Array, Any]:
    return tiling.run(_output_kernel, (x, *saved), x)[0], saved


def _output_backward(tiling: Tiling, saved: Any, d_y: Array) -> tuple[Array, Array, Array, None]:
    d_attended, sums = tiling.run_summing(
        _output_backward_kernel, (*saved, d_y), len(saved[1]), d_y
    )
    return d_y, d_attended, tiles.total(sums), None


_add_output.defvjp(_output_forward, _output_backward)


def _project_kernel(own: Tiles, x_ref: Ref, packed_ref: Ref, qkv_ref: Ref) -> None:
    dtype, width = x_ref.dtype, x_ref.shape[1]
    scale, bias = tiles.load_vectors(packed_ref, 3)

    def project(part: int, matrix: Array, tile: Tile) -> None:
        normed = (tiles.standardise(tile.load(x_ref))[0] * scale + bias).astype(dtype)
        qkv_ref[tile.rows, pl.ds(part * width, width)] = dot(normed, matrix).astype(dtype)

    for part in _PARTS:  # One matrix at a time, which fits in any card's shared memory.
        own.each(functools.partial(project, part, tiles.load_matrix(packed_ref, part, dtype)))


def _project_backward_kernel(
    own: Tiles, x_ref: Ref, packed_ref: Ref, d_y_ref: Ref, d_projected: list[Ref], *outputs: Ref
) -> None:
    (d_x_ref, sums_ref), dtype, width = outputs, x_ref.dtype, x_ref.shape[1]
    scale, bias = tiles.load_vectors(packed_ref, 3)
    matrices = [tiles.load_matrix(packed_ref, part, dtype) for part in _PARTS]

    def load(ref: Ref, tile: Tile, part: int) -> Array:
        return ref[tile.rows, pl.ds(part * width, width)]

    def through_the_norm(tile: Tile) -> tuple[Array, Array]:
        unit, inverse = tiles.standardise(tile.load(x_ref))
        direct, *remembered = (
            sum(dot(load(ref, tile, part), matrices[part].T) for part in _PARTS)
            for ref in d_projected
        )
        d_x = tiles.standardise_gradient(direct * scale, unit, inverse)
        tile.store(d_x_ref, tile.load(d_y_ref) + d_x)
        d_normed: Any = sum(remembered, direct)
        return (d_normed * unit).sum(0), d_normed.sum(0)

    def matrix_gradient(part: int, tile: Tile) -> list[Array]:
        normed = tiles.standardise(tile.load(x_ref))[0] * scale + bias
        d_part: Any = sum(load(ref, tile, part).astype(jnp.float32) for ref in d_projected)
        return [tiles.weight_gradient(normed, d_part, dtype)]

    tiles.store_vectors(sums_ref, own.sum(through_the_norm, (width,), (width,)))
    for part in _PARTS:  # A loop for each matrix, since the registers hold the sums of only one.
        sums = own.sum(functools.partial(matrix_gradient, part), (width, width))
        tiles.store_matrix(sums_ref, part, *sums)


def _output_kernel(
    own: Tiles, x_ref: Ref, attended_ref: Ref, packed_ref: Ref, dropout: Any, y_ref: Ref
) -> None:
    matrix = tiles.load_matrix(packed_ref, 0, x_ref.dtype)
    (bias,) = tiles.load_vectors(packed_ref, 1)

    def visit(tile: Tile) -> None:
        update = dot(attended_ref[tile.rows, :], matrix) + bias
        tile.store(y_ref, tile.load(x_ref) + tile.dropped(update, dropout))

    own.each(visit)


def _output_backward_kernel(
    own: Tiles, attended_ref: Ref, packed_ref: Ref, dropout: Any, d_y_ref: Ref, *outputs: Ref
) -> None:
    (d_attended_ref, sums_ref), dtype, width = outputs, d_y_ref.dtype, d_y_ref.shape[1]
    matrix = tiles.load_matrix(packed_ref, 0, dtype)

    def visit(tile: Tile) -> tuple[Array, Array]:
        d_update = tile.dropped(tile.load(d_y_ref), dropout)
        tile.store(d_attended_ref, dot(d_update.astype(dtype), matrix.T))
        return tiles.weight_gradient(attended_ref[tile.rows, :], d_update, dtype), d_update.sum(0)

    d_matrix, d_bias = own.sum(visit, (width, width), (width,))
    tiles.store_matrix(sums_ref, 0, d_matrix)
    tiles.store_vectors(sums_ref, [d_bias])
