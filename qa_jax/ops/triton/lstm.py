"""A bidirectional LSTM's whole recurrence as one kernel, and its gradient as another.

Each program owns ROWS sequences and one direction, and keeps the recurrent weights on chip.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jaxtyping import Array, Float, Int

from qa_jax.ops.dispatch import Backend
from qa_jax.ops.triton import WIDEST_ON_CHIP as WIDTH
from qa_jax.ops.triton.launch import Ref, dot, launch, tanh

ROWS = 16
_GATES = range(4)


def padded_bilstm(
    gates: Float[Array, "batch len 2*4*dim"],
    recurrent: Float[Array, "2 dim 4*dim"],
    lengths: Int[Array, "batch"],
    backend: Backend,
) -> Float[Array, "batch len 2*dim"]:
    """Run any batch, at widths up to WIDTH. An added unit has no input, so it stays zero."""
    (batch, length, _), width = gates.shape, recurrent.shape[1]
    rows, units, none = (0, -batch % ROWS), (0, WIDTH - width), (0, 0)
    gates = jnp.pad(gates.reshape(batch, length, 8, width), (rows, none, none, units))
    recurrent = jnp.pad(recurrent.reshape(2, width, 4, width), (none, units, none, units))
    hidden = _bilstm(
        backend.hardware.is_cpu,
        gates.reshape(-1, length, 8 * WIDTH),
        recurrent.reshape(2, WIDTH, -1),
        jnp.pad(lengths, rows),
    )
    return hidden.reshape(-1, length, 2, WIDTH)[:batch, ..., :width].reshape(batch, length, -1)


@functools.partial(jax.custom_vjp, nondiff_argnums=(0,))
def _bilstm(interpret: bool, gates: Array, recurrent: Array, lengths: Array) -> Array:
    return _forward(interpret, gates, recurrent, lengths)[0]


def _forward(
    interpret: bool, gates: Array, recurrent: Array, lengths: Array
) -> tuple[Array, tuple[Array, ...]]:
    (batch, length, _), width = gates.shape, recurrent.shape[1]
    state = jax.ShapeDtypeStruct((batch, length, 2 * width), gates.dtype)
    outputs = state, state, state, jax.ShapeDtypeStruct(gates.shape, gates.dtype)
    hidden, *history = _run(_forward_kernel, gates, recurrent, lengths, (), outputs, interpret)
    return hidden, (recurrent, lengths, *history)


def _backward(
    interpret: bool, saved: tuple[Array, ...], d_hidden: Array
) -> tuple[Array, Array, None]:
    recurrent, lengths, previous, cells, activations = saved
    outputs = (jax.ShapeDtypeStruct(activations.shape, activations.dtype),)
    (d_gates,) = _run(
        _backward_kernel, d_hidden, recurrent.mT, lengths, (cells, activations), outputs, interpret
    )
    # The weights' gradient needs no recurrence, so it is one large product for each direction.
    by_direction = (x.reshape(-1, 2, x.shape[-1] // 2) for x in (previous, d_gates))
    return d_gates, jnp.einsum("twh,twg->whg", *by_direction), None


_bilstm.defvjp(_forward, _backward)


def _position(length: int, from_the_end: Int[Array, ""], step: Array | int) -> Int[Array, ""]:
    # Not `jnp.where`: Triton's lowering makes a choice between two Python integers in one bit.
    return step + from_the_end * (length - 1 - 2 * step)


def _forward_kernel(
    interpret: bool,
    gates_ref: Ref,
    weights_ref: Ref,
    lengths_ref: Ref,
    hidden_ref: Ref,
    previous_ref: Ref,
    cells_ref: Ref,
    activations_ref: Ref,
) -> None:
    length, width = hidden_ref.shape[1:]
    direction, lengths = pl.program_id(1), lengths_ref[...]
    weights = [weights_ref[:, pl.ds(k * width, width)] for k in _GATES]
    position = functools.partial(_position, length, direction)

    def load(step: Array | int) -> tuple[Array, ...]:
        return tuple(gates_ref[:, position(step), pl.ds(k * width, width)] for k in _GATES)

    def advance(step: Array, carry: Any) -> Any:
        hidden, cell, gates = carry
        # The next step's inputs load while this one computes.
        ahead, t = load(jnp.minimum(step + 1, length - 1)), position(step)
        i, f, u, o = (gates[k].astype(jnp.float32) + dot(hidden, weights[k]) for k in _GATES)
        write, forget, output = (0.5 + 0.5 * tanh(0.5 * x, interpret) for x in (i, f, o))
        update = tanh(u, interpret)
        # The state as it was before this step.
        previous_ref[:, t, :], cells_ref[:, t, :] = hidden, cell.astype(cells_ref.dtype)
        cell = jnp.where((t < lengths)[:, None], forget * cell + write * update, 0.0)
        hidden = (output * tanh(cell, interpret)).astype(hidden.dtype)
        hidden_ref[:, t, :] = hidden
        for k, gate in enumerate((write, forget, update, output)):
            activations_ref[:, t, pl.ds(k * width, width)] = gate.astype(activations_ref.dtype)
        return hidden, cell, ahead

    empty = jnp.zeros((ROWS, width), hidden_ref.dtype), jnp.zeros((ROWS, width), jnp.float32)
    jax.lax.fori_loop(0, length, advance, (*empty, load(0)))


def _backward_kernel(
    interpret: bool,
    d_hidden_ref: Ref,
    weights_ref: Ref,
    lengths_ref: Ref,
    cells_ref: Ref,
    activations_ref: Ref,
    d_gates_ref: Ref,
) -> None:
    length, width = d_hidden_ref.shape[1:]
    direction, lengths = pl.program_id(1), lengths_ref[...]
    weights = [weights_ref[pl.ds(k * width, width), :] for k in _GATES]
    position = functools.partial(_position, length, 1 - direction)

    def load(step: Array | int) -> tuple[Array, ...]:
        t = position(step)
        activations = (activations_ref[:, t, pl.ds(k * width, width)] for k in _GATES)
        return d_hidden_ref[:, t, :], cells_ref[:, t, :], *activations

    def retreat(step: Array, carry: Any) -> Any:
        d_hidden, d_cell, loaded = carry
        ahead, t = load(jnp.minimum(step + 1, length - 1)), position(step)
        d_output, before, write, forget, update, output = (x.astype(jnp.float32) for x in loaded)
        d_hidden += d_output
        cell = jnp.where((t < lengths)[:, None], forget * before + write * update, 0.0)
        squashed = tanh(cell, interpret)
        d_cell = jnp.where(
            (t < lengths)[:, None], d_cell + d_hidden * output * (1 - squashed * squashed), 0.0
        )
        by_gate = (
            d_cell * update * write * (1 - write),
            d_cell * before * forget * (1 - forget),
            d_cell * write * (1 - update * update),
            d_hidden * squashed * output * (1 - output),
        )
        d_gates = [x.astype(d_gates_ref.dtype) for x in by_gate]
        for k in _GATES:
            d_gates_ref[:, t, pl.ds(k * width, width)] = d_gates[k]
        d_hidden = dot(d_gates[0], weights[0])
        for k in _GATES[1:]:
            d_hidden += dot(d_gates[k], weights[k])
        return d_hidden, d_cell * forget, ahead

    zero = jnp.zeros((ROWS, width), jnp.float32)
    jax.lax.fori_loop(0, length, retreat, (zero, zero, load(0)))


def _run(
    kernel: Callable[..., None],
    sequence: Array,
    weights: Array,
    lengths: Array,
    saved: tuple[Array, ...],
    outputs: tuple[jax.ShapeDtypeStruct, ...],
    interpret: bool,
) -> tuple[Array, ...]:
    def one_direction(x: Array | jax.ShapeDtypeStruct) -> pl.BlockSpec:
        return pl.BlockSpec((ROWS, x.shape[1], x.shape[2] // 2), lambda rows, way: (rows, 0, way))

    in_specs = [
        one_direction(sequence),
        pl.BlockSpec((None, *weights.shape[1:]), lambda rows, way: (way, 0, 0)),
        pl.BlockSpec((ROWS,), lambda rows, way: (rows,)),
        *map(one_direction, saved),
    ]
    out_specs, grid = [*map(one_direction, outputs)], (len(sequence) // ROWS, 2)
    call = launch(
        functools.partial(kernel, interpret),
        outputs,
        interpret=interpret,
        warps=8,
        stages=1,
        grid=grid,
        in_specs=in_specs,
        out_specs=out_specs,
    )
    return call(sequence, weights, lengths, *saved)
