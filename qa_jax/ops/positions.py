"""Positions, the distances within a segment, and sinusoidal encodings of both."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from qa_jax.data.batching.batch import Tensor


class Segments(NamedTuple):
    length: int
    memory: int

    def within(self, text_length: int) -> "Segments":
        """Sizes that give the same result on a short text, without attending to nothing."""
        if jax.export.is_symbolic_dim(text_length):  # An export's texts may be of any length.
            return self
        before_last = (text_length - 1) // self.length * self.length
        return Segments(min(self.length, text_length), min(self.memory, before_last))

    def distances(self) -> Int[np.ndarray, "distance"]:
        """Every query position less key position, from the furthest back to the furthest ahead."""
        return np.arange(self.memory + self.length - 1, -self.length, -1)


def positions_in(length: int) -> Int[Tensor, "len"]:
    """On the host, so that what follows from them is a constant. An export has no fixed length."""
    return (jnp if jax.export.is_symbolic_dim(length) else np).arange(length)


def sinusoids(positions: Int[Tensor, "len"], width: int) -> Float[Tensor, "len width"]:
    """Angles are never taken in the compute type: bfloat16 cannot tell 256 from 257."""
    xp, pairs = positions.__array_namespace__(), -(-width // 2)
    angles = positions[:, None] * 10_000.0 ** (-np.arange(pairs) / pairs)
    return xp.concatenate([xp.sin(angles), xp.cos(angles)], -1)[:, :width].astype(np.float32)
