"""BERT (Devlin et al. 2019)."""

from typing import NamedTuple

import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from qa_jax.config import EncoderLayout
from qa_jax.data.text.tokenizer_files import PairTemplate
from qa_jax.models.contract import Mode
from qa_jax.models.families.family import (
    Family,
    Ids,
    Layers,
    Options,
    PretrainedEncoder,
    WeightNames,
    dense,
    norm,
)
from qa_jax.models.layers import Dense, LayerNorm, random_weights
from qa_jax.ops.attention import self_attention
from qa_jax.ops.linear import look_up


class BertLayer(nnx.Module):
    """A layer but for its attention, which the encoder computes from `qkv`, as families differ."""

    def __init__(self, layout: EncoderLayout, dropout: float, rngs: nnx.Rngs) -> None:
        self.qkv = Dense(layout.width, 3 * layout.width, rngs)
        self.output = Dense(layout.width, layout.width, rngs)
        self.attention_norm = LayerNorm(layout.width, layout.epsilon)
        self.expand = Dense(layout.width, layout.feed_forward, rngs)
        self.contract = Dense(layout.feed_forward, layout.width, rngs)
        self.feed_forward_norm = LayerNorm(layout.width, layout.epsilon)
        self.dropout = dropout

    def __call__(
        self,
        x: Float[Array, "batch len dim"],
        attended: Float[Array, "batch len dim"],
        lengths: Int[Array, "batch"],
        mode: Mode,
    ) -> Float[Array, "batch len dim"]:
        update = mode.at("attention").dropout(self.output(attended, mode, lengths), self.dropout)
        x = self.attention_norm(x + update, mode, lengths)
        fed = self.contract(self.expand(x, mode, lengths), mode, lengths, after_gelu=True)
        update = mode.at("feed_forward").dropout(fed, self.dropout)
        return self.feed_forward_norm(x + update, mode, lengths)


class BertEncoder(PretrainedEncoder):
    def __init__(
        self, layout: EncoderLayout, dropout: float, rngs: nnx.Rngs, embedding_width: int = 0
    ) -> None:
        width, segments = embedding_width or layout.width, layout.segments
        self.words = random_weights(rngs, (layout.tokens, width), width)
        self.positions = random_weights(rngs, (layout.positions, width), width)
        self.segments = random_weights(rngs, (segments, width), width) if segments else None
        self.norm = LayerNorm(width, layout.epsilon)
        self.widen = Dense(width, layout.width, rngs) if width != layout.width else None
        self.layers = nnx.List([BertLayer(layout, dropout, rngs) for _ in range(layout.layers)])
        self.layout, self.dropout = nnx.static(layout), dropout

    def encode(self, ids: Ids, segments: Ids, lengths: Int[Array, "batch"], mode: Mode) -> Layers:
        heads = self.layout.heads
        # Only padding can lie past the last position.
        positions = self.layout.first_position + jnp.arange(ids.shape[1])
        if mode.hardware.is_cpu:  # There, the gradient's scatter is quicker than a sum over rows.
            positions = jnp.broadcast_to(positions, ids.shape)
        x = jnp.take(self.words[...], ids, axis=0, mode="clip")
        x += jnp.take(self.positions[...], positions, axis=0, mode="clip")
        if self.segments is not None:
            x += look_up(self.segments[...], segments, jnp.float32, mode.hardware)
        x = mode.at("embedding").dropout(self.norm(x).astype(mode.dtype), self.dropout)
        x = self.widen(x, mode) if self.widen else x
        for number, layer in enumerate(self.layers):
            qkv = layer.qkv(x, mode, lengths)
            attended = self_attention(qkv, lengths, heads, mode.backend)
            x = layer(x, attended, lengths, mode.at(number))
        return x, qkv


def read_layout(options: Options, pair: PairTemplate) -> EncoderLayout:
    options.require("hidden_act", "gelu")
    options.require("position_embedding_type", "absolute", None)
    options.require("is_decoder", False)
    segments = options.size("type_vocab_size", default=2, least=0)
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
        **pair._replace(context_segment=pair.context_segment * (segments > 1))._asdict(),
    )


class LayerNames(NamedTuple):
    """The names that a published model gives the parts of a `BertLayer`."""

    stack: str = "encoder.layer"
    qkv: tuple[str, ...] = ("attention.self.query", "attention.self.key", "attention.self.value")
    output: str = "attention.output.dense"
    attention_norm: str = "attention.output.LayerNorm"
    expand: str = "intermediate.dense"
    contract: str = "output.dense"
    feed_forward_norm: str = "output.LayerNorm"


def weight_names(layout: EncoderLayout, layer: LayerNames | None = None) -> WeightNames:
    layer, names = layer or LayerNames(), norm("norm", "embeddings.LayerNorm")
    names["words"] = ["embeddings.word_embeddings.weight"]
    names["positions"] = ["embeddings.position_embeddings.weight"]
    if layout.segments:
        names["segments"] = ["embeddings.token_type_embeddings.weight"]
    for number in range(layout.layers):
        ours, theirs = f"layers.{number}", f"{layer.stack}.{number}"
        names |= dense(f"{ours}.qkv", *(f"{theirs}.{part}" for part in layer.qkv))
        for part in ("output", "expand", "contract"):
            names |= dense(f"{ours}.{part}", f"{theirs}.{getattr(layer, part)}")
        for part in ("attention_norm", "feed_forward_norm"):
            names |= norm(f"{ours}.{part}", f"{theirs}.{getattr(layer, part)}")
    return names


BERT = Family(
    model_type="bert",
    architecture="BertForQuestionAnswering",
    prefix="bert",
    tokenizer_class="BertTokenizer",
    read_layout=read_layout,
    build=BertEncoder,
    weight_names=weight_names,
)
