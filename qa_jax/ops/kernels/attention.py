"""Flash attention for short, padded sequences and narrow heads, read from the packed projection.

Each program owns one tile of one head of one row, and skips the tiles that are all padding.
"""

import functools
import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jaxtyping import Array, Float, Int

from qa_jax.ops.kernels.triton import Ref, dot, launch
from qa_jax.ops.masking import MASKED

TILE = 32


def padded_attention(
    qkv: Float[Array, "batch len 3*dim"], lengths: Int[Array, "batch"], heads: int
) -> Float[Array, "batch len dim"]:
    length = qkv.shape[1]
    padded = jnp.pad(qkv, ((0, 0), (0, -length % TILE), (0, 0)))
    # A length past the end would read another row's memory.
    return _attend(padded, jnp.minimum(lengths, length), heads)[:, :length]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2,))
def _attend(qkv: Array, lengths: Array, heads: int) -> Array:
    return _forward(qkv, lengths, heads)[0]


def _forward(qkv: Array, lengths: Array, heads: int) -> tuple[Array, tuple[Array, ...]]:
    batch, length, packed = qkv.shape
    outputs = (
        jax.ShapeDtypeStruct((batch, length, packed // 3), qkv.dtype),
        jax.ShapeDtypeStruct((batch, heads, length), jnp.float32),
    )
    attended, log_totals = _run(_forward_kernel, qkv, lengths, heads, (), outputs)
    return attended, (qkv, lengths, attended, log_totals)


def _backward(heads: int, saved: tuple[Array, ...], d_attended: Array) -> tuple[Array, None]:
    qkv, lengths, attended, log_totals = saved
    batch, length, width = attended.shape
    # The softmax's gradient subtracts this from each score's.
    products = attended.astype(jnp.float32) * d_attended.astype(jnp.float32)
    baselines = products.reshape(batch, length, heads, -1).sum(-1).mT
    outputs = (jax.ShapeDtypeStruct((batch, length, 3, width), qkv.dtype),)
    (d_qkv,) = _run(
        _backward_kernel, qkv, lengths, heads, (d_attended, log_totals, baselines), outputs
    )
    return d_qkv.reshape(qkv.shape), None


_attend.defvjp(_forward, _backward)


def _forward_kernel(
    query_ref: Ref,
    key_ref: Ref,
    value_ref: Ref,
    length_ref: Ref,
    attended_ref: Ref,
    log_total_ref: Ref,
) -> None:
    ours, length = pl.program_id(1), length_ref[()]
    query = query_ref[_rows(ours), :]
    scale = math.log2(math.e) / math.sqrt(query.shape[1])  # exp2 is the card's own instruction.

    def absorb(tile: Array, carry: Any) -> Any:
        attended, top, total = carry
        scores = jnp.where(
            _real(tile, length)[None], dot(query, key_ref[_rows(tile), :].T) * scale, MASKED
        )
        new_top = jnp.maximum(top, scores.max(1))
        weights, fade = jnp.exp2(scores - new_top[:, None]), jnp.exp2(top - new_top)
        attended = attended * fade[:, None] + dot(
            weights.astype(query.dtype), value_ref[_rows(tile), :]
        )
        return attended, new_top, total * fade + weights.sum(1)

    nothing = jnp.zeros(query.shape), jnp.full(TILE, MASKED, jnp.float32), jnp.zeros(TILE)
    attended, top, total = jax.lax.fori_loop(0, _tiles_to_visit(ours, length), absorb, nothing)
    real = _real(ours, length)
    total = jnp.where(real, total, 1.0)
    attended = jnp.where(real[:, None], attended / total[:, None], 0.0)
    attended_ref[_rows(ours), :] = attended.astype(attended_ref.dtype)
    log_total_ref[_rows(ours)] = jnp.where(real, top + jnp.log2(total), -MASKED)


def _backward_kernel(
    query_ref: Ref,
    key_ref: Ref,
    value_ref: Ref,
    length_ref: Ref,
    d_attended_ref: Ref,
    log_total_ref: Ref,
    baseline_ref: Ref,
    d_qkv_ref: Ref,
) -> None:
    ours, length = pl.program_id(1), length_ref[()]

    def load(tile: Array) -> tuple[Array, ...]:
        matrices = (ref[_rows(tile), :] for ref in (query_ref, key_ref, value_ref, d_attended_ref))
        return *matrices, log_total_ref[_rows(tile)], baseline_ref[_rows(tile)]

    query, key, value, d_attended, log_total, baseline = load(ours)
    dtype, scale = query.dtype, 1 / math.sqrt(query.shape[1])
    log2_scale = scale * math.log2(math.e)

    def absorb(tile: Array, carry: Any) -> Any:
        d_query, d_key, d_value = carry
        their_query, their_key, their_value, their_d, their_log_total, their_baseline = load(tile)
        # Their queries on our keys...
        weights = jnp.exp2(dot(key, their_query.T) * log2_scale - their_log_total[None])
        weights = jnp.where(_real(ours, length)[:, None], weights, 0.0)
        d_value += dot(weights.astype(dtype), their_d)
        d_scores = weights * (dot(value, their_d.T) - their_baseline[None])
        d_key += dot(d_scores.astype(dtype), their_query)
        # ...and our queries on their keys, so that no two programs write one gradient.
        weights = jnp.exp2(dot(query, their_key.T) * log2_scale - log_total[:, None])
        weights = jnp.where(_real(tile, length)[None], weights, 0.0)
        d_scores = weights * (dot(d_attended, their_value.T) - baseline[:, None])
        return d_query + dot(d_scores.astype(dtype), their_key), d_key, d_value

    zeros = (jnp.zeros(query.shape),) * 3
    d_query, d_key, d_value = jax.lax.fori_loop(0, _tiles_to_visit(ours, length), absorb, zeros)
    for part, gradient in enumerate((d_query * scale, d_key * scale, d_value)):
        d_qkv_ref[_rows(ours), part, :] = gradient.astype(dtype)


def _rows(tile: Array) -> Any:
    return pl.ds(tile * TILE, TILE)


def _real(tile: Array, length: Array) -> Array:
    return tile * TILE + jnp.arange(TILE) < length


def _tiles_to_visit(ours: Array, length: Array) -> Array:
    return jnp.where(ours * TILE < length, jax.lax.div(length + TILE - 1, TILE), 0)


def _run(
    kernel: Callable[..., None],
    qkv: Array,
    lengths: Array,
    heads: int,
    saved: tuple[Array, ...],
    outputs: tuple[jax.ShapeDtypeStruct, ...],
) -> tuple[Array, ...]:
    batch, length, packed = qkv.shape
    width = packed // (3 * heads)

    def vectors(part: int = 0) -> pl.BlockSpec:
        return pl.BlockSpec(
            (None, length, width), lambda head, _, row: (row, 0, part * heads + head)
        )

    scalars = pl.BlockSpec((None, None, length), lambda head, _, row: (row, head, 0))
    three_vectors = pl.BlockSpec((None, length, 3, width), lambda head, _, row: (row, 0, 0, head))
    in_specs = [*map(vectors, range(3)), pl.BlockSpec((None,), lambda head, _, row: (row,))]
    if saved:
        in_specs, out_specs = [*in_specs, vectors(), scalars, scalars], [three_vectors]
    else:
        out_specs = [vectors(), scalars]
    grid = (heads, length // TILE, batch)
    call = launch(
        kernel, outputs, warps=1, stages=2, grid=grid, in_specs=in_specs, out_specs=out_specs
    )
    return call(qkv, qkv, qkv, lengths, *saved)
