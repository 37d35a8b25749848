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
        """Return sizes that give the same result on a short text, without attending to nothing."""
        if jax.export.is_symbolic_dim(text_length):  # An export's texts may be of any length.
            return self
        before_last = (text_length - 1) // self.length * self.length
        return Segments(min(self.length, text_length), min(self.memory, before_last))

    def distances(self) -> Int[np.ndarray, "distance"]:
        """List each query position less key position, from furthest back to furthest ahead."""
        return np.arange(self.memory + self.length - 1, -self.length, -1)


def positions_in(length: int) -> Int[Tensor, "len"]:
    """Number the positions on the host, as a constant, unless an export leaves the length open."""
    return (jnp if jax.export.is_symbolic_dim(length) else np).arange(length)


def sinusoids(positions: Int[Tensor, "len"], width: int) -> Float[Tensor, "len width"]:
    """Encode positions, never in the compute type: bfloat16 cannot tell 256 from 257."""
    xp, pairs = positions.__array_namespace__(), -(-width // 2)
    angles = positions[:, None] * 10_000.0 ** (-np.arange(pairs) / pairs)
    return xp.concatenate([xp.sin(angles), xp.cos(angles)], -1)[:, :width].astype(np.float32)
