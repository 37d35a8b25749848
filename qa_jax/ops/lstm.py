"""A bidirectional LSTM's recurrence. The input projection is the caller's one large product."""

from typing import Any

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from qa_jax.ops.cpu.lstm import grouped_bilstm
from qa_jax.ops.dispatch import Backend, Op, cpp_kernel
from qa_jax.ops.masking import length_mask
from qa_jax.ops.triton import WIDEST_ON_CHIP, triton_kernel


def bilstm(
    gates: Float[Array, "batch len 2*4*dim"],
    recurrent: Float[Array, "2 dim 4*dim"],
    lengths: Int[Array, "batch"],
    backend: Backend,
) -> Float[Array, "batch len 2*dim"]:
    """Run both directions, forward first. Gates are in the order input, forget, update, output.

    The result is zero on padding, in every implementation.
    """
    recur = LSTM.choose(backend, gates.dtype, gates.shape[1], recurrent.shape[1])
    return recur(gates, recurrent, lengths, backend)


@jax.jit  # So that an export can know it by its name.
def reference_bilstm(
    gates: Float[Array, "batch len 2*4*dim"],
    recurrent: Float[Array, "2 dim 4*dim"],
    lengths: Int[Array, "batch"],
) -> Float[Array, "batch len 2*dim"]:
    return _forward(gates, recurrent, lengths)[0]


# JAX's own gradient would save seven arrays a step, and sum the weights' gradient in the loop.
_scanned_bilstm = jax.custom_vjp(reference_bilstm)


def _forward(gates: Array, recurrent: Array, lengths: Array) -> tuple[Array, Any]:
    def step(state: tuple[Array, Array], inputs: tuple[Array, Array]) -> Any:
        (hidden, cell), (projected, real) = state, inputs
        total = projected + hidden @ recurrent
        write, forget, update, output = _activations(total)
        # The backward direction meets padding first, and must leave it with an empty state.
        cell = jnp.where(real, forget * cell + write * update, 0)
        hidden = (output * jnp.tanh(cell)).astype(hidden.dtype)
        return (hidden, cell), (hidden, cell.astype(hidden.dtype), total)

    real = length_mask(lengths, gates.shape[1])[..., None]
    real = _in_reading_order(jnp.concatenate([real, real], -1))
    empty = jnp.zeros((2, gates.shape[0], recurrent.shape[1]))
    _, history = jax.lax.scan(
        step, (empty.astype(gates.dtype), empty), (_in_reading_order(gates), real)
    )
    return _in_text_order(history[0]), (recurrent, real, history)


def _backward(saved: Any, d_outputs: Array) -> tuple[Array, Array, None]:
    recurrent, real, (hidden, cells, totals) = saved
    transposed = recurrent.mT

    def step(state: tuple[Array, Array], inputs: tuple[Array, ...]) -> Any:
        (d_hidden, d_cell), (d_output, is_real, cell, before, total) = state, inputs
        write, forget, update, output = _activations(total)
        d_hidden, squashed = d_hidden + d_output, jnp.tanh(cell.astype(jnp.float32))
        d_cell = jnp.where(is_real, d_cell + d_hidden * output * (1 - squashed**2), 0)
        by_gate = (
            d_cell * update * write * (1 - write),
            d_cell * before * forget * (1 - forget),
            d_cell * write * (1 - update**2),
            d_hidden * squashed * output * (1 - output),
        )
        d_total = jnp.concatenate(by_gate, -1).astype(total.dtype)
        return (d_total @ transposed, d_cell * forget), d_total

    zero = jnp.zeros(hidden.shape[1:])
    inputs = _in_reading_order(d_outputs), real, cells, _a_step_earlier(cells), totals
    _, d_totals = jax.lax.scan(step, (zero.astype(hidden.dtype), zero), inputs, reverse=True)
    d_recurrent = jnp.einsum("twbh,twbg->whg", _a_step_earlier(hidden), d_totals)
    return _in_text_order(d_totals), d_recurrent, None


_scanned_bilstm.defvjp(_forward, _backward)


def _activations(total: Float[Array, "2 batch 4*dim"]) -> tuple[Array, Array, Array, Array]:
    write, forget, update, output = jnp.split(total.astype(jnp.float32), 4, axis=-1)
    return jax.nn.sigmoid(write), jax.nn.sigmoid(forget), jnp.tanh(update), jax.nn.sigmoid(output)


def _in_reading_order(x: Float[Array, "batch len 2*any"]) -> Float[Array, "len 2 batch any"]:
    forward, backward = jnp.split(x, 2, axis=-1)
    return jnp.stack([forward, backward[:, ::-1]]).transpose(2, 0, 1, 3)


def _in_text_order(x: Float[Array, "len 2 batch any"]) -> Float[Array, "batch len 2*any"]:
    return jnp.concatenate([x[:, 0], x[::-1, 1]], -1).swapaxes(0, 1)


def _a_step_earlier(x: Float[Array, "len 2 batch dim"]) -> Float[Array, "len 2 batch dim"]:
    return jnp.concatenate([jnp.zeros_like(x[:1]), x[:-1]])


LSTM = Op(
    "lstm",
    [
        triton_kernel(
            "lstm:padded_bilstm",
            fits=lambda width: width <= WIDEST_ON_CHIP,
            shared_memory=lambda width: 135_168,  # It keeps the recurrent weights on chip.
        ),
        cpp_kernel(grouped_bilstm),
    ],
    lambda gates, recurrent, lengths, _: _scanned_bilstm(gates, recurrent, lengths),
)
