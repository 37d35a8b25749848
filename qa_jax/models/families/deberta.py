"""DeBERTa v2 and v3 (He et al. 2021): BERT's layers, with attention to relative positions.

Version 2 adds a convolution to the first layer. The report's attention map shows the scores between
contents alone.
"""

import math

import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from qa_jax.config import EncoderLayout
from qa_jax.data.batching.batch import Tensor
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
    norm,
)
from qa_jax.models.families.pairs import by_head
from qa_jax.models.layers import LayerNorm, random_weights
from qa_jax.ops.activations import exact_gelu
from qa_jax.ops.convolution import full_convolution
from qa_jax.ops.masking import length_mask, masked_softmax, zero_padding
from qa_jax.ops.positions import positions_in

_LAYER = bert.LayerNames(
    qkv=tuple(f"attention.self.{part}_proj" for part in ("query", "key", "value"))
)
# As in every model that Microsoft published.
_REQUIRED = {
    "relative_attention": True,
    "share_att_key": True,
    "position_biased_input": False,
    "norm_rel_ebd": "layer_norm",
}


def distance_rows(length: int, buckets: int, furthest: int) -> Int[Tensor, "query key"]:
    """Map distances to rows. Each near one has its own, and the others share on a log scale."""
    distance, near = np.arange(-furthest, furthest + 1), buckets // 2
    scale = np.log(np.maximum(abs(distance), near) / near) / np.log((furthest - 1) / near)
    far = np.sign(distance) * (np.ceil(np.float32(scale) * (near - 1)) + near)
    rows = np.where(abs(distance) <= near, distance, far) + buckets
    positions = positions_in(length)
    table = positions.__array_namespace__().asarray(rows.clip(0, 2 * buckets - 1).astype(np.int32))
    return table[(positions[:, None] - positions).clip(-furthest, furthest) + furthest]


def disentangled_attention(
    qkv: Float[Array, "batch len 3*dim"],
    distance_qkv: Float[Array, "1 row 3*dim"],
    rows: Int[Tensor, "len len"],
    lengths: Int[Array, "batch"],
    heads: int,
) -> Float[Array, "batch len dim"]:
    """Attend by content on content, content on distance, and distance on content."""
    query, key, value = by_head(qkv, heads)
    distance_query, distance_key, _ = by_head(distance_qkv, heads)
    scores = (
        query @ key.mT
        + jnp.take_along_axis(query @ distance_key.mT, rows[None, None], 3)
        + jnp.take_along_axis(distance_query @ key.mT, rows[None, None], 2)
    )
    is_real = length_mask(lengths, qkv.shape[1])[:, None, None]
    weights = masked_softmax(scores / math.sqrt(3 * key.shape[-1]), is_real)
    return (weights @ value).swapaxes(1, 2).reshape(*qkv.shape[:2], -1)


class Convolution(nnx.Module):
    """The convolution that version 2 adds to the first layer's output."""

    def __init__(self, layout: EncoderLayout, taps: int, rngs: nnx.Rngs) -> None:
        self.kernel = random_weights(rngs, (taps, layout.width, layout.width), taps * layout.width)
        self.bias = nnx.Param(jnp.zeros(layout.width))
        self.norm = LayerNorm(layout.width, layout.epsilon)

    def __call__(
        self, x: Float[Array, "batch len dim"], output: Float[Array, "batch len dim"], mode: Mode
    ) -> Float[Array, "batch len dim"]:
        convolved = full_convolution(x, self.kernel[...].reshape(-1, x.shape[2]), mode.backend)
        update = exact_gelu(convolved + self.bias[...].astype(x.dtype))
        return self.norm(output + update)


class DebertaEncoder(PretrainedEncoder):
    def __init__(self, layout: EncoderLayout, dropout: float, rngs: nnx.Rngs) -> None:
        options, width = Options.of(layout), layout.width
        self.buckets, taps = options["position_buckets"], options.get("conv_kernel_size", 0)
        self.furthest = max(options.get("max_relative_positions", 0), 0) or layout.positions
        self.words = random_weights(rngs, (layout.tokens, width), width)
        self.distances = random_weights(rngs, (2 * self.buckets, width), width)
        self.norm = LayerNorm(width, layout.epsilon)
        self.distance_norm = LayerNorm(width, layout.epsilon)
        self.layers = nnx.List(
            [bert.BertLayer(layout, dropout, rngs) for _ in range(layout.layers)]
        )
        self.convolution = Convolution(layout, taps, rngs) if taps else None
        self.layout, self.dropout = nnx.static(layout), dropout

    def encode(self, ids: Ids, segments: Ids, lengths: Int[Array, "batch"], mode: Mode) -> Layers:
        heads = self.layout.heads
        x = self.norm(jnp.take(self.words[...], ids, axis=0, mode="clip")).astype(mode.dtype)
        x = mode.at("embedding").dropout(zero_padding(x, lengths), self.dropout)
        rows = distance_rows(x.shape[1], self.buckets, self.furthest)
        used = self.distances[...][None]
        if isinstance(rows, np.ndarray):  # A text of a known length needs only some of them.
            used, rows = used[:, rows.min() : rows.max() + 1], rows - rows.min()
        distances = self.distance_norm(used).astype(mode.dtype)
        for number, layer in enumerate(self.layers):
            qkv, distance_qkv = layer.qkv(x, mode, lengths), layer.qkv(distances, mode)
            attended = disentangled_attention(qkv, distance_qkv, rows, lengths, heads)
            output = layer(x, attended, lengths, mode.at(number))
            x = self.convolution(x, output, mode) if self.convolution and not number else output
        return x, qkv


def read_layout(options: Options, pair: PairTemplate) -> EncoderLayout:
    for key, value in _REQUIRED.items():
        Options({key: options.get(key)}).require(key, value)
    kinds = options.get("pos_att_type") or []
    if set(kinds.split("|") if isinstance(kinds, str) else kinds) != {"c2p", "p2c"}:
        raise ValueError(f"it has pos_att_type {kinds!r}, and only 'p2c|c2p' can be read")
    options.require("type_vocab_size", 0)
    options.require("embedding_size", options.size("hidden_size"))
    options.size("position_buckets", least=4)
    if options.size("conv_kernel_size", default=0, least=0):
        Options({"conv_act": "tanh"} | options).require("conv_act", "gelu")
        options.require("conv_groups", 1)
    defaults = {"type_vocab_size": 0, "layer_norm_eps": 1e-7}
    return bert.read_layout(Options(defaults | options), pair)


def weight_names(layout: EncoderLayout) -> WeightNames:
    names = bert.weight_names(layout, _LAYER) | norm("distance_norm", "encoder.LayerNorm")
    del names["positions"]
    if Options.of(layout).get("conv_kernel_size"):
        names |= dense("convolution", "encoder.conv.conv")
        names |= norm("convolution.norm", "encoder.conv.LayerNorm")
    return names | {"distances": ["encoder.rel_embeddings.weight"]}


DEBERTA = Family(
    model_type="deberta-v2",
    architecture="DebertaV2ForQuestionAnswering",
    prefix="deberta",
    tokenizer_class="DebertaV2Tokenizer",
    read_layout=read_layout,
    build=DebertaEncoder,
    weight_names=weight_names,
    skips_padding=False,
)
