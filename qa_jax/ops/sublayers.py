"""An encoder block's residual sublayers, x + noise(f(norm(x))), each as one op."""

from typing import NamedTuple

import jax
from jaxtyping import Array, Float, Int, UInt32

from qa_jax.ops.convolution import depthwise_convolution
from qa_jax.ops.dropout import dropout
from qa_jax.ops.forms import Kernels
from qa_jax.ops.masking import zero_padding
from qa_jax.ops.norm import layer_norm


class Noise(NamedTuple):
    """What training does to a sublayer's output."""

    seeds: UInt32[Array, "batch"]
    gain: Float[Array, "batch"]  # Stochastic depth: 0 on a row that skips the sublayer.


class FeedForwardWeights(NamedTuple):
    norm_scale: Float[Array, "dim"]
    norm_bias: Float[Array, "dim"]
    inner: Float[Array, "dim hidden"]
    inner_bias: Float[Array, "hidden"]
    outer: Float[Array, "hidden dim"]
    outer_bias: Float[Array, "dim"]


class ConvolutionWeights(NamedTuple):
    norm_scale: Float[Array, "dim"]
    norm_bias: Float[Array, "dim"]
    taps: Float[Array, "tap dim"]
    pointwise: Float[Array, "dim dim"]
    pointwise_bias: Float[Array, "dim"]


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


def affine(
    x: Float[Array, "*batch dim"], kernel: Float[Array, "dim out"], bias: Float[Array, "out"] | None
) -> Float[Array, "*batch out"]:
    """In the type of `x`, whatever the weights are kept in."""
    product = x @ kernel.astype(x.dtype)
    return product if bias is None else product + bias.astype(x.dtype)


def feed_forward_sublayer(
    x: Float[Array, "batch len dim"],
    weights: FeedForwardWeights,
    noise: Noise | None,
    rate: float,
    kernels: Kernels,
) -> Float[Array, "batch len dim"]:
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
    normed = zero_padding(layer_norm(x, weights.norm_scale, weights.norm_bias), lengths)
    mixed = depthwise_convolution(normed, weights.taps.astype(x.dtype))
    update = jax.nn.relu(affine(mixed, weights.pointwise, weights.pointwise_bias))
    return add_residual(x, update, noise, rate)
