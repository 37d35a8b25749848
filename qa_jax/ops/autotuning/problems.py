"""Each op on made-up inputs, and how its results are compared with the reference's."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from qa_jax.ops import sublayers
from qa_jax.ops.attention import ATTENTION, self_attention
from qa_jax.ops.dispatch import Backend, Case, Op
from qa_jax.ops.dropout import Dropout, salt_of
from qa_jax.ops.linear import DENSE, dense
from qa_jax.ops.lstm import LSTM, bilstm
from qa_jax.ops.positions import Segments
from qa_jax.ops.segment_attention import SEGMENT_ATTENTION, segment_attention
from qa_jax.ops.weights import AttentionWeights, ConvolutionWeights, FeedForwardWeights

_RATE = 0.25
LEAST_ROWS = 4


class Problem(NamedTuple):
    op: Callable[[Array, Any, Array, Backend], Array]  # Of x, weights, lengths and a backend.
    x: Float[np.ndarray, "batch len _"]
    weights: Any
    lengths: Int[np.ndarray, "batch"]
    d_y: Float[np.ndarray, "batch len _"]

    def function(self, backend: Backend) -> Callable[..., Any]:
        """Return the function from `arguments` to the op's output and all of its gradients."""

        def run(x: Array, weights: Any, lengths: Array, d_y: Array) -> Any:
            y, pull_back = jax.vjp(lambda x, w: self.op(x, w, lengths, backend), x, weights)
            return y, pull_back(d_y)

        return run

    @property
    def arguments(self) -> tuple[Any, ...]:
        return self[1:]


def problem_of(case: Case, rows: int) -> Problem:
    """Make up inputs with a filler row, a short one, many full ones, and a bucket's usual rows."""
    rng, rows, (length, *sizes) = np.random.default_rng(0), max(rows, LEAST_ROWS), case.sizes

    def normal(*shape: int, fan_in: float = 1) -> np.ndarray:
        return rng.standard_normal(shape, np.float32) / np.float32(fan_in**0.5)

    seeds = rng.integers(2**32, size=rows, dtype=np.uint32)
    dropout: Any = Dropout(seeds, salt_of(0), np.float32(0.8))  # type: ignore[arg-type]
    op, inputs, weights, outputs = OPS[case.op][1](normal, dropout, *sizes)
    lengths = rng.integers(int(0.7 * length) + 1, length + 1, rows, np.int32)
    lengths[::4], lengths[1:3] = length, (1, min(length, 3))
    return Problem(
        op, normal(rows, length, inputs), weights, lengths, normal(rows, length, outputs)
    )


def relative_errors(found: Any, expected: Any, *, by_row: bool = False) -> list[float]:
    """Compare each array of two trees. An error is NaN where either array is not finite.

    With `by_row`, the trees are results of `Problem.function`, and the output and the input's
    gradient count by their worst row. One norm over a batch hides a fault that few rows meet.
    """

    def worst(a: np.ndarray, b: np.ndarray, rows: int) -> float:
        a, b = (x.astype(np.float32).reshape(rows, -1) for x in (a, b))
        return float(np.max(np.linalg.norm(a - b, axis=1) / (np.linalg.norm(b, axis=1) + 1e-30)))

    pairs = zip(*(jax.tree.leaves(jax.device_get(tree)) for tree in (found, expected)), strict=True)
    return [worst(a, b, len(a) if by_row and at < 2 else 1) for at, (a, b) in enumerate(pairs)]


def _attention(normal: Any, _dropout: Dropout, heads: int, width: int) -> Any:
    def op(qkv: Array, _: Any, lengths: Array, backend: Backend) -> Array:
        return self_attention(qkv, lengths, heads, backend)

    return op, 3 * heads * width, (), heads * width


def _segment_attention(
    normal: Any, _dropout: Dropout, heads: int, width: int, *segments: int
) -> Any:
    def op(qkv: Array, weights: Any, lengths: Array, backend: Backend) -> Array:
        distances, biases, zeros = weights
        # Adding zeros gives the memory a gradient of its own, to be compared like the others.
        remembered = jax.lax.stop_gradient(qkv) + zeros.astype(qkv.dtype)
        return segment_attention(
            qkv, remembered, distances, biases, lengths, Segments(*segments), backend
        )

    dim = heads * width
    weights = normal(dim, dim, fan_in=dim), normal(2, heads, width), np.zeros(3 * dim, np.float32)
    return op, 3 * dim, weights, dim


def _lstm(normal: Any, _dropout: Dropout, width: int) -> Any:
    def op(gates: Array, recurrent: Array, lengths: Array, backend: Backend) -> Array:
        return bilstm(gates, recurrent.astype(gates.dtype), lengths, backend)

    return op, 8 * width, normal(2, width, 4 * width, fan_in=3 * width), 2 * width


def _dense(normal: Any, _dropout: Dropout, inputs: int, outputs: int) -> Any:
    def op(x: Array, weights: Any, lengths: Array, backend: Backend) -> Array:
        return dense(x, weights[0], weights[1], backend, lengths)

    return op, inputs, _layer(normal, inputs, outputs), outputs


def _norm(normal: Any, _dropout: Dropout, width: int) -> Any:
    def op(x: Array, weights: Any, lengths: Array, backend: Backend) -> Array:
        return sublayers.norm_sublayer(x, weights[0], weights[1], lengths, 0.1, backend)

    return op, width, (normal(width), normal(width)), width


def _feed_forward(normal: Any, dropout: Dropout, width: int, hidden: int) -> Any:
    def op(x: Array, weights: Any, lengths: Array, backend: Backend) -> Array:
        return sublayers.feed_forward_sublayer(x, weights, lengths, dropout, _RATE, backend)

    layers = (*_layer(normal, width, hidden), *_layer(normal, hidden, width))
    return op, width, FeedForwardWeights(normal(width), normal(width), *layers), width


def _convolution(normal: Any, dropout: Dropout, width: int, taps: int) -> Any:
    def op(x: Array, weights: Any, lengths: Array, backend: Backend) -> Array:
        return sublayers.convolution_sublayer(x, weights, lengths, dropout, _RATE, backend)

    layers = normal(taps, width, fan_in=taps), *_layer(normal, width, width)
    return op, width, ConvolutionWeights(normal(width), normal(width), *layers), width


def _projections(normal: Any, dropout: Dropout, width: int, with_memory: int) -> Any:
    def mix(*projected: Array) -> Array:
        """Stand in for attention, and give each of its inputs another gradient."""
        parts = jnp.split(jnp.concatenate(projected, -1), 3 * len(projected), axis=-1)
        return sum(part / number for number, part in enumerate(parts, 1))  # type: ignore[return-value]

    def op(x: Array, weights: Any, lengths: Array, backend: Backend) -> Array:
        return sublayers.attention_sublayer(
            x, weights, mix, lengths, dropout, _RATE, backend, with_memory=bool(with_memory)
        )

    layers = normal(width, 3 * width, fan_in=width), *_layer(normal, width, width)
    return op, width, AttentionWeights(normal(width), normal(width), *layers), width


def _layer(normal: Any, inputs: int, outputs: int) -> tuple[Any, Any]:
    return normal(inputs, outputs, fan_in=inputs), normal(outputs)


# Each op with the function that makes its problem, which takes the op's sizes but for the length.
OPS: dict[str, tuple[Op, Callable[..., Any]]] = {
    "attention": (ATTENTION, _attention),
    "segment_attention": (SEGMENT_ATTENTION, _segment_attention),
    "lstm": (LSTM, _lstm),
    "dense": (DENSE, _dense),
    "norm": (sublayers.NORM, _norm),
    "feed_forward": (sublayers.FEED_FORWARD, _feed_forward),
    "convolution": (sublayers.CONVOLUTION, _convolution),
    "projections": (sublayers.PROJECTIONS, _projections),
}
