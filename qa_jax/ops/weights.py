"""The weights of a sublayer, as its reference and its kernel both take them."""

from typing import NamedTuple

from jaxtyping import Array, Float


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


class AttentionWeights(NamedTuple):
    norm_scale: Float[Array, "dim"]
    norm_bias: Float[Array, "dim"]
    qkv: Float[Array, "dim 3*dim"]
    output: Float[Array, "dim dim"]
    output_bias: Float[Array, "dim"]
