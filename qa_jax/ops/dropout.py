"""Dropout from an integer hash of (seed, position), which fuses into its neighbours.

Each row has a seed of its own, so its mask is the same in any bucket, batch or device.
"""

import math
import zlib
from typing import NamedTuple

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, UInt32

GOLDEN_RATIO = np.uint32(0x9E3779B9)


class Dropout(NamedTuple):
    """The dropout and stochastic depth that training applies to a sublayer's output."""

    block_seeds: UInt32[Array, "batch"]
    salt: UInt32[Array, ""]  # Tells this sublayer from the others of its block.
    survival: Float[Array, ""]  # The chance that a row runs the sublayer.

    @property
    def seeds(self) -> UInt32[Array, "batch"]:
        return salted(self.block_seeds, self.salt)

    @property
    def gain(self) -> Float[Array, "batch"]:
        """The gain of stochastic depth (Huang et al. 2016): 0 on a row that skips the sublayer."""
        uniform = (_mix(~self.seeds) >> 8).astype(jnp.float32) / 2**24
        return jnp.where(uniform < self.survival, 1 / self.survival, 0.0)

    def __call__(self, x: Float[Array, "batch len dim"], rate: float) -> Array:
        x = dropout(x, self.seeds, rate) if rate else x
        return x * self.gain[:, None, None].astype(x.dtype)


def salt_of(site: str | int) -> np.uint32:
    return np.uint32(zlib.crc32(str(site).encode()))


def salted(seeds: UInt32[Array, "batch"], salt: Array | np.uint32) -> UInt32[Array, "batch"]:
    return seeds * GOLDEN_RATIO + salt


def is_kept(
    seeds: UInt32[Array, "*#shape"], index: UInt32[Array, "*#shape"], rate: float
) -> Bool[Array, "*shape"]:
    return _mix(seeds + index * GOLDEN_RATIO) >= least_kept(rate)


def least_kept(rate: float) -> np.uint32:
    """Return the lowest hash that dropout keeps."""
    return np.uint32(rate * 2**32)


def dropout(
    x: Float[Array, "batch *rest"], seeds: UInt32[Array, "batch"], rate: float
) -> Float[Array, "batch *rest"]:
    index = jnp.arange(math.prod(x.shape[1:]), dtype=jnp.uint32).reshape(x.shape[1:])
    kept = is_kept(jnp.expand_dims(seeds, range(1, x.ndim)), index, rate)
    return jnp.where(kept, x * (1 / (1 - rate)), 0)


def _mix(x: UInt32[Array, "*shape"]) -> UInt32[Array, "*shape"]:
    """Apply MurmurHash3's finaliser, less a last shift that leaves the high bits alone."""
    x = (x ^ (x >> 16)) * np.uint32(0x85EBCA6B)
    return (x ^ (x >> 13)) * np.uint32(0xC2B2AE35)
