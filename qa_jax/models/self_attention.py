"""The two kinds of self-attention that an encoder block may use, each as a residual sublayer."""

import functools

import jax
from flax import nnx
from jaxtyping import Array, Float, Int

from qa_jax.models.layers import Dense, LayerNorm
from qa_jax.ops.attention import self_attention
from qa_jax.ops.dispatch import Backend
from qa_jax.ops.dropout import Dropout
from qa_jax.ops.positions import Segments
from qa_jax.ops.segment_attention import segment_attention
from qa_jax.ops.sublayers import attention_sublayer
from qa_jax.ops.weights import AttentionWeights


class FullAttention(nnx.Module):
    def __init__(self, width: int, heads: int, dropout: float, rngs: nnx.Rngs) -> None:
        self.norm = LayerNorm(width)
        self.qkv = Dense(width, 3 * width, rngs, bias=False)
        self.output = Dense(width, width, rngs)
        self.heads, self.dropout = heads, dropout

    def __call__(
        self,
        x: Float[Array, "batch len dim"],
        lengths: Int[Array, "batch"],
        dropout: Dropout | None,
        backend: Backend,
    ) -> Float[Array, "batch len dim"]:
        attend = functools.partial(
            self_attention, lengths=lengths, heads=self.heads, backend=backend
        )
        return attention_sublayer(
            x, _weights_of(self), attend, lengths, dropout, self.dropout, backend
        )


class SegmentAttention(nnx.Module):
    """Transformer-XL's attention: relative positions, and a memory that passes no gradient back."""

    def __init__(self, width: int, segments: Segments, dropout: float, rngs: nnx.Rngs) -> None:
        self.norm = LayerNorm(width)
        self.qkv = Dense(width, 3 * width, rngs, bias=False)
        self.distances = Dense(width, width, rngs, bias=False)
        self.output = Dense(width, width, rngs)
        self.segments, self.dropout = nnx.static(segments), dropout

    def __call__(
        self,
        x: Float[Array, "batch len dim"],
        lengths: Int[Array, "batch"],
        biases: Float[Array, "2 head width"],
        dropout: Dropout | None,
        backend: Backend,
    ) -> Float[Array, "batch len dim"]:
        def attend(qkv: Array, remembered: Array) -> Array:
            distances = self.distances.kernel[...]
            return segment_attention(
                qkv, remembered, distances, biases, lengths, self.segments, backend
            )

        weights = _weights_of(self)
        return attention_sublayer(
            x, weights, attend, lengths, dropout, self.dropout, backend, with_memory=True
        )


def _weights_of(layer: FullAttention | SegmentAttention) -> AttentionWeights:
    parts = layer.norm.scale, layer.norm.bias, layer.qkv.kernel, layer.output.kernel
    return AttentionWeights(*jax.tree.leaves((*parts, layer.output.bias)))
