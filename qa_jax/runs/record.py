"""The description of a run, which its exports carry too."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from qa_jax import models  # noqa: F401 (defines the shipped readers' configs)
from qa_jax.config import Config, ModelConfig
from qa_jax.errors import UserError
from qa_jax.files import DamagedFileError, read_record, write_record


@dataclass(frozen=True)
class RunRecord:
    recipe: str
    settings: dict[str, Any]
    train_data: list[str]
    train_fingerprint: str
    sets: list[list[str]]  # The name and identity of the dev set, then of any further ones.
    global_batch: int
    parameters: int
    device: str

    @property
    def config(self) -> Config:
        settings = dict(self.settings)
        return Config(model=_model_config(settings.pop("model"))()).with_settings(settings)

    def recipe_as_begun(self, recipe: Config) -> Config:
        """The `_small` recipes had a lower rate in the release before `data.mismatched`."""
        rates = (self.settings["train.learning_rate"], recipe.train.learning_rate)
        if "data.mismatched" not in self.settings and rates == (3e-3, 1e-2):
            return recipe.with_settings({"train.learning_rate": 3e-3})
        return recipe

    def save(self, path: Path) -> None:
        write_record(path, dataclasses.asdict(self))

    @classmethod
    def load(cls, path: Path) -> "RunRecord":
        try:
            return cls(**read_record(path))
        except TypeError as error:
            raise DamagedFileError(path, error) from error


def describe(config: Config) -> dict[str, Any]:
    """A config as JSON values: its reader's name, and every setting."""
    return {"model": reader_name(type(config.model)), **config.settings()}


def reader_name(kind: type[ModelConfig]) -> str:
    return kind.__name__.removesuffix("Config")


def _model_config(name: str) -> type[ModelConfig]:
    """Found among the classes already imported, so that a stored file never names code to run."""
    kinds = [ModelConfig]
    for kind in kinds:
        kinds += kind.__subclasses__()
    if named := [kind for kind in kinds if reader_name(kind) == name]:
        return named[-1]
    raise UserError(
        f"unknown reader {name!r}; export {name}Config from qa_jax.models, or import it"
    )
