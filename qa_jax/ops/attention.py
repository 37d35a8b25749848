"""Self-attention over padded sequences, from one packed projection."""

import math

import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Float, Int

from qa_jax.ops.cpu.attention import blocked_attention
from qa_jax.ops.dispatch import Backend, Implementation, Op, cpp_kernel
from qa_jax.ops.hardware import Hardware
from qa_jax.ops.masking import length_mask, masked_softmax, zero_padding
from qa_jax.ops.triton import fits_on_chip, triton_kernel


def self_attention(
    qkv: Float[Array, "batch len 3*dim"], lengths: Int[Array, "batch"], heads: int, backend: Backend
) -> Float[Array, "batch len dim"]:
    """Attend within each row. The result is zero on padding, in every implementation."""
    _, length, packed = qkv.shape
    attend = ATTENTION.choose(backend, qkv.dtype, length, heads, packed // (3 * heads))
    return attend(qkv, lengths, heads, backend)


def reference_attention(
    qkv: Float[Array, "batch len 3*dim"], lengths: Int[Array, "batch"], heads: int, _: Backend
) -> Float[Array, "batch len dim"]:
    batch, length = qkv.shape[:2]
    query, key, value = (x.swapaxes(1, 2) for x in _unpack(qkv, heads))
    scores = (query / math.sqrt(query.shape[-1])) @ key.mT
    weights = masked_softmax(scores, length_mask(lengths, length)[:, None, None, :])
    return zero_padding((weights @ value).swapaxes(1, 2).reshape(batch, length, -1), lengths)


def cudnn_attention(
    qkv: Float[Array, "batch len 3*dim"], lengths: Int[Array, "batch"], heads: int, _: Backend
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


def _suits_cudnn(hardware: Hardware, dtype: DTypeLike, length: int, _: int, width: int) -> bool:
    is_on_a_card = hardware.has_tensor_kernels and dtype == jnp.bfloat16
    # JAX refuses its gradient at an odd length.
    return is_on_a_card and length % 2 == 0 and width % 8 == 0 and width <= 128


def _unpack(
    qkv: Float[Array, "batch len 3*dim"], heads: int
) -> list[Float[Array, "batch len head width"]]:
    return [part.reshape(*qkv.shape[:2], heads, -1) for part in jnp.split(qkv, 3, axis=-1)]


ATTENTION = Op(
    "attention",
    [
        triton_kernel("attention:padded_attention", fits=lambda heads, width: fits_on_chip(width)),
        cpp_kernel(blocked_attention),
        Implementation("cuDNN", cudnn_attention, _suits_cudnn, autotuning="checked"),
    ],
    reference_attention,
)
