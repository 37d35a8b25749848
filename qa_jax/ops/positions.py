"""Sinusoidal encodings of positions and distances."""

import numpy as np
from jaxtyping import Float, Int


def sinusoids(positions: Int[np.ndarray, "len"], width: int) -> Float[np.ndarray, "len width"]:
    """Angles are taken on the host at full precision: bfloat16 cannot tell 256 from 257."""
    pairs = -(-width // 2)
    angles = positions[:, None] * 10_000.0 ** (-np.arange(pairs) / pairs)
    return np.concatenate([np.sin(angles), np.cos(angles)], -1)[:, :width].astype(np.float32)
