"""Transformer-XL's attention (Dai et al. 2019), for a reader that sees both ways in a segment.

A layer's memory is its own input, so no segment waits for another: all are computed at once.
"""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int, Shaped

from qa_jax.ops.cpu.attention import blocked_segment_attention
from qa_jax.ops.dispatch import Backend, Op, cpp_kernel
from qa_jax.ops.masking import length_mask, masked_softmax, zero_padding
from qa_jax.ops.positions import Segments, sinusoids
from qa_jax.ops.triton import ATTENTION_TILE, fits_on_chip, triton_kernel


def segment_attention(
    qkv: Float[Array, "batch len 3*dim"],
    remembered: Float[Array, "batch len 3*dim"],
    distances: Float[Array, "dim dim"],
    biases: Float[Array, "2 head width"],
    lengths: Int[Array, "batch"],
    segments: Segments,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    """Let each segment attend to itself and to the `segments.memory` positions before it.

    `remembered` equals `qkv`, but takes the gradient that comes from later segments. `distances`
    projects the sinusoid of a distance, and `biases` are the paper's u and v. Zero on padding.
    """
    attend = SEGMENT_ATTENTION.choose(
        backend, qkv.dtype, qkv.shape[1], *biases.shape[1:], *segments
    )
    return attend(qkv, remembered, distances, biases, lengths, segments, backend)


def reference_segment_attention(
    qkv: Float[Array, "batch len 3*dim"],
    remembered: Float[Array, "batch len 3*dim"],
    distances: Float[Array, "dim dim"],
    biases: Float[Array, "2 head width"],
    lengths: Int[Array, "batch"],
    segments: Segments,
    _: Backend,
) -> Float[Array, "batch len dim"]:
    (batch, length), (heads, width) = qkv.shape[:2], biases.shape[1:]
    segments, remembered = segments.within(length), remembered[..., heads * width :]
    encoded = jnp.asarray(sinusoids(segments.distances(), heads * width), qkv.dtype)
    relative, biases = encoded @ distances.astype(qkv.dtype), biases.astype(qkv.dtype)
    query, key_value = jnp.split(qkv, [heads * width], axis=-1)
    real = length_mask(lengths, length)

    def by_head(x: Array) -> Float[Array, "batch segment head position width"]:
        return x.reshape(*x.shape[:3], heads, width).swapaxes(2, 3)

    query = by_head(_cut(query, segments.length))
    key, value = map(by_head, jnp.split(_with_memory(remembered, key_value, segments), 2, axis=-1))
    content_query, distance_query = ((query + b[:, None]) / math.sqrt(width) for b in biases)

    by_distance = jnp.einsum("bshqw,dhw->bshqd", distance_query, relative.reshape(-1, heads, width))
    scores = content_query @ key.mT + _align(by_distance, keys=key.shape[3])
    weights = masked_softmax(scores, _with_memory(real, real, segments)[:, :, None, None, :])
    attended = (weights @ value).swapaxes(2, 3).reshape(batch, -1, heads * width)
    return zero_padding(jax.lax.slice_in_dim(attended, 0, length, axis=1), lengths)


def _cut(
    x: Shaped[Array, "batch len *rest"], size: int
) -> Shaped[Array, "batch segment size *rest"]:
    count = (x.shape[1] + size - 1) // size
    return _pad(x, 0, count * size - x.shape[1]).reshape(x.shape[0], count, size, *x.shape[2:])


def _with_memory(
    past: Shaped[Array, "batch len *rest"],
    present: Shaped[Array, "batch len *rest"],
    segments: Segments,
) -> Shaped[Array, "batch segment key *rest"]:
    """Put each segment of `present` after the stretch of `past` before it (zeros at first)."""
    past, present = _cut(past, segments.length), _cut(present, segments.length)
    pieces = [present]
    for back, wanted in enumerate(range(segments.memory, 0, -segments.length), 1):
        pieces.insert(0, _pad(past[:, :, -wanted:], back, 0)[:, : present.shape[1]])
    return jnp.concatenate(pieces, axis=2)


def _align(
    by_distance: Float[Array, "*batch query distance"], keys: int
) -> Float[Array, "*batch query key"]:
    """Skew by reshaping, so that entry [i, j] is by_distance[i, queries - 1 - i + j].

    The usual shift holds only under a causal mask. Here distances ahead have columns of their own.
    """
    *leading, queries, distances = by_distance.shape
    if queries == 1:
        return by_distance
    flat = by_distance.reshape(*leading, -1)[..., queries - 1 : -1]
    return flat.reshape(*leading, queries, distances - 1)[..., :keys]


def _pad(x: Array, before: int, after: int) -> Array:
    return jnp.pad(x, [(0, 0), (before, after), *[(0, 0)] * (x.ndim - 2)])


def _fits_triton(heads: int, width: int, *segments: int) -> bool:
    return fits_on_chip(width, heads * width // 2) and not any(n % ATTENTION_TILE for n in segments)


SEGMENT_ATTENTION = Op(
    "segment_attention",
    [
        triton_kernel("segment_attention:padded_segment_attention", _fits_triton),
        cpp_kernel(blocked_segment_attention),
    ],
    reference_segment_attention,
)
