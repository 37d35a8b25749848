"""A trained reader as one folder to hand on: data only, with no pickle and no code."""

import dataclasses
from pathlib import Path

import safetensors
import safetensors.numpy

from qa_jax.data.vectors.vocabulary import Vocabulary
from qa_jax.files import (
    DamagedFileError,
    atomic_write,
    checksums,
    read_versioned_record,
    reading,
    verify,
    write_record,
)
from qa_jax.storage import migrations
from qa_jax.storage.history import stages_of
from qa_jax.storage.model_card import model_card
from qa_jax.storage.saved import Provenance, SavedReader, config_of, describe

_RECORD, _WEIGHTS, _VOCABULARY = "export.json", "weights.safetensors", "vocabulary.npz"


def is_export(folder: Path) -> bool:
    return (folder / _RECORD).is_file()


def write_export(saved: SavedReader, folder: Path) -> None:
    with atomic_write(folder) as draft:
        saved.vocabulary.save(draft / _VOCABULARY)
        (draft / _WEIGHTS).write_bytes(safetensors.numpy.save(saved.weights))
        record = {
            "settings": describe(saved.config),
            "threshold": saved.threshold,
            "provenance": dataclasses.asdict(saved.provenance),
            "checksums": checksums(draft, [_WEIGHTS, _VOCABULARY]),
        }
        write_record(draft / _RECORD, record)
        (draft / "README.md").write_text(model_card(saved), encoding="utf-8")


def load_export(folder: Path, name: str) -> SavedReader:
    with reading(folder / _RECORD):
        record = migrations.export_record(*read_versioned_record(folder / _RECORD))
        config, facts = config_of(record["settings"]), record["provenance"]
        provenance = Provenance(**facts | {"stages": stages_of(facts["stages"])})
        verify(folder, record["checksums"])
    try:
        weights = safetensors.numpy.load((folder / _WEIGHTS).read_bytes())
        if not record["checksums"]:
            migrations.require_unzeroed(weights)
    except (safetensors.SafetensorError, ValueError) as error:
        raise DamagedFileError(folder, error) from error
    vocabulary = Vocabulary.load(folder / _VOCABULARY)
    return SavedReader(config, vocabulary, weights, record["threshold"], provenance, name)
