"""The parts that users may write for themselves: a reader, a loss and an optimiser.

Each is a frozen config that a stored run knows by name: `class MyConfig(ModelConfig, name="mine")`,
or else the class's name without "Config".
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

from qa_jax.config.layouts import WordTable
from qa_jax.config.sections import EmbeddingConfig, Section
from qa_jax.config.values import Count, Fraction

if TYPE_CHECKING:
    import optax
    from flax import nnx
    from jaxtyping import Array, Float

    from qa_jax.data.batching.batch import Labels
    from qa_jax.models.contract import Logits

SHIPPED_READERS = {
    "BiDAF": "qa_jax.models.bidaf",
    "QANet": "qa_jax.models.qanet",
    "QANetXL": "qa_jax.models.qanet",
    "TransformerXL": "qa_jax.models.transformer_xl",
    "Bert": "qa_jax.models.bert",
    "BertBiDAF": "qa_jax.models.bert",
}
DEFINED: dict[tuple[str, str], type["Part"]] = {}  # By prefix and name, as they are imported.


@dataclass(frozen=True, kw_only=True)
class Part(Section):
    stored_name: ClassVar[str]

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        name = name or cls.__name__.removesuffix("Config")
        if cls.prefix == "model" and SHIPPED_READERS.get(name, cls.__module__) != cls.__module__:
            name = f"custom.{name}"  # The names of the shipped readers are theirs alone.
        cls.stored_name, DEFINED[cls.prefix, name] = name, cls


@dataclass(frozen=True, kw_only=True)
class ModelConfig(Part):
    """The settings that all readers share. Each subclasses this with its own, and `build`."""

    prefix = "model"
    trains_encoder: ClassVar[bool] = False  # Whether it fine-tunes a pretrained encoder.

    width: Count = 128
    dropout: Fraction = 0.1

    @property
    def pretrained(self) -> str | None:
        """The published encoder whose tokens and weights this reader starts from."""
        return None

    def build(self, embedding: EmbeddingConfig, words: WordTable, rngs: "nnx.Rngs") -> "nnx.Module":
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class LossConfig(Part):
    prefix = "loss"

    def __call__(self, logits: "Logits", labels: "Labels") -> Mapping[str, "Float[Array, 'batch']"]:
        """Return each part of each row's loss, by its name in the log. The parts add up."""
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class OptimizerConfig(Part):
    prefix = "optimizer"

    def build(self, learning_rate: "Float[Array, '']") -> "optax.GradientTransformation":
        """Build the optimiser for a dict of weights by name, anew for each step's learning rate."""
        raise NotImplementedError
