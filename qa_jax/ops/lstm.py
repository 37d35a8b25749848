"""A bidirectional LSTM's recurrence. The input projection is the caller's one large product."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from qa_jax.ops.forms import (
    Kernels,
    announce,
    experiments_allowed,
    fast_forms_allowed,
    has_hopper_gpu,
)
from qa_jax.ops.masking import length_mask


def bilstm(
    gates: Float[Array, "batch len 2*4*dim"],
    recurrent: Float[Array, "2 dim 4*dim"],
    lengths: Int[Array, "batch"],
    kernels: Kernels,
) -> Float[Array, "batch len 2*dim"]:
    """Forward then backward direction; gates in the order input, forget, update, output.

    Zero on padding, in every form.
    """
    # The kernel keeps 128 KB on chip, which many other cards lack.
    proven = fast_forms_allowed(kernels, gates.dtype) and has_hopper_gpu()
    if proven or experiments_allowed(kernels, gates.dtype):
        try:
            from qa_jax.ops.kernels import lstm
        except ImportError:  # JAX has deprecated the backend that the kernel uses.
            announce("LSTM", "no kernel in this JAX")
        else:
            if recurrent.shape[1] <= lstm.WIDTH:
                announce("LSTM", "kernel")
                return lstm.padded_bilstm(gates, recurrent, lengths)
    announce("LSTM", "reference")
    return reference_bilstm(gates, recurrent, lengths)


def reference_bilstm(
    gates: Float[Array, "batch len 2*4*dim"],
    recurrent: Float[Array, "2 dim 4*dim"],
    lengths: Int[Array, "batch"],
) -> Float[Array, "batch len 2*dim"]:
    def step(
        state: tuple[Array, Array], inputs: tuple[Array, Array]
    ) -> tuple[tuple[Array, Array], Array]:
        (hidden, cell), (projected, real) = state, inputs
        total = (projected + hidden @ recurrent).astype(jnp.float32)
        write, forget, update, output = jnp.split(total, 4, axis=-1)
        cell = jax.nn.sigmoid(forget) * cell + jax.nn.sigmoid(write) * jnp.tanh(update)
        # The backward direction meets padding first, and must leave it with an empty state.
        cell = jnp.where(real, cell, 0)
        hidden = (jax.nn.sigmoid(output) * jnp.tanh(cell)).astype(hidden.dtype)
        return (hidden, cell), hidden

    def in_reading_order(forward: Array, backward: Array) -> Float[Array, "len 2 batch any"]:
        return jnp.stack([forward, backward[:, ::-1]]).transpose(2, 0, 1, 3)

    real = length_mask(lengths, gates.shape[1])[..., None]
    inputs = in_reading_order(*jnp.split(gates, 2, axis=-1)), in_reading_order(real, real)
    empty = jnp.zeros((2, len(gates), recurrent.shape[1]))
    _, hidden = jax.lax.scan(step, (empty.astype(gates.dtype), empty), inputs)
    return jnp.concatenate([hidden[:, 0], hidden[::-1, 1]], -1).swapaxes(0, 1)
