"""The two kinds of self-attention that an encoder block may use. Each starts with its norm."""

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from qa_jax.models.layers import Dense, LayerNorm
from qa_jax.ops.attention import self_attention
from qa_jax.ops.forms import Kernels
from qa_jax.ops.positions import sinusoids
from qa_jax.ops.segment_attention import Segments, segment_attention


class FullAttention(nnx.Module):
    def __init__(self, width: int, heads: int, rngs: nnx.Rngs) -> None:
        self.norm = LayerNorm(width)
        self.qkv = Dense(width, 3 * width, rngs, bias=False)
        self.output = Dense(width, width, rngs)
        self.heads = heads

    def __call__(
        self, x: Float[Array, "batch len dim"], lengths: Int[Array, "batch"], kernels: Kernels
    ) -> Float[Array, "batch len dim"]:
        return self.output(self_attention(self.qkv(self.norm(x)), lengths, self.heads, kernels))


class SegmentAttention(nnx.Module):
    """Transformer-XL's: relative positions, and a memory that passes no gradient back."""

    def __init__(self, width: int, segments: Segments, rngs: nnx.Rngs) -> None:
        self.norm = LayerNorm(width)
        self.qkv = Dense(width, 3 * width, rngs, bias=False)
        self.distances = Dense(width, width, rngs, bias=False)
        self.output = Dense(width, width, rngs)
        self.segments = nnx.static(segments)

    def __call__(
        self,
        x: Float[Array, "batch len dim"],
        lengths: Int[Array, "batch"],
        biases: Float[Array, "2 head width"],
    ) -> Float[Array, "batch len dim"]:
        _, length, width = x.shape
        segments = self.segments.within(length)
        # Stopped before the projection: the weights still learn from what is remembered.
        remembered = self.qkv(self.norm(jax.lax.stop_gradient(x)))[..., width:]
        relative = self.distances(jnp.asarray(sinusoids(segments.distances(), width), x.dtype))
        attended = segment_attention(
            self.qkv(self.norm(x)), remembered, relative, biases.astype(x.dtype), lengths, segments
        )
        return self.output(attended)
