"""A product with what comes before and after it, as `dense.h` computes it, and its gradient."""

import functools
from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from qa_jax.ops.cpu.library import call, lengths_or_whole, widened
from qa_jax.ops.dispatch import Backend
from qa_jax.ops.dropout import Dropout, least_kept
from qa_jax.ops.norm import EPSILON
from qa_jax.ops.weights import AttentionWeights, ConvolutionWeights, FeedForwardWeights


class _Layer(NamedTuple):
    kernel: Float[Array, "dim out"] | None
    bias: Float[Array, "out"] | None = None
    norm_scale: Float[Array, "dim"] | None = None
    norm_bias: Float[Array, "dim"] | None = None
    taps: Float[Array, "tap dim"] | None = None


class _Options(NamedTuple):
    backend: Backend
    relu: bool = False
    rate: float = 0.0
    # A residual's gradient is added up inside the kernel, if that sees both of its paths: either
    # the input is added to the output here, or it is handed on for a later layer to add.
    bypass: Literal["added", "handed on"] | None = None
    after_gelu: bool = False
    epsilon: float = EPSILON


def fused_affine(
    x: Float[Array, "batch len dim"],
    kernel: Float[Array, "dim out"],
    bias: Float[Array, "out"] | None,
    lengths: Int[Array, "batch"] | None,
    after_gelu: bool,
    backend: Backend,
) -> Float[Array, "batch len out"]:
    layer = _Layer(widened(kernel, 0, 1), None if bias is None else widened(bias, 0))
    options = _Options(backend, after_gelu=after_gelu)
    y, _ = _dense(options, widened(x, -1), None, layer, lengths, None)
    return y[..., : kernel.shape[1]]


def fused_norm(
    x: Float[Array, "batch len dim"],
    scale: Float[Array, "dim"],
    bias: Float[Array, "dim"],
    lengths: Int[Array, "batch"] | None,
    epsilon: float,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    options = _Options(backend, epsilon=epsilon)
    return _dense(options, x, None, _Layer(None, None, scale, bias), lengths, None)[0]


def fused_convolution(
    x: Float[Array, "batch len dim"],
    weights: ConvolutionWeights,
    lengths: Int[Array, "batch"],
    dropout: Dropout | None,
    rate: float,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    scale, bias, taps, pointwise, pointwise_bias = weights
    layer = _Layer(pointwise, pointwise_bias, scale, bias, taps)
    return _dense(_Options(backend, True, rate, "added"), x, None, layer, lengths, dropout)[0]


def fused_feed_forward(
    x: Float[Array, "batch len dim"],
    weights: FeedForwardWeights,
    lengths: Int[Array, "batch"],
    dropout: Dropout | None,
    rate: float,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    inner = _Layer(weights.inner, weights.inner_bias, weights.norm_scale, weights.norm_bias)
    outer = _Layer(weights.outer, weights.outer_bias)
    hidden, x = _dense(_Options(backend, True, bypass="handed on"), x, None, inner, lengths, None)
    return _dense(_Options(backend, rate=rate), hidden, x, outer, lengths, dropout)[0]


def fused_projections(
    x: Float[Array, "batch len dim"],
    weights: AttentionWeights,
    attend: Callable[..., Float[Array, "batch len dim"]],
    with_memory: bool,
    lengths: Int[Array, "batch"],
    dropout: Dropout | None,
    rate: float,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    inner = _Layer(weights.qkv, None, weights.norm_scale, weights.norm_bias)
    outer, options = _Layer(weights.output, weights.output_bias), _Options(backend)
    qkv, handed_on = _dense(options._replace(bypass="handed on"), x, None, inner, lengths, None)
    sources = [jax.lax.stop_gradient(x)] * with_memory
    attended = attend(qkv, *(_dense(options, x, None, inner, lengths, None)[0] for x in sources))
    return _dense(options._replace(rate=rate), attended, handed_on, outer, lengths, dropout)[0]


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _dense(options: _Options, *inputs: Any) -> tuple[Array, Any]:
    """Return the output (on padding, the residual or else zero), and `x` if it is handed on."""
    return _forward(options, *inputs)[0]


def _forward(
    options: _Options,
    x: Array,
    residual: Array | None,
    layer: _Layer,
    lengths: Array | None,
    dropout: Dropout | None,
) -> Any:
    seeds, gains = (dropout.seeds, dropout.gain / (1 - options.rate)) if dropout else (None, None)
    rows = lengths_or_whole(x, lengths), seeds, gains
    around = x if options.bypass == "added" else residual
    shape = *x.shape[:2], (x if layer.kernel is None else layer.kernel).shape[-1]
    (y,) = _call(options, [x, around, *rows, *layer], [shape], backward=False)
    # Only a ReLU's gradient looks at the output.
    ends = (around, y) if options.relu else (None, None)
    saved = x, rows, layer, ends, None if residual is None else ()
    return (y, x if options.bypass == "handed on" else None), saved


def _backward(options: _Options, saved: Any, gradients: tuple[Array, Array | None]) -> Any:
    (x, rows, layer, (around, y), residual), (d_y, d_handed_on) = saved, gradients
    d_bypass = d_y if options.bypass == "added" else d_handed_on
    shares = min(len(x), options.backend.hardware.cores)
    shapes = [None if w is None else (shares, w.size // w.shape[-1], w.shape[-1]) for w in layer]
    inputs = [x, around, *rows, *layer, y, d_y, d_bypass]
    d_x, *by_share = _call(options, inputs, [x.shape, *shapes], backward=True)
    d_layer = jax.tree.map(lambda d, w: d[0].reshape(w.shape), _Layer(*by_share), layer)
    return d_x, None if residual is None else d_y, d_layer, None, None


_dense.defvjp(_forward, _backward)


def _call(options: _Options, inputs: Any, outputs: Any, *, backward: bool) -> list[Any]:
    return call(
        "dense",
        options.backend.hardware.lanes,
        inputs,
        outputs,
        backward=backward,
        relu=options.relu,
        rounds=options.backend.rounds_products,
        epsilon=np.float32(options.epsilon),
        after_gelu=options.after_gelu,
        least_kept=least_kept(options.rate),
    )
