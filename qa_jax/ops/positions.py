"""Positions, and sinusoidal encodings of positions and distances."""

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Float, Int

from qa_jax.data.batching.batch import Tensor


def positions_in(length: int) -> Int[Tensor, "len"]:
    """On the host, so that what follows from them is a constant. An export has no fixed length."""
    return (jnp if jax.export.is_symbolic_dim(length) else np).arange(length)


def sinusoids(positions: Int[Tensor, "len"], width: int) -> Float[Tensor, "len width"]:
    """Angles are never taken in the compute type: bfloat16 cannot tell 256 from 257."""
    xp, pairs = positions.__array_namespace__(), -(-width // 2)
    angles = positions[:, None] * 10_000.0 ** (-np.arange(pairs) / pairs)
    return xp.concatenate([xp.sin(angles), xp.cos(angles)], -1)[:, :width].astype(np.float32)
