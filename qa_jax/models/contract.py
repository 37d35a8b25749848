"""What every reader takes and gives, and how one is split into a function and its weights."""

import dataclasses
import zlib
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt32

from qa_jax.config import Config, WordTable
from qa_jax.data.batch import Batch
from qa_jax.errors import UserError
from qa_jax.ops.dropout import GOLDEN_RATIO, dropout
from qa_jax.ops.forms import Kernels


class Logits(NamedTuple):
    """In float32, and far below zero on padding. Position 0 is the no-answer slot."""

    start: Float[Array, "batch ctx"]
    end: Float[Array, "batch ctx"]
    attention: Float[Array, "batch ctx qst"]  # For display; costs nothing where it is not read.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mode:
    """How one call computes. With a seed for each row it is training; without, it has no noise."""

    seeds: UInt32[Array, "batch"] | None = None
    dtype: DTypeLike = field(default=jnp.float32, metadata={"static": True})
    kernels: Kernels = field(default="auto", metadata={"static": True})

    def at(self, site: str | int) -> "Mode":
        """The mode for one part of a model, with noise independent of every other part's."""
        if self.seeds is None:
            return self
        salt = np.uint32(zlib.crc32(str(site).encode()))
        return dataclasses.replace(self, seeds=self.seeds * GOLDEN_RATIO + salt)

    def dropout(self, x: Float[Array, "batch *rest"], rate: float) -> Float[Array, "batch *rest"]:
        return x if self.seeds is None or not rate else dropout(x, self.seeds, rate)


# What a reader keeps in an attribute of this name is stored with it, but never trained.
FROZEN = "frozen"

Weights: TypeAlias = dict[str, Any]
Forward: TypeAlias = Callable[[Weights, Batch, Mode], Logits]


def initial_weights(config: Config, words: WordTable) -> Weights:
    reader = config.model.build(config.embedding, words, nnx.Rngs(config.train.seed))
    return nnx.to_pure_dict(nnx.state(reader))


def forward_function(config: Config, words: WordTable) -> tuple[Forward, Weights]:
    """The reader as a pure function for JAX's transforms, and the shapes of its weights."""
    if words.encoder and config.data.window + config.data.max_question > words.encoder.capacity:
        raise UserError(
            "data.window and data.max_question together "
            f"must be at most {words.encoder.capacity} with this encoder"
        )
    graph, state = nnx.split(
        nnx.eval_shape(lambda: config.model.build(config.embedding, words, nnx.Rngs(0)))
    )

    def forward(weights: Weights, batch: Batch, mode: Mode) -> Logits:
        return nnx.merge(graph, weights)(batch, mode)

    return forward, nnx.to_pure_dict(state)


def trainable(weights: Weights) -> Weights:
    return {name: part for name, part in weights.items() if name != FROZEN}


def count_parameters(weights: Weights) -> int:
    return sum(leaf.size for leaf in jax.tree.leaves(weights))
