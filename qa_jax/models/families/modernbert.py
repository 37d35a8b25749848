"""ModernBERT (Warner et al. 2024): rotary positions, mostly local attention, and no biases.

Its norms come before each sublayer, its feed-forward layers are gated, and one more layer comes
before the span head.
"""

import math
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from qa_jax.config import EncoderLayout
from qa_jax.data.text.tokenizer_files import PairTemplate
from qa_jax.models.contract import Mode
from qa_jax.models.families import bert
from qa_jax.models.families.family import (
    Family,
    Ids,
    Layers,
    Options,
    PretrainedEncoder,
    WeightNames,
    dense,
)
from qa_jax.models.families.pairs import by_head
from qa_jax.models.layers import Dense, random_weights
from qa_jax.ops.activations import exact_gelu
from qa_jax.ops.attention import self_attention
from qa_jax.ops.masking import length_mask, masked_softmax
from qa_jax.ops.norm import standardise
from qa_jax.ops.positions import positions_in


class Reach(NamedTuple):
    """The range and the rotary base of one layer's attention."""

    tokens: int | None  # On each side; None for the whole text.
    rotary_base: float


def layer_reaches(options: Options) -> list[Reach]:
    every = options.size("global_attn_every_n_layers", default=3)
    usual = [
        "sliding_attention" if n % every else "full_attention"
        for n in range(options.size("num_hidden_layers"))
    ]
    reaches = {
        "full_attention": Reach(None, options.get("global_rope_theta", 160_000.0)),
        "sliding_attention": Reach(
            options.size("local_attention", 128) // 2, options.get("local_rope_theta", 10_000.0)
        ),
    }
    for kind, rotary in (options.get("rope_parameters") or {}).items():
        Options(rotary).require("rope_type", "default")
        reaches[kind] = reaches[kind]._replace(rotary_base=rotary["rope_theta"])
    return [reaches[kind] for kind in options.get("layer_types") or usual]


def rotate(
    qkv: Float[Array, "batch len 3*dim"], heads: int, base: float
) -> Float[Array, "batch len 3*dim"]:
    """Turn the queries and keys by their positions (Su et al. 2021)."""
    halves = qkv.reshape(*qkv.shape[:2], 3, heads, 2, -1).astype(jnp.float32)
    pairs = halves.shape[-1]
    turns = np.outer([1, 1, 0], base ** (-np.arange(pairs) / pairs))  # Values stay as they are.
    angles = positions_in(qkv.shape[1])[:, None, None, None] * turns[:, None]
    xp = angles.__array_namespace__()
    (first, second), cosine, sine = jnp.unstack(halves, axis=-2), xp.cos(angles), xp.sin(angles)
    turned = jnp.stack([first * cosine - second * sine, second * cosine + first * sine], -2)
    return turned.reshape(qkv.shape).astype(qkv.dtype)


def local_attention(
    qkv: Float[Array, "batch len 3*dim"], lengths: Int[Array, "batch"], heads: int, reach: int
) -> Float[Array, "batch len dim"]:
    (query, key, value), positions = by_head(qkv, heads), positions_in(qkv.shape[1])
    is_near = abs(positions[:, None] - positions) <= reach
    is_seen = length_mask(lengths, qkv.shape[1])[:, None, None] & is_near
    weights = masked_softmax(query @ key.mT / math.sqrt(key.shape[-1]), is_seen)
    return (weights @ value).swapaxes(1, 2).reshape(*qkv.shape[:2], -1)


class Norm(nnx.Module):
    def __init__(self, layout: EncoderLayout) -> None:
        self.scale, self.epsilon = nnx.Param(jnp.ones(layout.width)), layout.epsilon

    def __call__(self, x: Float[Array, "*batch dim"]) -> Float[Array, "*batch dim"]:
        return (standardise(x, self.epsilon) * self.scale[...]).astype(x.dtype)


class ModernLayer(nnx.Module):
    def __init__(self, layout: EncoderLayout, reach: Reach, is_first: bool, rngs: nnx.Rngs) -> None:
        width = layout.width
        self.attention_norm = None if is_first else Norm(layout)  # The embeddings have their own.
        self.qkv = Dense(width, 3 * width, rngs, bias=False)
        self.output = Dense(width, width, rngs, bias=False)
        self.feed_forward_norm = Norm(layout)
        self.expand = Dense(width, 2 * layout.feed_forward, rngs, bias=False)
        self.contract = Dense(layout.feed_forward, width, rngs, bias=False)
        self.heads, self.reach = layout.heads, nnx.static(reach)

    def __call__(
        self,
        x: Float[Array, "batch len dim"],
        lengths: Int[Array, "batch"],
        dropout: float,
        mode: Mode,
    ) -> tuple[Float[Array, "batch len dim"], Float[Array, "batch len 3*dim"]]:
        normed, reach = self.attention_norm(x) if self.attention_norm else x, self.reach.tokens
        qkv = rotate(self.qkv(normed, mode, lengths), self.heads, self.reach.rotary_base)
        if reach is None:
            attended = self_attention(qkv, lengths, self.heads, mode.backend)
        else:
            attended = local_attention(qkv, lengths, self.heads, reach)
        x += mode.at("attention").dropout(self.output(attended, mode, lengths), dropout)
        expanded = self.expand(self.feed_forward_norm(x), mode, lengths)
        inputs, gate = jnp.split(expanded, 2, axis=-1)
        hidden = mode.at("feed_forward").dropout(exact_gelu(inputs) * gate, dropout)
        return x + self.contract(hidden, mode, lengths), qkv


class ModernEncoder(PretrainedEncoder):
    def __init__(self, layout: EncoderLayout, dropout: float, rngs: nnx.Rngs) -> None:
        reaches = enumerate(layer_reaches(Options.of(layout)))
        self.words = random_weights(rngs, (layout.tokens, layout.width), layout.width)
        self.layers = nnx.List([ModernLayer(layout, reach, n == 0, rngs) for n, reach in reaches])
        self.norm, self.final_norm = Norm(layout), Norm(layout)
        self.layout, self.dropout = nnx.static(layout), dropout

    def encode(self, ids: Ids, segments: Ids, lengths: Int[Array, "batch"], mode: Mode) -> Layers:
        x = self.norm(jnp.take(self.words[...], ids, axis=0, mode="clip")).astype(mode.dtype)
        x = mode.at("embedding").dropout(x, self.dropout)
        for number, layer in enumerate(self.layers):
            x, qkv = layer(x, lengths, self.dropout, mode.at(number))
        return self.final_norm(x), qkv


class Transform(nnx.Module):
    """The layer before the span head, which was pretrained with the encoder."""

    def __init__(self, layout: EncoderLayout, rngs: nnx.Rngs) -> None:
        self.dense, self.norm = Dense(layout.width, layout.width, rngs, bias=False), Norm(layout)

    def __call__(self, x: Float[Array, "batch len dim"]) -> Float[Array, "batch len dim"]:
        return self.norm(exact_gelu(self.dense(x)))


def read_layout(options: Options, pair: PairTemplate) -> EncoderLayout:
    for key in ("hidden_activation", "classifier_activation"):
        options.require(key, "gelu")
    for key in ("norm_bias", "attention_bias", "mlp_bias", "classifier_bias"):
        options.require(key, False)
    options.require("rope_scaling", None)
    layer_reaches(options)
    as_bert = {"type_vocab_size": 0, "layer_norm_eps": options.get("norm_eps", 1e-5)}
    return bert.read_layout(Options(options | as_bert), pair)


def weight_names(layout: EncoderLayout) -> WeightNames:
    names = {"words": "embeddings.tok_embeddings", "norm.scale": "embeddings.norm"}
    for layer in (f"layers.{number}" for number in range(layout.layers)):
        names |= {
            f"{layer}.attention_norm.scale": f"{layer}.attn_norm",
            f"{layer}.qkv.kernel": f"{layer}.attn.Wqkv",
            f"{layer}.output.kernel": f"{layer}.attn.Wo",
            f"{layer}.feed_forward_norm.scale": f"{layer}.mlp_norm",
            f"{layer}.expand.kernel": f"{layer}.mlp.Wi",
            f"{layer}.contract.kernel": f"{layer}.mlp.Wo",
        }
    del names["layers.0.attention_norm.scale"]
    names["final_norm.scale"] = "final_norm"
    return {ours: [f"{theirs}.weight"] for ours, theirs in names.items()}


MODERNBERT = Family(
    model_type="modernbert",
    architecture="ModernBertForQuestionAnswering",
    prefix="model",
    tokenizer_class="PreTrainedTokenizer",
    read_layout=read_layout,
    build=ModernEncoder,
    weight_names=weight_names,
    head_names=dense("pointers", "classifier")
    | dense("transform.dense", "head.dense", bias=False)
    | {"transform.norm.scale": ["head.norm.weight"]},
    build_transform=Transform,
    skips_padding=False,
)
