"""The types that every reader takes and gives."""

import dataclasses
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from flax import nnx
from jax.typing import DTypeLike
from jaxtyping import Array, Float, UInt32

from qa_jax.ops.dispatch import Backend, Kernels, Plan
from qa_jax.ops.dropout import dropout, salt_of, salted
from qa_jax.ops.hardware import Hardware, present_hardware

Module = TypeVar("Module", bound=nnx.Module)


class Logits(NamedTuple):
    """A reader's float32 output, far below zero on padding. Position 0 is the no-answer slot."""

    start: Float[Array, "batch ctx"]
    end: Float[Array, "batch ctx"]
    attention: Float[Array, "batch ctx qst"]  # For display; costs nothing where it is not read.


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Mode:
    """The options of one call. It is training, with dropout, if it has a seed for each row."""

    seeds: UInt32[Array, "batch"] | None = None
    dtype: DTypeLike = field(default=jnp.float32, metadata={"static": True})
    kernels: Kernels = field(default="auto", metadata={"static": True})
    hardware: Hardware = field(default_factory=present_hardware, metadata={"static": True})
    # Whether the context is padded so far that each row's question and separators would fit too.
    pair_fits_context: bool = field(default=False, metadata={"static": True})
    plan: Plan = field(default=Plan(), metadata={"static": True})
    rounds_products: bool = field(default=False, metadata={"static": True})

    @property
    def backend(self) -> Backend:
        return Backend(self.hardware, self.kernels, self.plan, self.rounds_products)

    def at(self, site: str | int) -> "Mode":
        """Return the mode for one part of a model, whose dropout is independent of the others'."""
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
