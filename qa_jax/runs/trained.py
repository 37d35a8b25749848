"""A trained reader, as loaded from a run, an export or a published model."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import safetensors
import safetensors.numpy

from qa_jax.config import Config
from qa_jax.data.encoders import read_encoder
from qa_jax.data.hub import is_hub_name
from qa_jax.data.vocabulary import Vocabulary, subword_vocabulary
from qa_jax.errors import UserError
from qa_jax.files import DamagedFileError, read_record
from qa_jax.models.contract import forward_function
from qa_jax.runs.checkpoints import Arrays, Progress
from qa_jax.runs.published import published_config, published_weights
from qa_jax.runs.record import RunRecord, describe
from qa_jax.runs.run import Run
from qa_jax.runs.trees import unflatten

log = logging.getLogger(__name__)

UNTUNED_THRESHOLD = 0.5
# What a trained reader may change without being trained again.
INFERENCE_SETTINGS = (
    "data.window",
    "data.overlap",
    "data.max_question",
    "data.max_answer",
    "data.vectors",
    "data.ner_model",
    "model.memory",
    "train.precision",
    "train.kernels",
)


@dataclass(frozen=True)
class Trained:
    record: RunRecord
    progress: Progress
    vocabulary: Vocabulary
    weights: Arrays

    @property
    def threshold(self) -> float:
        return (self.progress.scores or {}).get("threshold", UNTUNED_THRESHOLD)

    def config_with(self, overrides: Sequence[str]) -> Config:
        config = self.record.config.with_overrides(overrides)
        for key in (override.partition("=")[0] for override in overrides):
            if key not in INFERENCE_SETTINGS:
                allowed = ", ".join(k for k in INFERENCE_SETTINGS if k in config.settings())
                raise UserError(f"{key} is fixed by training; what may change is {allowed}")
        return config


def overrides_for_each(members: Sequence[Trained], overrides: Sequence[str]) -> list[list[str]]:
    """A setting that only some readers of an ensemble have goes to those alone."""
    keys = [member.record.config.settings().keys() for member in members]
    known = set().union(*keys)
    return [[o for o in overrides if o.partition("=")[0] not in known - own] for own in keys]


def load_trained(path: str | Path) -> Trained:
    """A `Path` is always a folder; a string may also be a hub name."""
    run = Run(path)
    if (run.folder / "export.json").is_file():
        return _load_export(run.folder)
    if not run.exists() and (run.folder / "config.json").is_file():
        return _load_published(str(path))
    return _load_published(path) if isinstance(path, str) and is_hub_name(path) else _load_best(run)


def _load_published(source: str) -> Trained:
    subwords = read_encoder(source)
    weights = published_weights(source, subwords.layout.layers)
    if "pointers.kernel" not in weights:
        raise UserError(
            f"{source} has not learned to answer questions; "
            f"train it with --config bert model.encoder={source}"
        )
    config, vocabulary = published_config(source, subwords.layout), subword_vocabulary(subwords, {})
    try:
        unflatten(weights, forward_function(config, vocabulary.table)[1])
    except ValueError as error:
        raise UserError(f"the weights of {source} do not fit its config.json: {error}") from error
    record = RunRecord(
        recipe="published",
        settings=describe(config),
        train_data=[],
        train_fingerprint="",
        sets=[],
        global_batch=0,
        parameters=sum(array.size for array in weights.values()),
        device="",
    )
    return Trained(record, Progress(finished=True), vocabulary, weights)


def _load_best(run: Run) -> Trained:
    record = run.record()
    for progress in run.checkpoints.ranked():
        try:
            weights = run.checkpoints.restore(progress.step, "average")
        except DamagedFileError as error:
            log.warning("Passing over a checkpoint: %s", error)
            continue
        if progress.scores is None:
            log.warning("Step %d has not been scored, so its threshold is untuned", progress.step)
        return Trained(record, progress, run.vocabulary(), weights)
    raise UserError(f"{run.folder} has no checkpoint to load")


def _load_export(folder: Path) -> Trained:
    record = read_record(folder / "export.json")
    try:
        weights = safetensors.numpy.load((folder / "weights.safetensors").read_bytes())
        run, progress = RunRecord(**record["run"]), Progress(**record["progress"])
    except (safetensors.SafetensorError, KeyError, TypeError) as error:
        raise DamagedFileError(folder, error) from error
    return Trained(run, progress, Vocabulary.load(folder / "vocabulary.npz"), weights)
