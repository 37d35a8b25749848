"""Self-attention over padded sequences, from one packed projection."""

import math

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from qa_jax.ops.backend import Backend, announce, fits_on_chip
from qa_jax.ops.cpu.attention import blocked_attention
from qa_jax.ops.hardware import Case
from qa_jax.ops.masking import length_mask, masked_softmax, zero_padding


def self_attention(
    qkv: Float[Array, "batch len 3*dim"], lengths: Int[Array, "batch"], heads: int, backend: Backend
) -> Float[Array, "batch len dim"]:
    """Zero on padding, in every implementation."""
    _, length, packed = qkv.shape
    head_width = packed // (3 * heads)
    case = Case("attention", (length, heads, head_width))
    if fits_on_chip(head_width) and backend.allows(case, qkv.dtype):
        from qa_jax.ops.kernels.attention import padded_attention

        return padded_attention(qkv, lengths, heads, backend.hardware.is_cpu)
    if backend.allows_cpu_kernels(qkv.dtype):
        return blocked_attention(qkv, lengths, heads, backend.hardware)
    if head_width % 8 == 0 and head_width <= 128 and backend.allows_cudnn(case, qkv.dtype):
        announce("attention", "cuDNN")
        return cudnn_attention(qkv, lengths, heads)
    return reference_attention(qkv, lengths, heads)


def reference_attention(
    qkv: Float[Array, "batch len 3*dim"], lengths: Int[Array, "batch"], heads: int
) -> Float[Array, "batch len dim"]:
    batch, length, _ = qkv.shape
    query, key, value = (x.swapaxes(1, 2) for x in _unpack(qkv, heads))
    scores = (query / math.sqrt(query.shape[-1])) @ key.mT
    weights = masked_softmax(scores, length_mask(lengths, length)[:, None, None, :])
    return zero_padding((weights @ value).swapaxes(1, 2).reshape(batch, length, -1), lengths)


def cudnn_attention(
    qkv: Float[Array, "batch len 3*dim"], lengths: Int[Array, "batch"], heads: int
) -> Float[Array, "batch len dim"]:
    # Masking both sides keeps whatever cuDNN leaves on padding out of outputs and gradients.
    query, key, value = _unpack(zero_padding(qkv, lengths), heads)
    attended = jax.nn.dot_product_attention(
        query,
        key,
        value,
        query_seq_lengths=lengths,
        key_value_seq_lengths=lengths,
        implementation="cudnn",
    )
    return zero_padding(attended.reshape(*qkv.shape[:2], -1), lengths)


def _unpack(
    qkv: Float[Array, "batch len 3*dim"], heads: int
) -> list[Float[Array, "batch len head width"]]:
    return [part.reshape(*qkv.shape[:2], heads, -1) for part in jnp.split(qkv, 3, axis=-1)]
