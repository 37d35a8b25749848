"""A question and a context as one sequence, joined as an encoder's tokenizer joins them."""

import math
from typing import NamedTuple

import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from qa_jax.config import EncoderLayout
from qa_jax.data.batching.batch import RESERVED_WORDS, Batch
from qa_jax.models.contract import Mode
from qa_jax.ops.masking import length_mask, masked_softmax

_LENGTH_MULTIPLE = 4  # cuDNN's attention takes no odd length.


class Pair(NamedTuple):
    """Question and context as the one sequence that the encoder reads, with no gap inside it."""

    ids: Int[Array, "batch len"]
    segments: Int[Array, "batch len"]
    lengths: Int[Array, "batch"]
    # Where each text's positions lie in it. The no-answer slot is the opening token.
    context: Int[Array, "batch ctx"]
    question: Int[Array, "batch qst"]


class Encoded(NamedTuple):
    context: Float[Array, "batch ctx dim"]
    question: Float[Array, "batch qst dim"]
    attention: Float[Array, "batch ctx qst"]  # The last layer's, on the question alone.


def join(batch: Batch, layout: EncoderLayout, mode: Mode) -> Pair:
    """[CLS] question [SEP] context [SEP], where RoBERTa doubles the middle separator."""
    (rows, ctx), qst = batch.context.words.shape, batch.question.words.shape[1]
    longest = ctx if mode.pair_fits_context else ctx + qst + layout.separators
    size = math.ceil(longest / _LENGTH_MULTIPLE) * _LENGTH_MULTIPLE
    at = jnp.broadcast_to(jnp.arange(size), (rows, size))
    # Context position 1, the first after the slot, lands at shift + 1.
    shift = batch.question.lengths[:, None] + layout.separators_between

    ids = jnp.where(at == 0, layout.opening, layout.separator)
    for text, index, first in ((batch.question, at - 1, 0), (batch.context, at - shift, 1)):
        words = jnp.take_along_axis(text.words, index, 1, mode="clip")
        inside = (index >= first) & (index < text.lengths[:, None]) & (words >= RESERVED_WORDS)
        ids = jnp.where(inside, words - RESERVED_WORDS, ids)
    return Pair(
        ids=ids,
        segments=(at > shift) * layout.context_segment,
        lengths=batch.question.lengths + batch.context.lengths + layout.separators,
        context=(at[:, :ctx] + shift) * (at[:, :ctx] > 0),
        question=jnp.broadcast_to(jnp.arange(1, qst + 1), (rows, qst)),
    )


def separate(
    x: Float[Array, "batch len dim"],
    last_qkv: Float[Array, "batch len 3*dim"],
    pair: Pair,
    batch: Batch,
    heads: int,
) -> Encoded:
    """An encoder's output as its two texts again."""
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
