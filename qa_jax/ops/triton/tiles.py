"""The tiling that the fused sublayers share. A batch is one list of tokens, cut into tiles.

A program works through a run of tiles with the weights on chip, and sums their gradient as it
goes. Adding up the programs' sums afterwards needs no atomics, so the result is deterministic.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax.experimental import pallas as pl
from jaxtyping import Array, Float, Int

from qa_jax.ops.dispatch import Backend
from qa_jax.ops.dropout import Dropout, is_kept
from qa_jax.ops.norm import EPSILON
from qa_jax.ops.triton.launch import Ref, dot, launch

TILE = 32
_SUMMING_PROGRAMS = 128  # About one for each multiprocessor. Each more is one more sum to add up.
_OTHER_PROGRAMS = 512
_LEAST_TILES_TO_SUM = 2


class Tiling(NamedTuple):
    """The sizes and options that a sublayer's kernels are compiled for."""

    batch: int
    length: int
    rate: float
    interpret: bool

    @classmethod
    def of(cls, x: Float[Array, "batch len dim"], rate: float, backend: Backend) -> "Tiling":
        return cls(len(x), x.shape[1], rate, backend.hardware.is_cpu)

    @property
    def tiles(self) -> int:
        return -(-self.batch * self.length // TILE)

    def as_tokens(self, x: Float[Array, "batch len dim"]) -> Float[Array, "token dim"]:
        spare = self.tiles * TILE - self.batch * self.length
        return jnp.pad(x.reshape(-1, x.shape[-1]), ((0, spare), (0, 0)))

    def as_rows(self, x: Float[Array, "token dim"]) -> Float[Array, "batch len dim"]:
        return x[: self.batch * self.length].reshape(self.batch, self.length, -1)

    def run(self, kernel: Callable[..., None], inputs: Sequence[Any], *like: Any) -> list[Array]:
        """Launch a kernel, which sees whole arrays and is given the tiles that are its own."""
        return self._launch(kernel, inputs, like, -(-self.tiles // _OTHER_PROGRAMS), warps=4)

    def run_summing(
        self, kernel: Callable[..., None], inputs: Sequence[Any], rows: int, *like: Array
    ) -> list[Array]:
        """Launch one with a last output for each program's sums: `rows` of a packed gradient."""
        share = max(_LEAST_TILES_TO_SUM, -(-self.tiles // _SUMMING_PROGRAMS))
        sums = jax.ShapeDtypeStruct(
            (-(-self.tiles // share), rows, like[0].shape[1]), like[0].dtype
        )
        return self._launch(kernel, inputs, (*like, sums), share, warps=8)

    def _launch(
        self, kernel: Callable[..., None], inputs: Sequence[Any], like: Any, share: int, warps: int
    ) -> list[Array]:
        return launch(
            functools.partial(kernel, Tiles(self, share)),
            [jax.ShapeDtypeStruct(x.shape, x.dtype) for x in like],
            interpret=self.interpret,
            warps=warps,
            stages=1,
            grid=(-(-self.tiles // share),),
        )(*inputs)


class Tile(NamedTuple):
    tiling: Tiling
    number: Int[Array, ""]

    @property
    def rows(self) -> Any:
        return pl.ds(self.number * TILE, TILE)

    def load(self, ref: Ref) -> Float[Array, "tile dim"]:
        return ref[self.rows, :].astype(jnp.float32)

    def store(self, ref: Ref, values: Float[Array, "tile dim"]) -> None:
        ref[self.rows, :] = values.astype(ref.dtype)

    def neighbours(self, ref: Ref, shift: int) -> Float[Array, "tile dim"]:
        """Load the tokens `shift` later, clipped at the array's ends, so the caller must mask."""
        tokens = self.number * TILE + jnp.arange(TILE) + shift
        return ref[jnp.clip(tokens, 0, ref.shape[0] - 1), :].astype(jnp.float32)

    def places(self) -> tuple[Int[Array, "tile"], Int[Array, "tile"]]:
        """Return each token's row and position. Spare tokens lie past the last row's end."""
        tokens = self.number * TILE + jnp.arange(TILE)
        length = jnp.full(TILE, self.tiling.length, jnp.int32)
        row = jnp.minimum(jax.lax.div(tokens, length), self.tiling.batch - 1)
        return row, tokens - row * length

    def dropped(
        self, x: Float[Array, "tile dim"], refs: Dropout | None
    ) -> Float[Array, "tile dim"]:
        """Apply dropout and stochastic depth. Both passes compute the mask, so none is stored."""
        if refs is None:
            return x
        (row, position), width, rate = self.places(), x.shape[1], self.tiling.rate
        dropout = Dropout(refs.block_seeds[row], refs.salt[0], refs.survival[0])
        index = (position[:, None] * width + jnp.arange(width)[None]).astype(jnp.uint32)
        kept = is_kept(dropout.seeds[:, None], index, rate)
        return jnp.where(kept, x * (dropout.gain / (1 - rate))[:, None], 0.0)


class Tiles(NamedTuple):
    """The run of tiles that one program owns."""

    tiling: Tiling
    share: int

    def sum(self, visit: Callable[[Tile], Sequence[Array]], *shapes: tuple[int, ...]) -> Any:
        """Call `visit` on each tile, and add up what it returns, which has these shapes."""

        def add(number: Array, sums: list[Array]) -> list[Array]:
            return [
                a + b for a, b in zip(sums, visit(Tile(self.tiling, number)) or (), strict=True)
            ]

        first = pl.program_id(0) * self.share
        stop = jnp.minimum(first + self.share, self.tiling.tiles)
        return jax.lax.fori_loop(first, stop, add, [jnp.zeros(shape) for shape in shapes])

    def each(self, visit: Callable[[Tile], Any]) -> None:
        self.sum(visit)


def as_operands(dropout: Dropout | None) -> Dropout | None:
    return dropout and Dropout(*map(jnp.atleast_1d, dropout))


def pack(*weights: Float[Array, "*rows dim"]) -> Float[Array, "row dim"]:
    """Join a sublayer's weights as one array, so that one launch sums all of their gradients."""
    return jnp.concatenate([jnp.atleast_2d(weight) for weight in weights])


def load_matrix(packed_ref: Ref, number: int, dtype: Any) -> Float[Array, "dim dim"]:
    """Load one of the square matrices, which come first in a packed array."""
    width = packed_ref.shape[1]
    return packed_ref[pl.ds(number * width, width), :].astype(dtype)


def load_vectors(packed_ref: Ref, matrices: int) -> list[Float[Array, "1 dim"]]:
    rows, width = packed_ref.shape
    return [packed_ref[row, :][None] for row in range(matrices * width, rows)]


def store_matrix(sums_ref: Ref, number: int, matrix: Float[Array, "dim dim"]) -> None:
    rows = pl.ds(number * len(matrix), len(matrix))
    sums_ref[pl.program_id(0), rows, :] = matrix.astype(sums_ref.dtype)


def store_vectors(sums_ref: Ref, vectors: Sequence[Float[Array, "dim"]]) -> None:
    for row, vector in enumerate(vectors, sums_ref.shape[1] - len(vectors)):
        sums_ref[pl.program_id(0), row, :] = vector.astype(sums_ref.dtype)


def total(*sums: Float[Array, "program _ dim"]) -> Float[Array, "row dim"]:
    """Add up the gradient of a packed array, from the sums for each stretch of its rows."""
    return jnp.concatenate(sums, 1).sum(0, dtype=jnp.float32)


def weight_gradient(
    inputs: Float[Array, "tile m"], d_outputs: Float[Array, "tile n"], dtype: Any
) -> Float[Array, "m n"]:
    return dot(inputs.astype(dtype).T, d_outputs.astype(dtype))


def standardise(
    x: Float[Array, "tile dim"],
) -> tuple[Float[Array, "tile dim"], Float[Array, "tile 1"]]:
    """Return layer normalisation before its scale and bias, and the inverse deviation."""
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
