"""An encoder block's residual sublayers, x + noise(f(norm(x))), each as one op."""

import functools

import jax
from jaxtyping import Array, Float, Int

from qa_jax.ops.convolution import depthwise_convolution
from qa_jax.ops.dropout import Noise, dropout
from qa_jax.ops.forms import Kernels, announce, experiments_allowed, fits_on_chip
from qa_jax.ops.linear import affine
from qa_jax.ops.masking import zero_padding
from qa_jax.ops.norm import layer_norm
from qa_jax.ops.weights import ConvolutionWeights, FeedForwardWeights


def feed_forward_sublayer(
    x: Float[Array, "batch len dim"],
    weights: FeedForwardWeights,
    noise: Noise | None,
    rate: float,
    kernels: Kernels,
) -> Float[Array, "batch len dim"]:
    if experiments_allowed(kernels, x.dtype) and fits_on_chip(*weights.inner.shape):
        from qa_jax.ops.kernels.feed_forward import fused_feed_forward
        from qa_jax.ops.kernels.tiles import on_tokens

        announce("feed-forward", "fused kernel")
        return on_tokens(
            functools.partial(fused_feed_forward, rate if noise else 0.0, weights), x, None, noise
        )
    announce("feed-forward", "reference")
    normed = layer_norm(x, weights.norm_scale, weights.norm_bias)
    hidden = jax.nn.relu(affine(normed, weights.inner, weights.inner_bias))
    return add_residual(x, affine(hidden, weights.outer, weights.outer_bias), noise, rate)


def convolution_sublayer(
    x: Float[Array, "batch len dim"],
    weights: ConvolutionWeights,
    lengths: Int[Array, "batch"],
    noise: Noise | None,
    rate: float,
    kernels: Kernels,
) -> Float[Array, "batch len dim"]:
    if experiments_allowed(kernels, x.dtype) and fits_on_chip(*weights.pointwise.shape):
        from qa_jax.ops.kernels.convolution import fused_convolution
        from qa_jax.ops.kernels.tiles import on_tokens

        announce("convolution", "fused kernel")
        return on_tokens(
            functools.partial(fused_convolution, rate if noise else 0.0, weights), x, lengths, noise
        )
    announce("convolution", "reference")
    normed = zero_padding(layer_norm(x, weights.norm_scale, weights.norm_bias), lengths)
    mixed = depthwise_convolution(normed, weights.taps.astype(x.dtype))
    update = jax.nn.relu(affine(mixed, weights.pointwise, weights.pointwise_bias))
    return add_residual(x, update, noise, rate)


def add_residual(
    x: Float[Array, "batch len dim"],
    update: Float[Array, "batch len dim"],
    noise: Noise | None,
    rate: float,
) -> Float[Array, "batch len dim"]:
    if noise is None:
        return x + update
    update = dropout(update, noise.seeds, rate) if rate else update
    return x + update * noise.gain[:, None, None].astype(x.dtype)
