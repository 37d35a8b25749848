"""Trees of arrays as flat, named arrays, so that stored weights outlive library changes."""

from collections.abc import Mapping
from typing import Any

import jax
import numpy as np


def flatten(tree: Any) -> dict[str, np.ndarray]:
    """Copy a tree to named arrays on the host, which stay valid after its buffers are donated."""
    leaves = jax.tree.leaves_with_path(jax.device_get(tree))
    return {_name(path): np.array(leaf) for path, leaf in leaves}


def unflatten(arrays: Mapping[str, np.ndarray], like: Any) -> Any:
    """Rebuild a tree as `like` is, or raise ValueError, naming a missing or misshapen array."""
    wanted = {_name(path): leaf.shape for path, leaf in jax.tree.leaves_with_path(like)}
    found = {name: array.shape for name, array in arrays.items()}
    for name, shape in wanted.items():
        if found.get(name) != shape:
            raise ValueError(f"{name} has shape {found.get(name)}, not {shape}")
    return jax.tree.map_with_path(lambda path, _: arrays[_name(path)], like)


def _name(path: Any) -> str:
    return jax.tree_util.keystr(path, simple=True, separator=".")
