"""BERT's encoder (Devlin et al. 2019), which RoBERTa (Liu et al. 2019) shares."""

import math
from typing import NamedTuple

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from qa_jax.config import EncoderLayout
from qa_jax.data.batch import RESERVED_WORDS, Batch
from qa_jax.models.contract import Mode
from qa_jax.models.layers import Dense, LayerNorm, random_weights
from qa_jax.ops.attention import self_attention
from qa_jax.ops.linear import look_up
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


def join(batch: Batch, layout: EncoderLayout) -> Pair:
    """[CLS] question [SEP] context [SEP], where RoBERTa doubles the middle separator."""
    (rows, ctx), qst = batch.context.words.shape, batch.question.words.shape[1]
    size = math.ceil((ctx + qst + layout.separators) / _LENGTH_MULTIPLE) * _LENGTH_MULTIPLE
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
        question=at[:, :qst] + 1,
    )


class BertLayer(nnx.Module):
    def __init__(self, layout: EncoderLayout, dropout: float, rngs: nnx.Rngs) -> None:
        self.qkv = Dense(layout.width, 3 * layout.width, rngs)
        self.output = Dense(layout.width, layout.width, rngs)
        self.attention_norm = LayerNorm(layout.width, layout.epsilon)
        self.expand = Dense(layout.width, layout.feed_forward, rngs)
        self.contract = Dense(layout.feed_forward, layout.width, rngs)
        self.feed_forward_norm = LayerNorm(layout.width, layout.epsilon)
        self.heads, self.dropout = layout.heads, dropout

    def __call__(
        self, x: Float[Array, "batch len dim"], lengths: Int[Array, "batch"], mode: Mode
    ) -> Float[Array, "batch len dim"]:
        attended = self.output(self_attention(self.qkv(x), lengths, self.heads, mode.kernels))
        x = self.attention_norm(x + mode.at("attention").dropout(attended, self.dropout))
        fed = self.contract(jax.nn.gelu(self.expand(x), approximate=False))
        return self.feed_forward_norm(x + mode.at("feed_forward").dropout(fed, self.dropout))

    def attention_to(
        self,
        question: Float[Array, "batch qst dim"],
        context: Float[Array, "batch ctx dim"],
        question_lengths: Int[Array, "batch"],
    ) -> Float[Array, "batch ctx qst"]:
        """Averaged over the heads."""
        (query, _, _), (_, key, _) = (
            jnp.unstack(self.qkv(x).reshape(*x.shape[:2], 3, self.heads, -1), axis=2)
            for x in (context, question)
        )
        scores = jnp.einsum("bchw,bqhw->bhcq", query, key) / math.sqrt(key.shape[-1])
        in_question = length_mask(question_lengths, question.shape[1])
        return masked_softmax(scores, in_question[:, None, None]).mean(1)


class BertEncoder(nnx.Module):
    def __init__(self, layout: EncoderLayout, dropout: float, rngs: nnx.Rngs) -> None:
        self.words = random_weights(rngs, (layout.tokens, layout.width), layout.width)
        self.positions = random_weights(rngs, (layout.positions, layout.width), layout.width)
        self.segments = random_weights(rngs, (layout.segments, layout.width), layout.width)
        self.norm = LayerNorm(layout.width, layout.epsilon)
        self.layers = nnx.List([BertLayer(layout, dropout, rngs) for _ in range(layout.layers)])
        self.layout, self.dropout = nnx.static(layout), dropout

    def __call__(self, batch: Batch, mode: Mode) -> Encoded:
        pair = join(batch, self.layout)
        # Only padding can lie past the last position.
        positions = self.layout.first_position + jnp.arange(pair.ids.shape[1])
        x = (
            jnp.take(self.words[...], pair.ids, axis=0, mode="clip")
            + jnp.take(self.positions[...], positions, axis=0, mode="clip")
            + look_up(self.segments[...], pair.segments, jnp.float32)
        )
        x = mode.at("embedding").dropout(self.norm(x).astype(mode.dtype), self.dropout)
        for number, layer in enumerate(self.layers):
            before, x = x, layer(x, pair.lengths, mode.at(number))
        attention = layer.attention_to(
            _gather(before, pair.question), _gather(before, pair.context), batch.question.lengths
        )
        return Encoded(_gather(x, pair.context), _gather(x, pair.question), attention)


def _gather(
    x: Float[Array, "batch len dim"], positions: Int[Array, "batch n"]
) -> Float[Array, "batch n dim"]:
    return jnp.take_along_axis(x, positions[..., None], 1)
