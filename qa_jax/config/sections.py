"""Every setting but the readers' own, which live beside them. See docs/configuration.md."""

from dataclasses import dataclass
from typing import ClassVar, Literal

from qa_jax.config.values import (
    Count,
    Fraction,
    Name,
    NonNegative,
    Positive,
    Share,
    Switch,
    UnsetCount,
    UnsetName,
    Whole,
    settings_of,
)
from qa_jax.errors import UserError

_DEV, _OVERLAP, _MAX_ANSWER = UnsetName("squad:dev"), UnsetCount(128), UnsetCount(30)
_MOST_SEPARATORS = 3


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
    dev: Name | None = _DEV  # None holds out some of the training data.
    extra: Name | None = None
    vectors: Name | None = "glove"
    vector_bits: Literal[16, 8] = 16
    prepared: Name | None = None
    ner_model: Name = "en_core_web_sm"
    window: Count = 400
    overlap: Whole = _OVERLAP
    pair_length: Count | None = None
    max_question: Count = 64
    max_answer: Count = _MAX_ANSWER
    excerpt: Count | None = None
    empty_windows: Count | None = None
    mismatched: Fraction = 0.0
    perturbed: Share = 0.0
    varied: Fraction = 0.0
    respell: Switch = False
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

    @property
    def shortest_window(self) -> int:
        """The positions that a window has beside the longest question."""
        beside = self.pair_length and self.pair_length - _MOST_SEPARATORS - self.max_question
        return min(self.window, beside or self.window)

    @property
    def widest_overlap(self) -> int:
        """Three quarters of a window, at which a text is read four times over."""
        return 3 * (self.shortest_window - 2) // 4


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
    teacher: Name | None = None
    teacher_weight: Share = 0.5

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
    precision: Literal["auto", "mixed", "float32", "bfloat16"] = "auto"
    kernels: Literal["auto", "reference", "experimental"] = "auto"
    profile: Switch = False
