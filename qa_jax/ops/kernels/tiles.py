"""Pieces of the fused sublayers. A batch is one list of tokens, and a program owns TILE of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jaxtyping import Array, Float, Int, UInt32

from qa_jax.ops.dropout import GOLDEN_RATIO, Noise, is_kept
from qa_jax.ops.kernels.triton import Ref, launch
from qa_jax.ops.norm import EPSILON

TILE = 32


class Tokens(NamedTuple):
    """What a token needs to know of the row that it came from."""

    seeds: UInt32[Array, "token"]  # Advanced to its position, to give the reference's mask.
    gain: Float[Array, "token"]
    before: Int[Array, "token"]  # How many positions precede it in its row.
    after: Int[Array, "token"]  # How many follow it, padding included.
    real_after: Int[Array, "token"]  # How many real ones follow it; negative on padding.


def on_tokens(
    function: Callable[[Array, Tokens], Array],
    x: Float[Array, "batch len dim"],
    lengths: Int[Array, "batch"] | None,
    noise: Noise | None,
) -> Float[Array, "batch len dim"]:
    """Apply `function` to the batch as a whole number of tiles."""
    batch, length, width = x.shape
    seeds, gain = noise or (jnp.zeros(batch, jnp.uint32), jnp.ones(batch))
    position, spare = jnp.arange(length), -batch * length % TILE
    by_row = Tokens(
        seeds[:, None] + (position * width).astype(jnp.uint32) * GOLDEN_RATIO,
        gain[:, None],
        position,
        length - 1 - position,
        (length if lengths is None else lengths[:, None]) - 1 - position,
    )
    tokens = Tokens(
        *(jnp.pad(jnp.broadcast_to(v, (batch, length)).ravel(), (0, spare)) for v in by_row)
    )
    result = function(jnp.pad(x.reshape(-1, width), ((0, spare), (0, 0))), tokens)
    return result[: batch * length].reshape(x.shape)


def run(kernel: Callable[..., None], inputs: Sequence[Any], outputs: Sequence[Any]) -> list[Array]:
    """The first input has a row for each token. Kernels see whole arrays, and find their tile."""
    return launch(kernel, list(outputs), warps=4, stages=1, grid=(len(inputs[0]) // TILE,))(*inputs)


def like(x: Array, width: int | None = None) -> jax.ShapeDtypeStruct:
    return jax.ShapeDtypeStruct((len(x), width or x.shape[1]), x.dtype)


def tile_sums(x: Array, count: int, width: int | None = None) -> jax.ShapeDtypeStruct:
    """Room for `count` vectors a tile. Summing over tiles gives the small weights' gradients."""
    return jax.ShapeDtypeStruct((len(x) // TILE, count, width or x.shape[1]), jnp.float32)


def store_sums(sums_ref: Ref, terms: Sequence[Float[Array, "tile dim"]]) -> None:
    for index, term in enumerate(terms):
        sums_ref[pl.program_id(0), index, :] = term.sum(0)


def own() -> Any:
    return pl.ds(pl.program_id(0) * TILE, TILE)


def neighbours(ref: Ref, shift: int) -> Float[Array, "tile dim"]:
    """The rows `shift` after this tile's. Clipped at the array's ends, so the caller must mask."""
    rows = jnp.clip(pl.program_id(0) * TILE + jnp.arange(TILE) + shift, 0, ref.shape[0] - 1)
    return ref[rows, :].astype(jnp.float32)


def standardise(
    x: Float[Array, "tile dim"],
) -> tuple[Float[Array, "tile dim"], Float[Array, "tile 1"]]:
    """Layer normalisation before its scale and bias, and the inverse deviation."""
    centred = x - x.sum(1)[:, None] / x.shape[1]
    inverse = jax.lax.rsqrt((centred * centred).sum(1)[:, None] / x.shape[1] + EPSILON)
    return centred * inverse, inverse


def standardise_gradient(
    d_unit: Float[Array, "tile dim"],
    unit: Float[Array, "tile dim"],
    inverse: Float[Array, "tile 1"],
) -> Float[Array, "tile dim"]:
    along = d_unit.sum(1)[:, None] + unit * (d_unit * unit).sum(1)[:, None]
    return (d_unit - along / unit.shape[1]) * inverse


def noise_factor(tokens: Tokens, width: int, rate: float) -> Float[Array, "tile dim"]:
    """Dropout and stochastic depth as one factor. Both passes compute it, so it is never stored."""
    columns = jnp.arange(width).astype(jnp.uint32)
    kept = is_kept(tokens.seeds[own()][:, None], columns[None], rate)
    return jnp.where(kept, tokens.gain[own()][:, None] / (1 - rate), 0.0)


def weight_gradient(
    inputs: Float[Array, "token m"], d_outputs: Float[Array, "token n"]
) -> Float[Array, "m n"]:
    return jnp.einsum("tm,tn->mn", inputs, d_outputs, preferred_element_type=jnp.float32)
