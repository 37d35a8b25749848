"""A trained reader as one folder to hand on: data only, with no pickle and no code."""

import dataclasses
from pathlib import Path

import safetensors
import safetensors.numpy

from qa_jax.data.vectors.vocabulary import Vocabulary
from qa_jax.files import (
    DamagedFileError,
    checksums,
    read_versioned_record,
    reading,
    verify,
    write_record,
)
from qa_jax.storage import migrations
from qa_jax.storage.checkpoints import Arrays
from qa_jax.storage.history import stages_of
from qa_jax.storage.model_card import model_card
from qa_jax.storage.saved import Provenance, SavedReader, config_of, describe

_RECORD, _WEIGHTS, _VOCABULARY = "export.json", "weights.safetensors", "vocabulary.npz"
GRAPH = "model.onnx"


def is_export(folder: Path) -> bool:
    return (folder / _RECORD).is_file()


def is_onnx_export(folder: Path) -> bool:
    return is_export(folder) and (folder / GRAPH).is_file()


def fill_export(saved: SavedReader, folder: Path) -> None:
    """If the folder has an ONNX graph already, that stands in for the weights."""
    saved.vocabulary.save(folder / _VOCABULARY)
    if not (is_onnx := (folder / GRAPH).exists()):
        (folder / _WEIGHTS).write_bytes(safetensors.numpy.save(saved.weights))
    record = {
        "settings": describe(saved.config),
        "threshold": saved.threshold,
        "provenance": dataclasses.asdict(saved.provenance),
        "parameters": saved.parameters,
        "checksums": checksums(folder, sorted(path.name for path in folder.iterdir())),
    }
    write_record(folder / _RECORD, record)
    (folder / "README.md").write_text(model_card(saved, is_onnx=is_onnx), encoding="utf-8")


def load_export(folder: Path, name: str) -> SavedReader:
    with reading(folder / _RECORD):
        record = migrations.export_record(*read_versioned_record(folder / _RECORD))
        graph, facts = (
            folder / GRAPH if GRAPH in record["checksums"] else None,
            record["provenance"],
        )
        config = config_of(record["settings"], with_reader=not graph)
        provenance = Provenance(**facts | {"stages": stages_of(facts["stages"])})
        verify(folder, record["checksums"])
    weights = {} if graph else _read_weights(folder, is_verified=bool(record["checksums"]))
    vocabulary, threshold = Vocabulary.load(folder / _VOCABULARY), record["threshold"]
    return SavedReader(
        *(config, vocabulary, weights, threshold, provenance, name),
        graph=graph,
        graph_parameters=record["parameters"] if graph else 0,
    )


def _read_weights(folder: Path, *, is_verified: bool) -> Arrays:
    try:
        weights = safetensors.numpy.load((folder / _WEIGHTS).read_bytes())
        if not is_verified:
            migrations.require_unzeroed(weights)
    except (safetensors.SafetensorError, ValueError) as error:
        raise DamagedFileError(folder, error) from error
    return weights
