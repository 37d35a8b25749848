"""Flash attention with Transformer-XL's segments, memory and relative positions.

The relative term is usually found for every distance and then skewed, which a kernel cannot do in
registers. But sin(i - j) and cos(i - j) are sums of products of the sinusoids of i and of j. So a
query is turned by its own position, and the term is then a product with the keys' sinusoids.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import pallas as pl
from jaxtyping import Array, Float, Int

from qa_jax.ops.dispatch import Backend
from qa_jax.ops.masking import MASKED
from qa_jax.ops.positions import Segments, sinusoids
from qa_jax.ops.triton import ATTENTION_TILE as TILE
from qa_jax.ops.triton.attention import (
    Blocks,
    absorb_scores,
    attend_to_tiles,
    is_real,
    softmax_baseline,
    tile_rows,
    tiles_to_visit,
)
from qa_jax.ops.triton.launch import Ref, dot, launch


def padded_segment_attention(
    qkv: Float[Array, "batch len 3*dim"],
    remembered: Float[Array, "batch len 3*dim"],
    distances: Float[Array, "dim dim"],
    biases: Float[Array, "2 head width"],
    lengths: Int[Array, "batch"],
    segments: Segments,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    length, interpret = qkv.shape[1], backend.hardware.is_cpu
    padded = (jnp.pad(x, ((0, 0), (0, -length % TILE), (0, 0))) for x in (qkv, remembered))
    packed = jnp.concatenate([distances, biases.reshape(2, -1)])
    tiling = _Tiling(biases.shape[1], segments.length // TILE, segments.memory // TILE, interpret)
    return _attend(tiling, *padded, packed, jnp.minimum(lengths, length))[:, :length]


class _Tiling(NamedTuple):
    heads: int
    segment: int  # In tiles.
    memory: int
    interpret: bool

    def segment_start(self, tile: Array) -> Array:
        return jax.lax.div(tile, self.segment) * self.segment

    def key_tiles(self, ours: Array, length: Array) -> tuple[Array, Array]:
        start = self.segment_start(ours)
        stop = jnp.minimum(start + self.segment, tiles_to_visit(ours, length))
        return jnp.maximum(start - self.memory, 0), stop


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attend(tiling: _Tiling, qkv: Array, remembered: Array, packed: Array, lengths: Array) -> Array:
    return _forward(tiling, qkv, remembered, packed, lengths)[0]


def _forward(
    tiling: _Tiling, qkv: Array, _remembered: Array, packed: Array, lengths: Array
) -> tuple[Array, Any]:
    blocks = Blocks.of(qkv, tiling.heads)
    layout = {"outputs": blocks.results(qkv.dtype), "out_specs": [blocks.vectors(), blocks.scalars]}
    attended, log_totals = _run(_forward_kernel, tiling, (qkv, packed, lengths), (), **layout)
    return attended, ((qkv, packed, lengths), attended, log_totals)


def _backward(tiling: _Tiling, saved: Any, d_attended: Array) -> tuple[Array, Array, Array, None]:
    inputs, attended, log_totals = saved
    qkv, packed, _ = inputs
    blocks, (batch, length, width) = Blocks.of(qkv, tiling.heads), attended.shape
    gradient = jax.ShapeDtypeStruct((batch, length, 3, width), qkv.dtype)
    sums = jax.ShapeDtypeStruct((batch, length // TILE, *packed.shape), qkv.dtype)
    own_sums = pl.BlockSpec(
        (None, None, len(packed), blocks.width), lambda head, tile, row: (row, tile, 0, head)
    )
    d_qkv, d_remembered, d_packed = _run(
        _backward_kernel,
        tiling,
        inputs,
        (d_attended, attended, log_totals),
        outputs=(gradient, gradient, sums),
        out_specs=[blocks.three_vectors, blocks.three_vectors, own_sums],
    )
    d_packed = d_packed.sum((0, 1), dtype=jnp.float32)
    return d_qkv.reshape(qkv.shape), d_remembered.reshape(qkv.shape), d_packed, None


_attend.defvjp(_forward, _backward)


class _Queries(NamedTuple):
    content: Float[Array, "tile width"]
    distance: Float[Array, "tile width"]
    on_sines: Float[Array, "tile dim/2"]  # What multiplies the sines of a key's position.
    on_cosines: Float[Array, "tile dim/2"]


class _Head:
    """One head of one row, as both kernels read it."""

    def __init__(self, *refs: Ref) -> None:
        self.query_ref, self.key_ref, self.value_ref, length_ref, packed_ref, self.waves_ref = refs
        self.length, self.dtype = length_ref[()], self.query_ref.dtype
        self.half = half = self.waves_ref.shape[1] // 2
        self.of_sines, self.of_cosines = (
            packed_ref[pl.ds(first, half), :].astype(self.dtype) for first in (0, half)
        )
        self.biases = [packed_ref[2 * half + row, :][None] for row in range(2)]
        self.scale = 1 / math.sqrt(self.query_ref.shape[1])

    def waves(self, tile: Array) -> list[Float[Array, "tile dim/2"]]:
        return [self.waves_ref[tile_rows(tile), pl.ds(at, self.half)] for at in (0, self.half)]

    def queries(self, tile: Array) -> _Queries:
        query = self.query_ref[tile_rows(tile), :].astype(jnp.float32)
        content, distance = ((query + bias).astype(self.dtype) for bias in self.biases)
        for_sine, for_cosine = dot(distance, self.of_sines.T), dot(distance, self.of_cosines.T)
        sines, cosines = (wave.astype(jnp.float32) for wave in self.waves(tile))
        turned = for_cosine * sines - for_sine * cosines, for_sine * sines + for_cosine * cosines
        return _Queries(content, distance, *(part.astype(self.dtype) for part in turned))

    def scores(self, queries: _Queries, tile: Array) -> Float[Array, "query key"]:
        """Score a tile of keys in base 2, since exp2 is the card's own instruction."""
        sines, cosines = self.waves(tile)
        scores = dot(queries.content, self.key_ref[tile_rows(tile), :].T)
        scores += dot(queries.on_sines, sines.T) + dot(queries.on_cosines, cosines.T)
        scores *= self.scale * math.log2(math.e)
        return jnp.where(is_real(tile, self.length)[None], scores, MASKED)


def _forward_kernel(tiling: _Tiling, *refs: Ref) -> None:
    head, ours = _Head(*refs[:6]), pl.program_id(1)
    queries = head.queries(ours)

    def absorb(tile: Array, carry: Any) -> Any:
        return absorb_scores(head.scores(queries, tile), head.value_ref[tile_rows(tile), :], carry)

    attend_to_tiles(absorb, tiling.key_tiles(ours, head.length), head.length, *refs[6:])


def _backward_kernel(tiling: _Tiling, *refs: Ref) -> None:
    head, ours = _Head(*refs[:6]), pl.program_id(1)
    d_attended_ref, attended_ref, log_total_ref, d_qkv_ref, d_remembered_ref, sums_ref = refs[6:]
    dtype, zero = head.dtype, jnp.zeros((TILE, head.query_ref.shape[1]))

    def through_softmax(queries: _Queries, asking: Array, asked: Array) -> tuple[Array, ...]:
        d_attended = d_attended_ref[tile_rows(asking), :]
        baseline = softmax_baseline(attended_ref[tile_rows(asking), :], d_attended)
        weights = jnp.exp2(head.scores(queries, asked) - log_total_ref[tile_rows(asking)][:, None])
        d_weights = dot(d_attended, head.value_ref[tile_rows(asked), :].T)
        d_scores = weights * (d_weights - baseline[:, None]) * head.scale
        return weights.astype(dtype), d_scores.astype(dtype), d_attended

    # Their queries on our keys: those of our own segment, then those that remember us...
    def onto_our_keys(tile: Array, carry: Any) -> Any:
        queries = head.queries(tile)
        weights, d_scores, d_attended = through_softmax(queries, tile, ours)
        return carry[0] + dot(d_scores.T, queries.content), carry[1] + dot(weights.T, d_attended)

    start, last = tiling.segment_start(ours), tiles_to_visit(ours, head.length)
    stops = start + tiling.segment, tiling.segment_start(ours + tiling.memory) + tiling.segment
    for ref, first, stop in zip(
        (d_qkv_ref, d_remembered_ref), (start, stops[0]), stops, strict=True
    ):
        gradients = jax.lax.fori_loop(first, jnp.minimum(stop, last), onto_our_keys, (zero, zero))
        for part, gradient in enumerate(gradients, 1):
            ref[tile_rows(ours), part, :] = gradient.astype(dtype)

    # ...and our queries on their keys, so that no two programs write one gradient.
    own = head.queries(ours)

    def onto_our_queries(tile: Array, carry: Any) -> Any:
        _, d_scores, _ = through_softmax(own, ours, tile)
        keys = head.key_ref[tile_rows(tile), :], *head.waves(tile)
        return [total + dot(d_scores, key) for total, key in zip(carry, keys, strict=True)]

    nothing = [zero, jnp.zeros((TILE, head.half)), jnp.zeros((TILE, head.half))]
    d_content, d_on_sines, d_on_cosines = jax.lax.fori_loop(
        *tiling.key_tiles(ours, head.length), onto_our_queries, nothing
    )
    sines, cosines = (wave.astype(jnp.float32) for wave in head.waves(ours))
    d_for_sine = (d_on_cosines * sines - d_on_sines * cosines).astype(dtype)
    d_for_cosine = (d_on_cosines * cosines + d_on_sines * sines).astype(dtype)
    d_distance = dot(d_for_sine, head.of_sines) + dot(d_for_cosine, head.of_cosines)
    d_qkv_ref[tile_rows(ours), 0, :] = (d_content + d_distance).astype(dtype)
    d_remembered_ref[tile_rows(ours), 0, :] = zero.astype(dtype)
    for at, d_for in ((0, d_for_sine), (head.half, d_for_cosine)):
        sums_ref[pl.ds(at, head.half), :] = dot(d_for.T, own.distance).astype(dtype)
    for row, d_query in enumerate((d_content, d_distance), 2 * head.half):
        sums_ref[row, :] = d_query.sum(0).astype(dtype)


def _run(
    kernel: Callable[..., None],
    tiling: _Tiling,
    inputs: tuple[Array, Array, Array],
    saved: tuple[Array, ...],
    **outputs: Any,
) -> tuple[Array, ...]:
    qkv, packed, lengths = inputs
    blocks = Blocks.of(qkv, tiling.heads)
    waves = sinusoids(np.arange(blocks.length), packed.shape[1]).astype(qkv.dtype)
    in_specs = [
        *blocks.qkv_and_length,
        pl.BlockSpec((len(packed), blocks.width), lambda head, _, row: (0, head)),
        pl.BlockSpec(waves.shape, lambda head, _, row: (0, 0)),
        *([blocks.vectors(), blocks.vectors(), blocks.scalars] if saved else []),
    ]
    call = launch(
        functools.partial(kernel, tiling),
        interpret=tiling.interpret,
        warps=2,
        stages=1,
        grid=blocks.grid,
        in_specs=in_specs,
        **outputs,
    )
    return call(qkv, qkv, qkv, lengths, packed, waves, *saved)
