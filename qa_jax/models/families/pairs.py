"""The length of the sequence that an encoder reads, and its output as two texts again."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from qa_jax.config import EncoderLayout
from qa_jax.data.batching.batch import Batch
from qa_jax.data.batching.pairs import Pair
from qa_jax.models.contract import Mode
from qa_jax.ops.masking import length_mask, masked_softmax

_LENGTH_MULTIPLE = 4  # cuDNN's attention takes no odd length.


class Encoded(NamedTuple):
    context: Float[Array, "batch ctx dim"]
    question: Float[Array, "batch qst dim"]
    attention: Float[Array, "batch ctx qst"]  # The last layer's, on the question alone.


def pair_length(batch: Batch, layout: EncoderLayout, mode: Mode) -> int:
    ctx, qst = (text.words.shape[1] for text in batch)
    longest = ctx if mode.pair_fits_context else ctx + qst + layout.separators
    return longest + -longest % _LENGTH_MULTIPLE


def separate(
    x: Float[Array, "batch len dim"],
    last_qkv: Float[Array, "batch len 3*dim"],
    pair: Pair,
    batch: Batch,
    heads: int,
) -> Encoded:
    query, _, _ = by_head(_gather(last_qkv, pair.context), heads)
    _, key, _ = by_head(_gather(last_qkv, pair.question), heads)
    in_question = length_mask(batch.question.lengths, key.shape[2])[:, None, None]
    attention = masked_softmax(query @ key.mT / math.sqrt(key.shape[-1]), in_question).mean(1)
    return Encoded(_gather(x, pair.context), _gather(x, pair.question), attention)


def by_head(
    qkv: Float[Array, "batch len 3*dim"], heads: int
) -> Float[Array, "3 batch head len width"]:
    return qkv.reshape(*qkv.shape[:2], 3, heads, -1).transpose(2, 0, 3, 1, 4)


def _gather(
    x: Float[Array, "batch len dim"], positions: Int[Array, "batch n"]
) -> Float[Array, "batch n dim"]:
    return jnp.take_along_axis(x, positions[..., None], 1, mode="clip")
