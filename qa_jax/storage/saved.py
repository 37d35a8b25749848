"""A trained reader as data, wherever it was loaded from."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qa_jax import models  # noqa: F401 (defines the shipped readers)
from qa_jax.config import Config
from qa_jax.config.sections import DEFINED_READERS, stated
from qa_jax.config.values import settings_of
from qa_jax.data.vectors.vocabulary import Vocabulary
from qa_jax.errors import UserError
from qa_jax.storage.checkpoints import Arrays
from qa_jax.storage.history import Stage

UNTUNED_THRESHOLD = 0.5
NEVER_ABSTAIN = 1.0


@dataclass(frozen=True)
class Provenance:
    """How a reader was trained here. That of a published model is empty."""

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


def describe(config: Config) -> dict[str, Any]:
    """A config as JSON values: its reader's name, every setting, and any stages."""
    return {"model": config.model.reader_name, **stated(config)}


def config_of(described: dict[str, Any]) -> Config:
    """The reader is found among the classes already imported: a stored file never runs code."""
    settings = dict(described)
    if (name := settings.pop("model")) not in DEFINED_READERS:
        raise UserError(
            f"unknown reader {name!r}; give the file or module that defines it with "
            "--include FILE_OR_MODULE, or in Python import it first"
        )
    # Together, since a reader may have settings without a default, or that depend on each other.
    kind = DEFINED_READERS[name]
    known, own = settings_of(kind), [key for key in settings if key.startswith("model.")]
    if unknown := [key for key in own if key.removeprefix("model.") not in known]:
        raise UserError(f"the stored {name} reader has {unknown[0]}, which its class lacks")
    values = {key.removeprefix("model."): settings.pop(key) for key in own}
    model = kind(**{key: known[key].convert(value) for key, value in values.items()})
    stages = settings.pop("stages", {})
    return dataclasses.replace(Config(model=model).with_settings(settings), stages=stages)
