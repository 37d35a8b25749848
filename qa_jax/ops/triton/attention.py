"""Flash attention for short, padded sequences and narrow heads, read from the packed projection.

Each program owns one tile of one head of one row, and skips the tiles that are all padding.
"""

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jaxtyping import Array, Float, Int

from qa_jax.ops.dispatch import Backend
from qa_jax.ops.masking import MASKED
from qa_jax.ops.triton import ATTENTION_TILE as TILE
from qa_jax.ops.triton.launch import Ref, dot, launch


def padded_attention(
    qkv: Float[Array, "batch len 3*dim"], lengths: Int[Array, "batch"], heads: int, backend: Backend
) -> Float[Array, "batch len dim"]:
    length, interpret = qkv.shape[1], backend.hardware.is_cpu
    padded = jnp.pad(qkv, ((0, 0), (0, -length % TILE), (0, 0)))
    # A length past the end would read another row's memory.
    return _attend(padded, jnp.minimum(lengths, length), heads, interpret)[:, :length]


@functools.partial(jax.custom_vjp, nondiff_argnums=(2, 3))
def _attend(qkv: Array, lengths: Array, heads: int, interpret: bool) -> Array:
    return _forward(qkv, lengths, heads, interpret)[0]


def _forward(
    qkv: Array, lengths: Array, heads: int, interpret: bool
) -> tuple[Array, tuple[Array, ...]]:
    outputs = Blocks.of(qkv, heads).results(qkv.dtype)
    attended, log_totals = _run(_forward_kernel, qkv, lengths, heads, (), outputs, interpret)
    return attended, (qkv, lengths, attended, log_totals)


def _backward(
    heads: int, interpret: bool, saved: tuple[Array, ...], d_attended: Array
) -> tuple[Array, None]:
    qkv, lengths, attended, log_totals = saved
    batch, length, width = attended.shape
    outputs = (jax.ShapeDtypeStruct((batch, length, 3, width), qkv.dtype),)
    results = d_attended, attended, log_totals
    (d_qkv,) = _run(_backward_kernel, qkv, lengths, heads, results, outputs, interpret)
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
    query = query_ref[tile_rows(ours), :]
    scale = math.log2(math.e) / math.sqrt(query.shape[1])  # exp2 is the card's own instruction.

    def absorb(tile: Array, carry: Any) -> Any:
        scores = dot(query, key_ref[tile_rows(tile), :].T) * scale
        scores = jnp.where(is_real(tile, length)[None], scores, MASKED)
        return absorb_scores(scores, value_ref[tile_rows(tile), :], carry)

    attend_to_tiles(absorb, (0, tiles_to_visit(ours, length)), length, attended_ref, log_total_ref)


def _backward_kernel(
    query_ref: Ref,
    key_ref: Ref,
    value_ref: Ref,
    length_ref: Ref,
    d_attended_ref: Ref,
    attended_ref: Ref,
    log_total_ref: Ref,
    d_qkv_ref: Ref,
) -> None:
    ours, length = pl.program_id(1), length_ref[()]

    def load(tile: Array) -> tuple[Array, ...]:
        matrices = [
            ref[tile_rows(tile), :] for ref in (query_ref, key_ref, value_ref, d_attended_ref)
        ]
        baseline = softmax_baseline(attended_ref[tile_rows(tile), :], matrices[-1])
        return *matrices, log_total_ref[tile_rows(tile)], baseline

    query, key, value, d_attended, log_total, baseline = load(ours)
    dtype, scale = query.dtype, 1 / math.sqrt(query.shape[1])
    log2_scale = scale * math.log2(math.e)

    def absorb(tile: Array, carry: Any) -> Any:
        d_query, d_key, d_value = carry
        their_query, their_key, their_value, their_d, their_log_total, their_baseline = load(tile)
        # Their queries on our keys...
        weights = jnp.exp2(dot(key, their_query.T) * log2_scale - their_log_total[None])
        weights = jnp.where(is_real(ours, length)[:, None], weights, 0.0)
        d_value += dot(weights.astype(dtype), their_d)
        d_scores = weights * (dot(value, their_d.T) - their_baseline[None])
        d_key += dot(d_scores.astype(dtype), their_query)
        # ...and our queries on their keys, so that no two programs write one gradient.
        weights = jnp.exp2(dot(query, their_key.T) * log2_scale - log_total[:, None])
        weights = jnp.where(is_real(tile, length)[None], weights, 0.0)
        d_scores = weights * (dot(d_attended, their_value.T) - baseline[:, None])
        return d_query + dot(d_scores.astype(dtype), their_key), d_key, d_value

    zeros = (jnp.zeros(query.shape),) * 3
    d_query, d_key, d_value = jax.lax.fori_loop(0, tiles_to_visit(ours, length), absorb, zeros)
    for part, gradient in enumerate((d_query * scale, d_key * scale, d_value)):
        d_qkv_ref[tile_rows(ours), part, :] = gradient.astype(dtype)


def softmax_baseline(
    attended: Float[Array, "tile width"], d_attended: Float[Array, "tile width"]
) -> Float[Array, "tile"]:
    """Return what the softmax's gradient subtracts from that of each of a query's weights."""
    return (attended.astype(jnp.float32) * d_attended.astype(jnp.float32)).sum(1)


def absorb_scores(
    scores: Float[Array, "tile tile"], value: Float[Array, "tile width"], carry: Any
) -> tuple[Array, Array, Array]:
    """Take one step of the running softmax, in base 2."""
    attended, top, total = carry
    new_top = jnp.maximum(top, scores.max(1))
    weights, fade = jnp.exp2(scores - new_top[:, None]), jnp.exp2(top - new_top)
    attended = attended * fade[:, None] + dot(weights.astype(value.dtype), value)
    return attended, new_top, total * fade + weights.sum(1)


def attend_to_tiles(
    absorb: Callable[[Array, Any], Any], tiles: tuple[Any, Any], length: Array, *outputs: Ref
) -> None:
    """Run `absorb` over a range of tiles, and store this program's result and log-totals."""
    (attended_ref, log_total_ref), ours = outputs, pl.program_id(1)
    nothing = jnp.zeros((TILE, attended_ref.shape[1])), jnp.full(TILE, MASKED, jnp.float32)
    attended, top, total = jax.lax.fori_loop(*tiles, absorb, (*nothing, jnp.zeros(TILE)))
    real = is_real(ours, length)
    total = jnp.where(real, total, 1.0)
    attended = jnp.where(real[:, None], attended / total[:, None], 0.0)
    attended_ref[tile_rows(ours), :] = attended.astype(attended_ref.dtype)
    log_total_ref[tile_rows(ours)] = jnp.where(real, top + jnp.log2(total), -MASKED)


def tile_rows(tile: Array) -> Any:
    return pl.ds(tile * TILE, TILE)


def is_real(tile: Array, length: Array) -> Array:
    return tile * TILE + jnp.arange(TILE) < length


def tiles_to_visit(ours: Array, length: Array) -> Array:
    return jnp.where(ours * TILE < length, jax.lax.div(length + TILE - 1, TILE), 0)


def _run(
    kernel: Callable[..., None],
    qkv: Array,
    lengths: Array,
    heads: int,
    saved: tuple[Array, ...],
    outputs: tuple[jax.ShapeDtypeStruct, ...],
    interpret: bool,
) -> tuple[Array, ...]:
    blocks = Blocks.of(qkv, heads)
    results = [blocks.vectors(), blocks.scalars]
    call = launch(
        kernel,
        outputs,
        interpret=interpret,
        warps=1,
        stages=2,
        grid=blocks.grid,
        in_specs=[*blocks.qkv_and_length, *([blocks.vectors(), *results] if saved else [])],
        out_specs=[blocks.three_vectors] if saved else results,
    )
    return call(qkv, qkv, qkv, lengths, *saved)


class Blocks(NamedTuple):
    """The part of each array that belongs to one head of one row."""

    batch: int
    length: int
    heads: int
    width: int

    @classmethod
    def of(cls, qkv: Float[Array, "batch len 3*dim"], heads: int) -> "Blocks":
        batch, length, packed = qkv.shape
        return cls(batch, length, heads, packed // (3 * heads))

    @property
    def grid(self) -> tuple[int, int, int]:
        return self.heads, self.length // TILE, self.batch

    def results(self, dtype: Any) -> tuple[jax.ShapeDtypeStruct, ...]:
        """Outline the attended vectors, and the log of each query's softmax total."""
        attended = jax.ShapeDtypeStruct((self.batch, self.length, self.heads * self.width), dtype)
        return attended, jax.ShapeDtypeStruct((self.batch, self.heads, self.length), jnp.float32)

    def vectors(self, part: int = 0) -> pl.BlockSpec:
        shape, first = (None, self.length, self.width), part * self.heads
        return pl.BlockSpec(shape, lambda head, _, row: (row, 0, first + head))

    @property
    def qkv_and_length(self) -> list[pl.BlockSpec]:
        return [*map(self.vectors, range(3)), pl.BlockSpec((None,), lambda head, _, row: (row,))]

    @property
    def scalars(self) -> pl.BlockSpec:
        return pl.BlockSpec((None, None, self.length), lambda head, _, row: (row, head, 0))

    @property
    def three_vectors(self) -> pl.BlockSpec:
        shape = (None, self.length, 3, self.width)
        return pl.BlockSpec(shape, lambda head, _, row: (row, 0, 0, head))
