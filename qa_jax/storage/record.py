"""The description of a run."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qa_jax.config import Config
from qa_jax.files import read_versioned_record, reading, write_record
from qa_jax.storage import migrations
from qa_jax.storage.saved import config_of


@dataclass(frozen=True)
class RunRecord:
    recipe: str
    based_on: str | None  # The shipped recipe that `recipe` is, or starts from.
    own_settings: dict[str, Any]  # What `recipe` set for itself, before any override.
    settings: dict[str, Any]
    train_data: list[str]
    train_fingerprint: str
    sets: list[list[str]]  # The name and identity of the dev set, then of any further ones.
    global_batch: int
    parameters: int
    device: str
    fixed_threshold: float | None  # None where the dev set tunes it.
    first_format: int  # The format that the run was begun in.

    @property
    def config(self) -> Config:
        return config_of(self.settings)

    def save(self, path: Path) -> None:
        write_record(path, dataclasses.asdict(self))

    @classmethod
    def load(cls, path: Path) -> "RunRecord":
        version, stored = read_versioned_record(path)
        with reading(path):
            return cls(**migrations.run_record(version, stored))
