"""What every reader takes and gives."""

import dataclasses
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt32

from qa_jax.ops.backend import Backend, Kernels
from qa_jax.ops.dropout import dropout, salt_of, salted
from qa_jax.ops.hardware import Hardware, present_hardware

Module = TypeVar("Module", bound=nnx.Module)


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
    hardware: Hardware = field(default_factory=present_hardware, metadata={"static": True})
    # Whether the context is padded so far that each row's question and separators would fit too.
    pair_fits_context: bool = field(default=False, metadata={"static": True})

    @property
    def backend(self) -> Backend:
        return Backend(self.hardware, self.kernels)

    def at(self, site: str | int) -> "Mode":
        """The mode for one part of a model, with noise independent of every other part's."""
        if self.seeds is None:
            return self
        return dataclasses.replace(self, seeds=salted(self.seeds, salt_of(site)))

    def dropout(self, x: Float[Array, "batch *rest"], rate: float) -> Float[Array, "batch *rest"]:
        return x if self.seeds is None or not rate else dropout(x, self.seeds, rate)


class Frozen(nnx.Variable):
    """Weights that are stored with a reader, but get no gradient and no optimiser state."""


def freeze(module: Module) -> Module:
    """Turn each `nnx.Param` of a module into a `Frozen`, in place, and return the module."""
    for _, owner in list(nnx.iter_graph(module)):
        for name, value in list(vars(owner).items()) if isinstance(owner, nnx.Module) else ():
            if isinstance(value, nnx.Param):
                setattr(owner, name, Frozen(value[...]))
    return module
