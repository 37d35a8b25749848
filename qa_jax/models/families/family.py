"""The description that each family of pretrained encoders gives of itself."""

import json
from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from flax import nnx
from jaxtyping import Array, Float, Int

from qa_jax.config import EncoderLayout
from qa_jax.data.batching.batch import Batch
from qa_jax.data.batching.pairs import join
from qa_jax.data.text.tokenizer_files import PairTemplate
from qa_jax.models.contract import Mode
from qa_jax.models.families.pairs import Encoded, pair_length, separate

# Each of our weights, and the published ones that it is a concatenation of. One that we call a
# kernel is published transposed.
WeightNames: TypeAlias = dict[str, list[str]]
Ids: TypeAlias = Int[Array, "batch len"]
# The last layer's output, and its queries, keys and values.
Layers: TypeAlias = tuple[Float[Array, "batch len dim"], Float[Array, "batch len 3*dim"]]


class PretrainedEncoder(nnx.Module):
    """A module that starts from the published weights, wherever a reader keeps it."""

    layout: EncoderLayout

    def __call__(self, batch: Batch, mode: Mode) -> Encoded:
        pair = join(
            jax.tree.map(jnp.asarray, batch), self.layout, pair_length(batch, self.layout, mode)
        )
        x, last_qkv = self.encode(pair.ids, pair.segments, pair.lengths, mode)
        return separate(x, last_qkv, pair, batch, self.layout.heads)

    def encode(self, ids: Ids, segments: Ids, lengths: Int[Array, "batch"], mode: Mode) -> Layers:
        raise NotImplementedError


class Options(dict[str, Any]):
    """A model's config.json. Its methods raise ValueError for one that we cannot run."""

    @classmethod
    def of(cls, layout: EncoderLayout) -> "Options":
        return cls(json.loads(layout.options))

    def size(self, key: str, default: int | None = None, least: int = 1) -> int:
        if key not in self and default is None:
            raise ValueError(f"its config.json lacks {key!r}")
        if type(value := self.get(key, default)) is not int or value < least:
            raise ValueError(f"its {key} is {value!r}, not a whole number from {least}")
        return value

    def require(self, key: str, *supported: Any) -> None:
        """Refuse an unsupported value. Transformers assumes the first where the file is silent."""
        if self.get(key, supported[0]) not in supported:
            raise ValueError(f"it has {key} {self[key]!r}, and only {supported[0]!r} can be read")


def dense(ours: str, *theirs: str, bias: bool = True) -> WeightNames:
    kinds = {"kernel": "weight", "bias": "bias"} if bias else {"kernel": "weight"}
    return {f"{ours}.{key}": [f"{part}.{kind}" for part in theirs] for key, kind in kinds.items()}


def norm(ours: str, theirs: str) -> WeightNames:
    return {f"{ours}.scale": [f"{theirs}.weight"], f"{ours}.bias": [f"{theirs}.bias"]}


class Family(NamedTuple):
    model_type: str  # As config.json has it.
    architecture: str  # Transformers' class for answering questions.
    prefix: str  # Before the names of the encoder's weights, in a model that has a head.
    tokenizer_class: str
    read_layout: Callable[[Options, PairTemplate], EncoderLayout]
    build: Callable[[EncoderLayout, float, nnx.Rngs], PretrainedEncoder]
    weight_names: Callable[[EncoderLayout], WeightNames]
    # The span head, and any layer that the family puts between the encoder and it.
    head_names: WeightNames = dense("pointers", "qa_outputs")
    build_transform: Callable[[EncoderLayout, nnx.Rngs], nnx.Module] | None = None
    skips_padding: bool = True  # Whether all of its costly parts have CPU kernels, which do.
