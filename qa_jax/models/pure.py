"""A reader as a pure function of a flat dict of weights, which is what JAX's transforms want."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array

from qa_jax.config import Config, DataConfig, EncoderLayout, WordTable
from qa_jax.data.batching.batch import Batch
from qa_jax.errors import UserError
from qa_jax.models.contract import Logits, Mode

# Each array under its path in the module, such as "head.start.weights". It is stored that way too.
Weights: TypeAlias = dict[str, Any]

_FROZEN_ATTRIBUTE = "frozen."  # Readers that were written before `freeze` rely on this name.


class PureReader:
    """A reader whose `nnx.Param`s are trained, and whose `nnx.BatchStat`s pass from step to step.

    All else is stored as it is, but for random streams, which each call seeds from its mode.
    """

    def __init__(self, config: Config, words: WordTable) -> None:
        if words.encoder:
            _require_room(config.data, words.encoder)
        self._config, self.words = config, words
        self.outline = nnx.eval_shape(lambda: self._build(0))
        self._graph = nnx.graphdef(self.outline)
        self._streams = nnx.state(self.outline, nnx.RngState)
        self._state = nnx.state(self.outline, nnx.Not(nnx.RngState))
        self.shapes: Weights = _named(self._state)
        parameters = _named(nnx.state(self.outline, nnx.Param))
        self.trained = [name for name in parameters if not name.startswith(_FROZEN_ATTRIBUTE)]
        self.statistics = list(_named(nnx.state(self.outline, nnx.BatchStat)))

    def initial_weights(self) -> Weights:
        reader = self._build(self._config.train.seed)
        return _named(nnx.state(reader, nnx.Not(nnx.RngState)))

    def require_fit(self, weights: Mapping[str, Any], problem: str) -> None:
        """Refuse weights that lack a name, have one too many, or differ in shape."""
        for name in sorted(self.shapes.keys() | weights.keys()):
            found, wanted = (
                getattr(side.get(name), "shape", None) for side in (weights, self.shapes)
            )
            if found != wanted:
                raise UserError(f"{problem}: {name} has shape {found}, not {wanted}")

    def __call__(self, weights: Weights, batch: Batch, mode: Mode) -> Logits:
        return self.with_statistics(weights, batch, mode)[0]

    def with_statistics(self, weights: Weights, batch: Batch, mode: Mode) -> tuple[Logits, Weights]:
        """Return the logits, and the batch statistics as the call left them."""
        weights = {name: jnp.asarray(weights[name]) for name in self.shapes}
        reader = self.module(weights, mode)
        logits = reader(batch, mode)
        after = _named(nnx.state(reader, nnx.Not(nnx.RngState)))
        for name, array in after.items():
            if name in self.shapes and name not in self.statistics and array is not weights[name]:
                raise UserError(
                    f"the reader changes {name} when it is called; only an nnx.BatchStat may change"
                )
        return logits, {name: after[name] for name in self.statistics}

    def module(self, weights: Weights, mode: Mode) -> Any:
        leaves = [jnp.asarray(weights[name]) for name in self.shapes]
        state = jax.tree.unflatten(jax.tree.structure(self._state), leaves)
        reader = nnx.merge(self._graph, self._seeded_streams(mode), state)
        reader.eval() if mode.seeds is None else reader.train()
        return reader

    def _build(self, seed: int) -> nnx.Module:
        return self._config.model.build(self._config.embedding, self.words, nnx.Rngs(seed))

    def _seeded_streams(self, mode: Mode) -> Any:
        leaves, structure = jax.tree.flatten(self._streams)

        def seeded(number: int, like: jax.ShapeDtypeStruct) -> Array:
            if not jnp.issubdtype(like.dtype, jax.dtypes.prng_key):
                return jnp.zeros(like.shape, like.dtype)  # The stream's count.
            seeds = mode.at(f"stream {number}").seeds
            return jax.random.split(jax.random.key(0 if seeds is None else seeds[0]), like.shape)

        return jax.tree.unflatten(
            structure, [seeded(number, like) for number, like in enumerate(leaves)]
        )


def _require_room(data: DataConfig, encoder: EncoderLayout) -> None:
    positions = encoder.pair_positions
    if data.pair_length and data.pair_length > positions:
        raise UserError(f"data.pair_length must be at most {positions} with this encoder")
    if not data.pair_length and data.window + data.max_question > encoder.capacity:
        raise UserError(
            "data.window and data.max_question together "
            f"must be at most {encoder.capacity} with this encoder"
        )


def _named(state: Any) -> Weights:
    leaves = jax.tree.leaves_with_path(nnx.to_pure_dict(state))
    return {jax.tree_util.keystr(path, simple=True, separator="."): leaf for path, leaf in leaves}
