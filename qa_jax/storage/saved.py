"""A trained reader as data, wherever it was loaded from."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from qa_jax.config import Config, ModelConfig
from qa_jax.config.base_classes import DEFINED
from qa_jax.config.config import OPTIONAL_PARTS, stated
from qa_jax.config.values import settings_of
from qa_jax.data.vectors.vocabulary import Vocabulary
from qa_jax.errors import UserError
from qa_jax.files import fingerprint
from qa_jax.storage.checkpoints import Arrays
from qa_jax.storage.fields import FittedField

UNTUNED_THRESHOLD = 0.5
NEVER_ABSTAIN = 1.0


@dataclass(frozen=True, kw_only=True)
class OnnxConfig(ModelConfig, name="ONNX"):
    """The stand-in for the reader of an ONNX export, whose settings are fixed in its graph."""

    width: ClassVar[int]  # type: ignore[misc]
    dropout: ClassVar[float]  # type: ignore[misc]


@dataclass(frozen=True)
class Stage:
    """One stage of a recipe, or a whole run whose recipe has none."""

    name: str
    train_data: list[str]
    steps: int
    minutes: float  # With compiling and scoring.
    device: str
    changes: dict[str, Any] = field(default_factory=dict)  # To its recipe's settings.
    teachers: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Provenance:
    """The record of how a reader was trained here. That of a published model is empty."""

    train_data: list[str] = field(default_factory=list)
    dev_data: str | None = None  # What chose the checkpoint.
    step: int = 0  # In its own run.
    minutes: float = 0.0  # Of all its stages.
    device: str = ""
    scores: dict[str, float] | None = None  # On `dev_data`.
    learned_to_abstain: bool = True
    stages: list[Stage] = field(default_factory=list)


@dataclass(frozen=True)
class SavedReader:
    config: Config
    vocabulary: Vocabulary
    weights: Arrays
    threshold: float
    provenance: Provenance
    name: str  # As the user gave it.
    run_folder: Path | None = None  # Where its dev set and log are, if it is from a run.
    graph: Path | None = None  # An ONNX graph, which takes the place of `weights`.
    graph_parameters: int = 0
    fields: Sequence[FittedField] = ()

    @property
    def parameters(self) -> int:
        return self.graph_parameters or count_parameters(self.weights)

    def weights_fingerprint(self) -> str:
        if self.graph:
            return fingerprint(np.fromfile(self.graph, np.uint8))
        # By name, since safetensors gives them in another order each time.
        return fingerprint(*(self.weights[name] for name in sorted(self.weights)))

    def brief_fingerprint(self) -> str:
        """Hash each weight's first numbers, which tells trainings apart without reading it all."""
        return fingerprint(*(self.weights[name].flat[:1024] for name in sorted(self.weights)))


def count_parameters(weights: Mapping[str, Any]) -> int:
    return sum(array.size for array in weights.values())


def describe(config: Config) -> dict[str, Any]:
    """Describe a config in JSON values: its reader's name, every setting, and any stages."""
    return {"model": config.model.stored_name, **stated(config)}


def for_answering(described: dict[str, Any]) -> dict[str, Any]:
    """Drop any loss or optimiser of the user's, whose files then need not be at hand."""
    kept = {k: v for k, v in described.items() if k.partition(".")[0] not in OPTIONAL_PARTS}
    if "stages" in kept:
        kept["stages"] = {name: for_answering(own) for name, own in kept["stages"].items()}
    return kept


def config_of(described: dict[str, Any], *, with_reader: bool = True) -> Config:
    """Rebuild a described config. An ONNX graph does without its reader's class, and so JAX."""
    kinds = [kind for kind in ("model", *OPTIONAL_PARTS) if kind in described]
    parts = (
        {kind: _part(kind, described) for kind in kinds} if with_reader else {"model": OnnxConfig()}
    )
    others = {k: v for k, v in described.items() if k.partition(".")[0] not in (*kinds, "stages")}
    config = Config(**parts).with_settings(others)
    return dataclasses.replace(config, stages=described.get("stages", {}))


def _part(kind: str, described: dict[str, Any]) -> Any:
    """Rebuild a part from a class that is already imported: a stored file never runs code."""
    from qa_jax import models  # noqa: F401 (defines the shipped readers)

    name, noun = described[kind], "reader" if kind == "model" else kind
    if (kind, name) not in DEFINED:
        raise UserError(
            f"unknown {noun} {name!r}; give the file or module that defines it with "
            "--include FILE_OR_MODULE, or in Python import it first"
        )
    # Together, since a part may have settings without a default, or that depend on each other.
    known = settings_of(DEFINED[kind, name])
    values = {k.partition(".")[2]: v for k, v in described.items() if k.startswith(f"{kind}.")}
    if unknown := [key for key in values if key not in known]:
        raise UserError(f"the stored {name} {noun} has {kind}.{unknown[0]}, which its class lacks")
    return DEFINED[kind, name](**{key: known[key].convert(value) for key, value in values.items()})
