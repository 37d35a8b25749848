"""Small weights of one shape as one array, so that an update is a few launches and not hundreds."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax

from qa_jax.models.pure import Weights

# A larger weight keeps the device busy by itself, and copying it would cost more than a launch.
_LARGEST_STACKED = 2**16


class Group(NamedTuple):
    names: tuple[str, ...]
    is_matrix: bool  # Maps one vector to another, unlike norms, biases, taps and look-up tables.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Stacked:
    """A pytree with one leaf for each group, whose first axis runs over the group's names."""

    arrays: tuple[Any, ...]
    groups: tuple[Group, ...] = field(metadata={"static": True})

    @classmethod
    def of(cls, weights: Weights) -> "Stacked":
        alike = defaultdict(list)
        for name, array in weights.items():
            is_matrix = array.ndim > 1 and name.rpartition(".")[2] in ("kernel", "recurrent")
            alone = name if array.size > _LARGEST_STACKED else None
            alike[is_matrix, array.shape, array.dtype, alone].append(name)
        groups = tuple(Group(tuple(names), key[0]) for key, names in alike.items())
        return cls((), groups).restack(weights)

    def restack(self, weights: Weights) -> "Stacked":
        """Stack other arrays in these groups. An optimiser keeps none for those it leaves out."""
        arrays = (
            jnp.stack([weights[name] for name in names])
            if names[0] in weights
            else optax.MaskedNode()
            for names, _ in self.groups
        )
        return dataclasses.replace(self, arrays=tuple(arrays))

    def unstack(self) -> Weights:
        return {
            name: array[index]
            for (names, _), array in zip(self.groups, self.arrays, strict=True)
            if not isinstance(array, optax.MaskedNode)
            for index, name in enumerate(names)
        }

    def label(self, matrices: Any, others: Any) -> "Stacked":
        labels = (matrices if group.is_matrix else others for group in self.groups)
        return dataclasses.replace(self, arrays=tuple(labels))


def unstack_all(tree: Any) -> Any:
    """Turn each `Stacked` into a dict of weights, which is how checkpoints hold them."""
    return jax.tree.map(lambda x: x.unstack() if _is_stacked(x) else x, tree, is_leaf=_is_stacked)


def restack_all(tree: Any, like: Any) -> Any:
    """Undo `unstack_all(like)`."""
    return jax.tree.map(
        lambda old, new: old.restack(new) if _is_stacked(old) else new,
        like,
        tree,
        is_leaf=_is_stacked,
    )


def _is_stacked(node: Any) -> bool:
    return isinstance(node, Stacked)
