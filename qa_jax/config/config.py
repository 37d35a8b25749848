"""A whole config: its sections, its stages, and copies of it with other settings."""

import dataclasses
import difflib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePath
from typing import Any, NamedTuple

from qa_jax.config.base_classes import LossConfig, ModelConfig, OptimizerConfig
from qa_jax.config.sections import DataConfig, EmbeddingConfig, TrainConfig
from qa_jax.config.values import Changes, parse_overrides, settings_of
from qa_jax.errors import UserError


class Origin(NamedTuple):
    """The shipped recipe that a config was made from, as it was loaded."""

    path: str  # Within the shipped folder, since two recipes may have one name.
    settings: Mapping[str, Any]  # As `stated` gives them.

    @property
    def name(self) -> str:
        return PurePath(self.path).stem


def stated(config: "Config") -> dict[str, Any]:
    """Return all that a recipe says, as JSON values: its settings, parts' names and stages."""
    parts = {kind: part.stored_name for kind in OPTIONAL_PARTS if (part := getattr(config, kind))}
    stages = {"stages": config.stages} if config.stages else {}
    return json.loads(json.dumps(config.settings() | parts | stages, default=os.fspath))


def is_adjustable(key: str) -> bool:
    """Say whether trained weights mean the same with another value of this reader's setting."""
    return "drop" in key or key in ("model.memory", "model.segment", "model.sublayer_init")


def _may_change_between_stages(key: str) -> bool:
    if key.startswith(("model.", "embedding.")):
        return is_adjustable(key)
    return key == "data.train" or key not in (*SOURCE_SETTINGS, "data.prepared", "train.init_from")


# The settings that a prepared folder stands in for.
SOURCE_SETTINGS = (
    "data.train",
    "data.dev",
    "data.extra",
    "data.vectors",
    "data.vector_bits",
    "data.ner_model",
)
_SECTIONS = {
    "model": ModelConfig,
    "data": DataConfig,
    "embedding": EmbeddingConfig,
    "train": TrainConfig,
    "loss": LossConfig,
    "optimizer": OptimizerConfig,
}
OPTIONAL_PARTS = ("loss", "optimizer")


@dataclass(frozen=True, kw_only=True)
class Config:
    model: ModelConfig
    data: DataConfig = field(default_factory=DataConfig)
    embedding: EmbeddingConfig = field(default_factory=EmbeddingConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    loss: LossConfig | None = None  # In place of the usual one.
    optimizer: OptimizerConfig | None = None  # In place of train.optimizer.
    # Trained in turn, each from the last one's weights. Each changes some of the settings above.
    stages: Mapping[str, Changes] = field(default_factory=dict, hash=False)
    origin: Origin | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name, kind in _SECTIONS.items():
            if isinstance(value := getattr(self, name), type) and issubclass(value, kind):
                raise UserError(f"{name} must be an instance; write {name}={value.__name__}()")
            if not isinstance(value, kind) and not (value is None and name in OPTIONAL_PARTS):
                example = "QANetConfig" if name == "model" else kind.__name__
                raise UserError(f"{name} must be a config such as {example}(...); got {value!r}")
        if not isinstance(self.stages, Mapping):
            raise UserError('stages must be a dict such as {"first": {"train.epochs": 2}}')
        for name, changes in self.stages.items():
            if not (isinstance(name, str) and isinstance(changes, Mapping)):
                raise UserError(f"stage {name!r} needs a name, and a dict of settings")
            if fixed := [key for key in changes if not _may_change_between_stages(key)]:
                self._locate(fixed[0])
                raise UserError(f"stage {name!r} changes {fixed[0]}, which all stages must share")
        if self.stages:
            self.by_stage()  # Checks their values.

    def by_stage(self) -> list["Config"]:
        """Return each stage's config. A config without stages is its own only stage."""
        plain = dataclasses.replace(self, stages={})
        return [plain.with_settings(changes) for changes in self.stages.values()] or [self]

    def settings(self) -> dict[str, Any]:
        """Return every value, under its `section.key`."""
        return {
            f"{section}.{key}": value
            for section in _SECTIONS
            if getattr(self, section) is not None
            for key, value in dataclasses.asdict(getattr(self, section)).items()
        }

    def with_settings(self, changes: Mapping[str, Any]) -> "Config":
        """Return a copy with the given `section.key` values, in every stage."""
        sections: dict[str, dict[str, Any]] = {}
        for key, value in changes.items():
            section, name = self._locate(key)
            setting = settings_of(type(getattr(self, section)))[name]
            sections.setdefault(section, {})[name] = setting.convert(value)
        changed = {s: dataclasses.replace(getattr(self, s), **v) for s, v in sections.items()}
        origin = self.origin and self.origin._replace(
            settings={k: v for k, v in self.origin.settings.items() if k not in changes}
        )
        stages = {
            name: {key: value for key, value in own.items() if key not in changes}
            for name, own in self.stages.items()
        }
        return dataclasses.replace(self, **changed, stages=stages, origin=origin)

    def with_overrides(self, overrides: Iterable[str]) -> "Config":
        """Return a copy changed by command-line `section.key=value` strings."""
        return self.with_settings(parse_overrides(overrides))

    def _locate(self, key: str) -> tuple[str, str]:
        known = list(self.settings())
        section, _, name = key.rpartition(".")
        if key not in known:
            same_name = [other for other in known if other.endswith(f".{name}")]
            nearest = difflib.get_close_matches(key, same_name or known, n=1, cutoff=0)[0]
            raise UserError(f"unknown setting {key!r}; did you mean {nearest}?")
        return section, name
