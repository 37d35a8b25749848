"""Full and segment attention, as `attention.h` computes them, and their gradients."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from qa_jax.ops.cpu.library import call, widened
from qa_jax.ops.dispatch import Backend
from qa_jax.ops.hardware import Hardware
from qa_jax.ops.positions import Segments, sinusoids


class Relative(NamedTuple):
    """The inputs that Transformer-XL's attention takes beyond full attention's."""

    remembered: Float[Array, "batch len 3*dim"] | None = None
    encodings: Float[Array, "distance dim"] | None = None
    biases: Float[Array, "2 dim"] | None = None


class _Options(NamedTuple):
    hardware: Hardware
    heads: int
    segment: int
    memory: int
    scale: float
    rounds: bool


def blocked_attention(
    qkv: Float[Array, "batch len 3*dim"], lengths: Int[Array, "batch"], heads: int, backend: Backend
) -> Float[Array, "batch len dim"]:
    """Compute full attention, which is one segment with no memory and no distances."""
    return _blocked(qkv, lengths, heads, backend, Relative(), Segments(qkv.shape[1], 0))


def blocked_segment_attention(
    qkv: Float[Array, "batch len 3*dim"],
    remembered: Float[Array, "batch len 3*dim"],
    distances: Float[Array, "dim dim"],
    biases: Float[Array, "2 head width"],
    lengths: Int[Array, "batch"],
    segments: Segments,
    backend: Backend,
) -> Float[Array, "batch len dim"]:
    segments = segments.within(qkv.shape[1])
    encodings = sinusoids(segments.distances(), len(distances)) @ distances
    relative = Relative(remembered if segments.memory else None, encodings, biases.reshape(2, -1))
    return _blocked(qkv, lengths, biases.shape[1], backend, relative, segments)


def _blocked(
    qkv: Array,
    lengths: Array,
    heads: int,
    backend: Backend,
    relative: Relative,
    segments: Segments,
) -> Array:
    (batch, length, packed), width = qkv.shape, qkv.shape[2] // (3 * heads)

    def by_whole_vectors(x: Array) -> Array:
        return widened(x.reshape(*x.shape[:-1], -1, width), -1).reshape(*x.shape[:-1], -1)

    rounds = backend.rounds_products and relative.encodings is None
    options = _Options(backend.hardware, heads, *segments, width**-0.5, rounds)
    qkv, relative = jax.tree.map(by_whole_vectors, (qkv, relative))
    attended = _attention(options, qkv, relative, lengths.astype(jnp.int32))
    return attended.reshape(batch, length, heads, -1)[..., :width].reshape(batch, -1, packed // 3)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _attention(options: _Options, qkv: Array, relative: Relative, lengths: Array) -> Array:
    return _forward(options, qkv, relative, lengths)[0]


def _forward(options: _Options, qkv: Array, relative: Relative, lengths: Array) -> Any:
    (batch, length, packed), inputs = qkv.shape, (qkv, lengths, *relative[1:])
    shapes = (batch, length, packed // 3), (batch, options.heads, length)
    attended, log_totals = _call(options, inputs, shapes, backward=False)
    return attended, (inputs, attended, log_totals)


def _backward(options: _Options, saved: Any, d_attended: Array) -> Any:
    inputs, *results = saved
    qkv, _, *weights = inputs
    shares = min(len(qkv), options.hardware.cores)
    shapes = [qkv.shape, qkv.shape if options.memory else None]
    shapes += [None if weight is None else (shares, *weight.shape) for weight in weights]
    d_qkv, d_remembered, *by_share = _call(
        options, [*inputs, *results, d_attended], shapes, backward=True
    )
    return d_qkv, Relative(d_remembered, *jax.tree.map(lambda d: d[0], by_share)), None


_attention.defvjp(_forward, _backward)


def _call(options: _Options, inputs: Any, outputs: Any, *, backward: bool) -> list[Any]:
    return call(
        "attention",
        options.hardware.lanes,
        inputs,
        outputs,
        backward=backward,
        heads=np.int32(options.heads),
        segment=np.int32(options.segment),
        memory=np.int32(options.memory),
        rounds=options.rounds,
        scale=np.float32(options.scale),
    )
