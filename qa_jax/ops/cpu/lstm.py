"""A bidirectional LSTM's recurrence, as `lstm.h` computes it, and its gradient."""

import functools
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from qa_jax.ops.cpu.library import call, widened
from qa_jax.ops.dispatch import Backend
from qa_jax.ops.hardware import Hardware

_ROWS_TOGETHER = 6  # As many as a tile of the product has.


def grouped_bilstm(
    gates: Float[Array, "batch len 2*4*dim"],
    recurrent: Float[Array, "2 dim 4*dim"],
    lengths: Int[Array, "batch"],
    backend: Backend,
) -> Float[Array, "batch len 2*dim"]:
    """Run the recurrence at any width. An added unit has no input, so it stays zero."""
    (batch, length, _), width = gates.shape, recurrent.shape[1]
    gates = widened(gates.reshape(batch, length, 8, width), -1).reshape(batch, length, -1)
    recurrent = widened(recurrent.reshape(2, width, 4, width), 1, 3)
    recurrent = recurrent.reshape(*recurrent.shape[:2], -1)
    hidden = _bilstm(backend, gates, recurrent, lengths.astype(jnp.int32))
    return hidden.reshape(batch, length, 2, -1)[..., :width].reshape(batch, length, -1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _bilstm(backend: Backend, gates: Array, recurrent: Array, lengths: Array) -> Array:
    return _forward(backend, gates, recurrent, lengths)[0]


def _forward(backend: Backend, gates: Array, recurrent: Array, lengths: Array) -> Any:
    state = *gates.shape[:2], 2 * recurrent.shape[1]
    inputs, shapes = [lengths, recurrent, gates], [gates.shape, state, state]
    activations, hidden, cells = _call(backend, inputs, shapes, backward=False)
    return hidden, (lengths, recurrent, hidden, cells, activations)


def _backward(backend: Backend, saved: Any, d_hidden: Array) -> tuple[Array, Array, None]:
    lengths, recurrent, hidden, cells, activations = saved
    inputs = [lengths, recurrent.mT, hidden, cells, d_hidden, activations]
    _, width, gates = recurrent.shape
    shapes = [activations.shape, (_groups(len(lengths), backend.hardware), 2 * width, gates)]
    d_gates, by_group = _call(backend, inputs, shapes, backward=True)
    return d_gates, by_group[0].reshape(recurrent.shape), None


_bilstm.defvjp(_forward, _backward)


def _groups(rows: int, hardware: Hardware) -> int:
    """Count the groups of rows, each of two tasks. They shrink where a core would have none."""
    return max(-(-rows // _ROWS_TOGETHER), min(rows, hardware.cores // 2))


def _call(backend: Backend, inputs: Any, outputs: Any, *, backward: bool) -> list[Any]:
    """Call the kernel. The last input is the gates, which the first output replaces."""
    rows, _, gates = inputs[-1].shape
    return call(
        "lstm",
        backend.hardware.lanes,
        inputs,
        outputs,
        overwritten=len(inputs) - 1,
        backward=backward,
        groups=np.int32(_groups(rows, backend.hardware)),
        width=np.int32(gates // 8),
        rounds=backend.rounds_products,
    )
