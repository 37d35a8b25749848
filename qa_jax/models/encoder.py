"""QANet's encoder block (Yu et al. 2018), and stacks of it."""

from collections.abc import Sequence
from dataclasses import dataclass

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jaxtyping import Array, Float, Int

from qa_jax.config.values import Count, Fraction, NonNegative, Positive, Whole
from qa_jax.errors import UserError
from qa_jax.models.contract import Mode
from qa_jax.models.layers import Dense, LayerNorm, random_weights
from qa_jax.models.pointers import PointersConfig
from qa_jax.models.self_attention import FullAttention, SegmentAttention
from qa_jax.ops import sublayers
from qa_jax.ops.dropout import Dropout, salt_of
from qa_jax.ops.positions import Segments, positions_in, sinusoids
from qa_jax.ops.weights import ConvolutionWeights, FeedForwardWeights


@dataclass(frozen=True, kw_only=True)
class EncoderConfig(PointersConfig):
    """The settings of every reader that is built from encoder blocks."""

    heads: Count = 8
    expansion: Count = 1  # The feed-forward layer's hidden width, over `width`.
    layer_drop: Fraction = 0.1  # The chance that training skips a stack's last sublayer.
    # How large each sublayer's output starts. At 1, a deep stack begins by drowning its input.
    sublayer_init: Positive = 0.1
    # Every block adds the same sinusoids, so at 1 a stack's positions outweigh its words.
    position_scale: NonNegative = 0.1

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.width % self.heads:
            raise UserError(
                f"model.width ({self.width}) must be a multiple of model.heads ({self.heads})"
            )

    @property
    def segments(self) -> Segments | None:
        """The segments, or None for attention over the whole text with absolute positions."""
        return None


@dataclass(frozen=True, kw_only=True)
class SegmentedConfig(EncoderConfig):
    segment: Count = 64
    memory: Whole = 128

    @property
    def segments(self) -> Segments:
        return Segments(self.segment, self.memory)


class Convolution(nnx.Module):
    def __init__(self, width: int, kernel: int, rngs: nnx.Rngs) -> None:
        self.norm = LayerNorm(width)
        self.taps = random_weights(rngs, (kernel, width), kernel)
        self.pointwise = Dense(width, width, rngs)

    def weights(self) -> ConvolutionWeights:
        norm, pointwise = self.norm, self.pointwise
        parts = norm.scale, norm.bias, self.taps, pointwise.kernel, pointwise.bias
        return ConvolutionWeights(*jax.tree.leaves(parts))


class FeedForward(nnx.Module):
    def __init__(self, width: int, hidden: int, rngs: nnx.Rngs) -> None:
        self.norm = LayerNorm(width)
        self.inner = Dense(width, hidden, rngs)
        self.outer = Dense(hidden, width, rngs)

    def weights(self) -> FeedForwardWeights:
        norm, inner, outer = self.norm, self.inner, self.outer
        parts = norm.scale, norm.bias, inner.kernel, inner.bias, outer.kernel, outer.bias
        return FeedForwardWeights(*jax.tree.leaves(parts))


class EncoderBlock(nnx.Module):
    """Positions, convolutions, self-attention and a feed-forward layer."""

    def __init__(
        self, config: EncoderConfig, convolutions: int, kernel: int, rngs: nnx.Rngs
    ) -> None:
        width = config.width
        self.convolutions = nnx.List(
            [Convolution(width, kernel, rngs) for _ in range(convolutions)]
        )
        self.attention = (
            SegmentAttention(width, config.segments, config.dropout, rngs)
            if config.segments
            else FullAttention(width, config.heads, config.dropout, rngs)
        )
        self.feed_forward = FeedForward(width, config.expansion * width, rngs)
        self.dropout, self.position_scale = config.dropout, config.position_scale
        outputs = [layer.pointwise for layer in self.convolutions]
        for output in (*outputs, self.attention.output, self.feed_forward.outer):
            output.kernel[...] *= config.sublayer_init

    # XLA inlines the call, so blocks stay unrolled, but those of one shape are traced only once.
    @jax.jit
    def __call__(
        self,
        x: Float[Array, "batch len dim"],
        lengths: Int[Array, "batch"],
        survival: list[Float[Array, ""]],
        biases: Float[Array, "2 head width"] | None,
        mode: Mode,
    ) -> Float[Array, "batch len dim"]:
        rate, backend, seeds = self.dropout, mode.backend, mode.seeds
        if seeds is not None and mode.hardware.pays_by_launch:
            # With no block's own constants folded into them, all blocks share compiled fusions.
            x, seeds, survival = jax.lax.optimization_barrier((x, seeds, survival))
        dropouts = (
            None if seeds is None else Dropout(seeds, jnp.asarray(salt_of(site)), chance)
            for site, chance in enumerate(survival)
        )
        if isinstance(self.attention, FullAttention):
            positions = self.position_scale * sinusoids(positions_in(x.shape[1]), x.shape[2])
            x = x + positions.astype(x.dtype)
        for layer in self.convolutions:
            x = sublayers.convolution_sublayer(
                x, layer.weights(), lengths, next(dropouts), rate, backend
            )
        if isinstance(self.attention, FullAttention):
            x = self.attention(x, lengths, next(dropouts), backend)
        else:
            assert biases is not None
            x = self.attention(x, lengths, biases, next(dropouts), backend)
        return sublayers.feed_forward_sublayer(
            x, self.feed_forward.weights(), lengths, next(dropouts), rate, backend
        )


class Encoder(nnx.Module):
    """A block for each entry of `convolutions`, then a norm."""

    def __init__(
        self, config: EncoderConfig, convolutions: Sequence[int], kernel: int, rngs: nnx.Rngs
    ) -> None:
        self.blocks = nnx.List(
            [EncoderBlock(config, count, kernel, rngs) for count in convolutions]
        )
        self.norm = LayerNorm(config.width)
        # Transformer-XL's u and v, which its layers share.
        shape = (2, config.heads, config.width // config.heads)
        self.biases = nnx.Param(jnp.zeros(shape)) if config.segments else None
        self.layer_drop = config.layer_drop

    def __call__(
        self, x: Float[Array, "batch len dim"], lengths: Int[Array, "batch"], mode: Mode
    ) -> Float[Array, "batch len dim"]:
        biases = None if self.biases is None else self.biases[...]
        for index, (block, survival) in enumerate(zip(self.blocks, self.survival(), strict=True)):
            x = block(x, lengths, list(survival), biases, mode.at(index))
        return self.norm(x)

    def survival(self) -> list[Float[np.ndarray, "sublayer"]]:
        """Return, by block, each sublayer's chance to run: 1 - layer_drop * l / L for l of L."""
        ends = np.cumsum([len(block.convolutions) + 2 for block in self.blocks])
        chances = 1 - self.layer_drop * np.arange(1, ends[-1] + 1) / ends[-1]
        return np.split(chances.astype(np.float32), ends[:-1])
