"""Every setting but the readers' own, which live beside them. See docs/configuration.md."""

import dataclasses
import difflib
import json
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple

from qa_jax.config.values import (
    Changes,
    Count,
    Fraction,
    Name,
    NonNegative,
    Positive,
    Switch,
    Whole,
    parse_overrides,
    settings_of,
)
from qa_jax.errors import UserError

if TYPE_CHECKING:
    from flax import nnx


@dataclass(frozen=True, kw_only=True)
class Section:
    prefix: ClassVar[str]

    def __post_init__(self) -> None:
        for name, setting in settings_of(type(self)).items():
            setting.check(f"{self.prefix}.{name}", getattr(self, name))


@dataclass(frozen=True, kw_only=True)
class DataConfig(Section):
    prefix = "data"

    train: Name = "squad:train"
    dev: Name = "squad:dev"
    extra: Name | None = None
    vectors: Name | None = "glove"
    vector_bits: Literal[16, 8] = 16
    prepared: Name | None = None
    ner_model: Name = "en_core_web_sm"
    window: Count = 400
    overlap: Whole = 128
    pair_length: Count | None = None
    max_question: Count = 64
    max_answer: Count = 30
    excerpt: Count | None = None
    empty_windows: Count | None = None
    mismatched: Fraction = 0.0
    buckets: Count = 6

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.overlap >= self.window - 1:
            raise UserError(
                f"data.overlap ({self.overlap}) must be at least 2 below "
                f"data.window ({self.window})"
            )
        if self.excerpt and not 1 < self.excerpt <= self.window:
            raise UserError(f"data.excerpt must be from 2 to data.window ({self.window})")


@dataclass(frozen=True, kw_only=True)
class EmbeddingConfig(Section):
    prefix = "embedding"

    characters: Switch = True
    character_width: Count = 64
    character_dropout: Fraction = 0.05
    word_length: Count = 16
    separate_width: Count | None = None
    exact_match: Switch = True
    pos: Literal["off", "binary", "learned"] = "off"
    ner: Literal["off", "binary", "learned"] = "off"
    frequency: Literal["off", "linear", "log"] = "off"

    @property
    def tags(self) -> tuple[str, ...]:
        """The taggers that these features need."""
        return tuple(kind for kind in ("pos", "ner") if getattr(self, kind) != "off")


class EncoderLayout(NamedTuple):
    """A pretrained encoder's sizes, and how its tokenizer joins a question and a context."""

    tokens: int
    width: int
    layers: int
    heads: int
    feed_forward: int
    positions: int
    first_position: int  # RoBERTa's positions start after its padding token's id.
    segments: int
    context_segment: int
    epsilon: float
    opening: int  # The id of [CLS].
    separator: int
    separators_between: int
    family: str = "bert"  # Which of `qa_jax.models.families` builds it.
    options: str = "{}"  # Its config.json.

    @property
    def separators(self) -> int:
        return self.separators_between + 1

    @property
    def capacity(self) -> int:
        """For a question and a window together. The window's no-answer slot is [CLS]."""
        return self.positions - self.first_position - self.separators


class WordTable(NamedTuple):
    """The vocabulary's size, and its pretrained vectors' width (0 where there are none)."""

    rows: int
    width: int
    encoder: EncoderLayout | None = None  # Where the words are a pretrained encoder's tokens.


SHIPPED_READERS = {
    "BiDAF": "qa_jax.models.bidaf",
    "QANet": "qa_jax.models.qanet",
    "QANetXL": "qa_jax.models.qanet",
    "TransformerXL": "qa_jax.models.transformer_xl",
    "Bert": "qa_jax.models.bert",
    "BertBiDAF": "qa_jax.models.bert",
}
DEFINED_READERS: dict[str, type["ModelConfig"]] = {}  # By the classes that have been imported.


@dataclass(frozen=True, kw_only=True)
class ModelConfig(Section):
    """What all readers share. Each subclasses this with its own settings and `build`.

    Stored runs know a reader by name: `class MyConfig(ModelConfig, name="mine")`, or else the
    class's name without "Config". The names of the shipped readers are theirs alone.
    """

    prefix = "model"
    reader_name: ClassVar[str] = "Model"
    trains_encoder: ClassVar[bool] = False  # Whether it fine-tunes a pretrained encoder.

    width: Count = 128
    dropout: Fraction = 0.1

    def __init_subclass__(cls, name: str | None = None, **options: Any) -> None:
        super().__init_subclass__(**options)
        name = name or cls.__name__.removesuffix("Config")
        if name in SHIPPED_READERS and cls.__module__ != SHIPPED_READERS[name]:
            name = f"custom.{name}"
        cls.reader_name, DEFINED_READERS[name] = name, cls

    @property
    def pretrained(self) -> str | None:
        """The published encoder whose tokens and weights this reader starts from."""
        return None

    def build(self, embedding: EmbeddingConfig, words: WordTable, rngs: "nnx.Rngs") -> "nnx.Module":
        raise NotImplementedError


@dataclass(frozen=True, kw_only=True)
class TrainConfig(Section):
    prefix = "train"

    epochs: Positive = 10
    steps: Count | None = None
    time_limit: Positive | None = None
    batch_size: Count = 128
    accumulate: Count = 1
    seed: Whole = 0
    init_from: Name | None = None

    optimizer: Literal["adamw", "adam", "adadelta", "muon"] = "adamw"
    learning_rate: Positive = 2e-3
    schedule: Literal["cosine", "constant", "logarithmic"] = "cosine"
    warmup: Fraction = 0.05
    beta1: Fraction = 0.9
    beta2: Fraction = 0.98
    epsilon: Positive = 1e-8
    weight_decay: NonNegative = 0.05
    clip_norm: Positive = 5.0
    average_decay: Fraction = 0.999
    mask_no_answer: Switch = False

    evaluations: Count = 10
    checkpoint_every: Count = 1000
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    kernels: Literal["auto", "reference", "experimental"] = "auto"
    profile: Switch = False


class Origin(NamedTuple):
    """The shipped recipe that a config was made from, as it was loaded."""

    name: str
    settings: Mapping[str, Any]  # As `stated` gives them.


def stated(config: "Config") -> dict[str, Any]:
    """All that a recipe says, as JSON values: its settings, and any stages under "stages"."""
    stages = {"stages": config.stages} if config.stages else {}
    return json.loads(json.dumps(config.settings() | stages, default=os.fspath))


def is_adjustable(key: str) -> bool:
    """Whether trained weights still mean the same with another value of this reader's setting."""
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
}


@dataclass(frozen=True, kw_only=True)
class Config:
    model: ModelConfig
    data: DataConfig = field(default_factory=DataConfig)
    embedding: EmbeddingConfig = field(default_factory=EmbeddingConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    # Trained in turn, each from the last one's weights. Each changes some of the settings above.
    stages: Mapping[str, Changes] = field(default_factory=dict, hash=False)
    origin: Origin | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        for name, kind in _SECTIONS.items():
            if isinstance(value := getattr(self, name), type) and issubclass(value, kind):
                raise UserError(f"{name} must be an instance; write {name}={value.__name__}()")
            if not isinstance(value, kind):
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
        """What each stage is trained with. A config without stages is its own only stage."""
        plain = dataclasses.replace(self, stages={})
        return [plain.with_settings(changes) for changes in self.stages.values()] or [self]

    def settings(self) -> dict[str, Any]:
        """Every value, under its `section.key`."""
        return {
            f"{section}.{key}": value
            for section in _SECTIONS
            for key, value in dataclasses.asdict(getattr(self, section)).items()
        }

    def with_settings(self, changes: Mapping[str, Any]) -> "Config":
        """A copy with the given `section.key` values, in every stage."""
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
        """A copy changed by command-line `section.key=value` strings."""
        return self.with_settings(parse_overrides(overrides))

    def _locate(self, key: str) -> tuple[str, str]:
        known = list(self.settings())
        section, _, name = key.rpartition(".")
        if key not in known:
            same_name = [other for other in known if other.endswith(f".{name}")]
            nearest = difflib.get_close_matches(key, same_name or known, n=1, cutoff=0)[0]
            raise UserError(f"unknown setting {key!r}; did you mean {nearest}?")
        return section, name
