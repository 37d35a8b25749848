"""An encoder block's residual sublayers, x + dropout(f(norm(x))), each as one op.

What they give on padding means nothing, and a CPU's kernels skip it where they have the lengths.
"""

from collections.abc import Callable

import jax
from jaxtyping import Array, Float, Int

from qa_jax.ops.convolution import depthwise_convolution
from qa_jax.ops.cpu import dense as cpu
from qa_jax.ops.cpu.library import VECTOR
from qa_jax.ops.dispatch import Backend, Op, cpp_kernel
from qa_jax.ops.dropout import Dropout
from qa_jax.ops.linear import affine
from qa_jax.ops.masking import zero_padding
from qa_jax.ops.norm import by_row, normalise
from qa_jax.ops.triton import WIDEST_ON_CHIP, fits_on_chip, triton_kernel
from qa_jax.ops.weights import AttentionWeights, ConvolutionWeights, FeedForwardWeights


@jax.named_scope("FEED FORWARD")
def feed_forward_sublayer(
    x: Float[Array, "batch len dim"],
    weights: FeedForwardWeights,
    lengths: Int[Array, "batch"],
    dropout: Dropout | None,
    rate: float,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    sublayer = FEED_FORWARD.choose(backend, x.dtype, x.shape[1], *weights.inner.shape)
    return sublayer(x, weights, lengths, dropout, rate, backend)


@jax.named_scope("CONVOLUTION")
def convolution_sublayer(
    x: Float[Array, "batch len dim"],
    weights: ConvolutionWeights,
    lengths: Int[Array, "batch"],
    dropout: Dropout | None,
    rate: float,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    sublayer = CONVOLUTION.choose(backend, x.dtype, *x.shape[1:], len(weights.taps))
    return sublayer(x, weights, lengths, dropout, rate, backend)


@jax.named_scope("ATTENTION")
def attention_sublayer(
    x: Float[Array, "batch len dim"],
    weights: AttentionWeights,
    attend: Callable[..., Float[Array, "batch len dim"]],
    lengths: Int[Array, "batch"],
    dropout: Dropout | None,
    rate: float,
    backend: Backend,
    *,
    with_memory: bool = False,
) -> Float[Array, "batch len dim"]:
    """Project `x` for `attend`, which takes the packed queries, keys and values, and back.

    With memory it takes them twice, and the second passes its gradient to the weights alone.
    """
    sublayer = PROJECTIONS.choose(backend, x.dtype, *x.shape[1:], with_memory)
    return sublayer(x, weights, attend, with_memory, lengths, dropout, rate, backend)


def norm_sublayer(
    x: Float[Array, "batch len dim"],
    scale: Float[Array, "dim"],
    bias: Float[Array, "dim"],
    lengths: Int[Array, "batch"] | None,
    epsilon: float,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    """Apply a layer norm by itself, as BERT does after it adds each residual."""
    return NORM.choose(backend, x.dtype, *x.shape[1:])(x, scale, bias, lengths, epsilon, backend)


def _norm(
    x: Array, scale: Array, bias: Array, _: Array | None, epsilon: float, backend: Backend
) -> Array:
    scale, bias = by_row(x, backend.hardware, scale, bias)
    return normalise(x, scale, bias, epsilon)


def _feed_forward(
    x: Array,
    w: FeedForwardWeights,
    _: Array,
    dropout: Dropout | None,
    rate: float,
    backend: Backend,
) -> Array:
    hardware = backend.hardware
    scale, bias, inner_bias, outer_bias = by_row(
        x, hardware, w.norm_scale, w.norm_bias, w.inner_bias, w.outer_bias
    )
    hidden = affine(normalise(x, scale, bias), w.inner, inner_bias, hardware)
    update = affine(jax.nn.relu(hidden), w.outer, outer_bias, hardware)
    return x + (dropout(update, rate) if dropout else update)


def _convolution(
    x: Array,
    w: ConvolutionWeights,
    lengths: Array,
    dropout: Dropout | None,
    rate: float,
    backend: Backend,
) -> Array:
    scale, bias, pointwise_bias, *taps = by_row(
        x, backend.hardware, w.norm_scale, w.norm_bias, w.pointwise_bias, *w.taps
    )
    normed = zero_padding(normalise(x, scale, bias), lengths)
    mixed = depthwise_convolution(normed, [tap.astype(x.dtype) for tap in taps])
    update = jax.nn.relu(affine(mixed, w.pointwise, pointwise_bias, backend.hardware))
    return x + (dropout(update, rate) if dropout else update)


def _projections(
    x: Array,
    w: AttentionWeights,
    attend: Callable[..., Array],
    with_memory: bool,
    _: Array,
    dropout: Dropout | None,
    rate: float,
    backend: Backend,
) -> Array:
    hardware = backend.hardware
    scale, bias, output_bias = by_row(x, hardware, w.norm_scale, w.norm_bias, w.output_bias)
    sources = [x, jax.lax.stop_gradient(x)] if with_memory else [x]
    normed = (normalise(source, scale, bias) for source in sources)
    attended = attend(*(affine(inputs, w.qkv, None, hardware) for inputs in normed))
    update = affine(attended, w.output, output_bias, hardware)
    return x + (dropout(update, rate) if dropout else update)


NORM = Op("norm", [cpp_kernel(cpu.fused_norm, fits=lambda width: width % VECTOR == 0)], _norm)
# Each `shared_memory` is what the gradient's kernel needs. A narrower one fits on any card.
FEED_FORWARD = Op(
    "feed_forward",
    [
        triton_kernel(
            "feed_forward:fused_feed_forward",
            fits=lambda width, hidden: fits_on_chip(width) and hidden == width,
            shared_memory=lambda width, _: 116_736 * (width == WIDEST_ON_CHIP),
        ),
        cpp_kernel(cpu.fused_feed_forward, fits=lambda width, _: width % VECTOR == 0),
    ],
    _feed_forward,
)
CONVOLUTION = Op(
    "convolution",
    [
        triton_kernel("convolution:fused_convolution", fits=lambda width, _: fits_on_chip(width)),
        cpp_kernel(cpu.fused_convolution, fits=lambda width, _: width % VECTOR == 0),
    ],
    _convolution,
)
PROJECTIONS = Op(
    "projections",
    [
        triton_kernel(
            "projections:fused_projections",
            fits=lambda width, _: fits_on_chip(width),
            shared_memory=lambda width, _: 106_496 * (width == WIDEST_ON_CHIP),
        ),
        cpp_kernel(cpu.fused_projections, fits=lambda width, _: width % VECTOR == 0),
    ],
    _projections,
)
