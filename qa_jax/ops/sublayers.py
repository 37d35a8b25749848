"""An encoder block's residual sublayers, x + noise(f(norm(x))), each as one op.

What they give on padding means nothing, and a CPU's kernels skip it where they have the lengths.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from qa_jax.ops.backend import WIDEST_ON_CHIP, Backend, fits_on_chip
from qa_jax.ops.convolution import depthwise_convolution
from qa_jax.ops.cpu import dense as cpu
from qa_jax.ops.cpu.library import VECTOR
from qa_jax.ops.dropout import Noise, dropout
from qa_jax.ops.hardware import Case, Hardware
from qa_jax.ops.linear import affine
from qa_jax.ops.masking import zero_padding
from qa_jax.ops.norm import layer_norm, layer_norm_by_row
from qa_jax.ops.weights import AttentionWeights, ConvolutionWeights, FeedForwardWeights


@jax.named_scope("FEED FORWARD")
def feed_forward_sublayer(
    x: Float[Array, "batch len dim"],
    weights: FeedForwardWeights,
    noise: Noise | None,
    rate: float,
    backend: Backend,
    lengths: Int[Array, "batch"] | None = None,
) -> Float[Array, "batch len dim"]:
    (_, length, width), hardware = x.shape, backend.hardware
    is_square = weights.inner.shape == (width, width)
    case = Case("feed_forward", (length, width))
    if is_square and fits_on_chip(width) and backend.allows(case, x.dtype, _shared_memory(case)):
        from qa_jax.ops.kernels.feed_forward import fused_feed_forward

        return fused_feed_forward(x, weights, noise, rate, hardware.is_cpu)
    if _suits_cpu_kernel(x, backend):
        return cpu.fused_feed_forward(x, weights, lengths, noise, rate, hardware)
    scale, bias, inner_bias, outer_bias = _by_row(
        x, hardware, weights.norm_scale, weights.norm_bias, weights.inner_bias, weights.outer_bias
    )
    hidden = affine(_norm(x, scale, bias), weights.inner, inner_bias, hardware)
    update = affine(jax.nn.relu(hidden), weights.outer, outer_bias, hardware)
    return add_residual(x, update, noise, rate)


@jax.named_scope("CONVOLUTION")
def convolution_sublayer(
    x: Float[Array, "batch len dim"],
    weights: ConvolutionWeights,
    lengths: Int[Array, "batch"],
    noise: Noise | None,
    rate: float,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    (_, length, width), hardware = x.shape, backend.hardware
    case = Case("convolution", (length, width, len(weights.taps)))
    if fits_on_chip(width) and backend.allows(case, x.dtype):
        from qa_jax.ops.kernels.convolution import fused_convolution

        return fused_convolution(x, weights, lengths, noise, rate, hardware.is_cpu)
    if _suits_cpu_kernel(x, backend):
        return cpu.fused_convolution(x, weights, lengths, noise, rate, hardware)
    scale, bias, pointwise_bias, *taps = _by_row(
        x, hardware, weights.norm_scale, weights.norm_bias, weights.pointwise_bias, *weights.taps
    )
    normed = zero_padding(_norm(x, scale, bias), lengths)
    mixed = depthwise_convolution(normed, [tap.astype(x.dtype) for tap in taps])
    update = jax.nn.relu(affine(mixed, weights.pointwise, pointwise_bias, hardware))
    return add_residual(x, update, noise, rate)


@jax.named_scope("ATTENTION")
def attention_sublayer(
    x: Float[Array, "batch len dim"],
    weights: AttentionWeights,
    attend: Callable[..., Float[Array, "batch len dim"]],
    noise: Noise | None,
    rate: float,
    backend: Backend,
    lengths: Int[Array, "batch"] | None = None,
    *,
    with_memory: bool = False,
) -> Float[Array, "batch len dim"]:
    """`attend` takes the packed queries, keys and values.

    With memory it takes them twice, and the second passes its gradient to the weights alone.
    """
    (_, length, width), hardware = x.shape, backend.hardware
    case = Case("projections", (length, width, with_memory))
    if fits_on_chip(width) and backend.allows(case, x.dtype, _shared_memory(case)):
        from qa_jax.ops.kernels.projections import fused_projections

        return fused_projections(x, weights, attend, noise, rate, with_memory, hardware.is_cpu)
    if _suits_cpu_kernel(x, backend):
        return cpu.fused_projections(
            x, weights, attend, lengths, noise, rate, with_memory, hardware
        )
    scale, bias, output_bias = _by_row(
        x, hardware, weights.norm_scale, weights.norm_bias, weights.output_bias
    )
    sources = [x, jax.lax.stop_gradient(x)] if with_memory else [x]
    normed = (_norm(source, scale, bias) for source in sources)
    attended = attend(*(affine(inputs, weights.qkv, None, hardware) for inputs in normed))
    update = affine(attended, weights.output, output_bias, hardware)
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


def _suits_cpu_kernel(x: Float[Array, "batch len dim"], backend: Backend) -> bool:
    return backend.allows_cpu_kernels(x.dtype) and x.shape[-1] % VECTOR == 0


def _shared_memory(case: Case) -> int:
    """What the gradient's kernel asks for at width 128. A narrower one fits on any card."""
    needed = {"feed_forward": 116_736, "projections": 106_496}[case.kernel]
    return needed if case.sizes[1] == WIDEST_ON_CHIP else 0


def _by_row(
    x: Float[Array, "batch len dim"], hardware: Hardware, *vectors: Float[Array, "_"]
) -> list[Float[Array, "_"] | Float[Array, "batch 1 _"]]:
    """On a GPU, a copy of each vector for each row.

    XLA sums a vector's gradient in two launches: within each row, and then over the rows. As
    slices of one array, all of a sublayer's vectors share the second.
    """
    if not hardware.pays_by_launch:
        return list(vectors)
    joined = jnp.concatenate(vectors)
    ends = np.cumsum([len(vector) for vector in vectors])
    return jnp.split(jnp.broadcast_to(joined, (len(x), 1, len(joined))), ends[:-1], axis=-1)


def _norm(x: Float[Array, "batch len dim"], scale: Array, bias: Array) -> Array:
    return layer_norm(x, scale, bias) if scale.ndim == 1 else layer_norm_by_row(x, scale, bias)
