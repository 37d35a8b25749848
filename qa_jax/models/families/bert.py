"""BERT (Devlin et al. 2019)."""

import math

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from qa_jax.config import EncoderLayout
from qa_jax.data.batching.batch import Batch
from qa_jax.data.text.tokenizer_files import PairTemplate
from qa_jax.models.contract import Mode
from qa_jax.models.families.family import (
    Family,
    Options,
    PretrainedEncoder,
    WeightNames,
    dense,
    norm,
)
from qa_jax.models.families.pairs import Encoded, gather, join
from qa_jax.models.layers import Dense, LayerNorm, random_weights
from qa_jax.ops.attention import self_attention
from qa_jax.ops.linear import look_up
from qa_jax.ops.masking import length_mask, masked_softmax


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
        attended = self.output(
            self_attention(self.qkv(x, mode), lengths, self.heads, mode.backend), mode
        )
        x = self.attention_norm(x + mode.at("attention").dropout(attended, self.dropout))
        fed = self.contract(jax.nn.gelu(self.expand(x, mode), approximate=False), mode)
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


class BertEncoder(PretrainedEncoder):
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
            + look_up(self.segments[...], pair.segments, jnp.float32, mode.hardware)
        )
        x = mode.at("embedding").dropout(self.norm(x).astype(mode.dtype), self.dropout)
        for number, layer in enumerate(self.layers):
            before, x = x, layer(x, pair.lengths, mode.at(number))
        attention = layer.attention_to(
            gather(before, pair.question), gather(before, pair.context), batch.question.lengths
        )
        return Encoded(gather(x, pair.context), gather(x, pair.question), attention)


def read_layout(options: Options, pair: PairTemplate) -> EncoderLayout:
    options.require("hidden_act", "gelu")
    options.require("position_embedding_type", "absolute", None)
    options.require("is_decoder", False)
    segments = options.size("type_vocab_size", default=2)
    return EncoderLayout(
        tokens=options.size("vocab_size"),
        width=options.size("hidden_size"),
        layers=options.size("num_hidden_layers"),
        heads=options.size("num_attention_heads"),
        feed_forward=options.size("intermediate_size"),
        positions=options.size("max_position_embeddings"),
        first_position=0,
        segments=segments,
        epsilon=float(options.get("layer_norm_eps", 1e-12)),
        **pair._replace(context_segment=min(pair.context_segment, segments - 1))._asdict(),
    )


def weight_names(layout: EncoderLayout) -> WeightNames:
    names = norm("norm", "embeddings.LayerNorm")
    for ours, theirs in (("words", "word"), ("positions", "position"), ("segments", "token_type")):
        names[ours] = [f"embeddings.{theirs}_embeddings.weight"]
    for number in range(layout.layers):
        ours, theirs = f"layers.{number}", f"encoder.layer.{number}"
        qkv = (f"{theirs}.attention.self.{part}" for part in ("query", "key", "value"))
        names |= dense(f"{ours}.qkv", *qkv)
        names |= dense(f"{ours}.output", f"{theirs}.attention.output.dense")
        names |= norm(f"{ours}.attention_norm", f"{theirs}.attention.output.LayerNorm")
        names |= dense(f"{ours}.expand", f"{theirs}.intermediate.dense")
        names |= dense(f"{ours}.contract", f"{theirs}.output.dense")
        names |= norm(f"{ours}.feed_forward_norm", f"{theirs}.output.LayerNorm")
    return names


BERT = Family("bert", "bert", "BertTokenizer", read_layout, BertEncoder, weight_names)
