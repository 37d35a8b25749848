"""The description of a run."""

import dataclasses
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from qa_jax.config import Config
from qa_jax.files import read_versioned_record, reading, write_record
from qa_jax.storage import migrations
from qa_jax.storage.saved import Stage


@dataclass(frozen=True)
class RunRecord:
    recipe: str
    based_on: str | None  # The shipped recipe that `recipe` is, or starts from.
    own_settings: dict[str, Any]  # What `recipe` set for itself, before any override.
    settings: dict[str, Any]
    train_data: list[str]  # Of all stages.
    train_fingerprints: list[str]  # For each stage.
    sets: list[list[str]]  # The name and identity of the dev set, then of any further ones.
    global_batch: int  # Of the first stage.
    parameters: int
    device: str
    fixed_threshold: float | None  # None where the dev set tunes it.
    first_format: int  # The format that the run was begun in.
    inherited: list[Stage]  # Those that the reader of train.init_from had.
    teachers: list[str | None] = field(default_factory=list)  # The identity of each stage's.

    @property
    def config(self) -> Config:
        return migrations.stored_config(self.settings)

    def global_batch_of(self, stage: int) -> int:
        """Return a stage's global batch, on as many devices as the run began on."""
        sizes = [one.train.batch_size * one.train.accumulate for one in self.config.by_stage()]
        return self.global_batch // sizes[0] * sizes[stage]

    def save(self, path: Path) -> None:
        write_record(path, dataclasses.asdict(self))

    @classmethod
    def load(cls, path: Path) -> "RunRecord":
        version, stored = read_versioned_record(path)
        with reading(path):
            stored = migrations.run_record(version, stored)
            return cls(inherited=[Stage(**stage) for stage in stored.pop("inherited")], **stored)
