"""A trained reader as one folder to hand on: data only, with no pickle and no code."""

import dataclasses
import logging
from pathlib import Path
from typing import Any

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
from qa_jax.storage.fields import as_records, fields_in
from qa_jax.storage.model_card import model_card
from qa_jax.storage.saved import Provenance, SavedReader, Stage, describe

log = logging.getLogger(__name__)

_RECORD, _WEIGHTS, _VOCABULARY = "export.json", "weights.safetensors", "vocabulary.npz"
_CARD, GRAPH = "README.md", "model.onnx"
# Not a key of config.json, which Transformers would copy into every model trained from this one.
SIDECAR = "qa_jax.json"


def is_export(folder: Path) -> bool:
    return (folder / _RECORD).is_file()


def is_onnx_export(folder: Path) -> bool:
    return is_export(folder) and (folder / GRAPH).is_file()


def fill_export(saved: SavedReader, folder: Path) -> None:
    """Write an export's files. An ONNX graph that the folder has already stands in for weights."""
    saved.vocabulary.save(folder / _VOCABULARY)
    if not (is_onnx := (folder / GRAPH).exists()):
        (folder / _WEIGHTS).write_bytes(safetensors.numpy.save(saved.weights))
    names = sorted(path.name for path in folder.iterdir())
    write_record(folder / _RECORD, _record_of(saved) | {"checksums": checksums(folder, names)})
    (folder / _CARD).write_text(model_card(saved, is_onnx=is_onnx), encoding="utf-8")


def load_export(folder: Path, name: str) -> SavedReader:
    with reading(folder / _RECORD):
        record = migrations.export_record(*read_versioned_record(folder / _RECORD))
        graph = folder / GRAPH if GRAPH in record["checksums"] else None
        config = migrations.stored_config(record["settings"], with_reader=not graph)
        provenance, fields = _provenance_in(record), fields_in(record)
        verify(folder, record["checksums"])
    weights = {} if graph else _read_weights(folder, is_verified=bool(record["checksums"]))
    vocabulary, threshold = Vocabulary.load(folder / _VOCABULARY), record["threshold"]
    return SavedReader(
        *(config, vocabulary, weights, threshold, provenance, name),
        graph=graph,
        graph_parameters=record["parameters"] if graph else 0,
        fields=fields,
    )


def write_sidecar(saved: SavedReader, folder: Path) -> None:
    """Write what Transformers' own files have no place for, and the model card."""
    write_record(folder / SIDECAR, _record_of(saved) | {"weights": saved.brief_fingerprint()})
    (folder / _CARD).write_text(model_card(saved, is_onnx=False), encoding="utf-8")


def with_sidecar(saved: SavedReader, folder: Path) -> SavedReader | None:
    """Restore a published reader's settings, threshold and history, if we wrote its weights."""
    if not (path := folder / SIDECAR).is_file():
        return None
    with reading(path):
        record = migrations.export_record(*read_versioned_record(path))
        if record["weights"] != saved.brief_fingerprint():
            log.warning("Ignoring %s, which was written for other weights", path)
            return None
        config, provenance = migrations.stored_config(record["settings"]), _provenance_in(record)
        threshold, fields = record["threshold"], fields_in(record)
        return dataclasses.replace(
            saved, config=config, threshold=threshold, provenance=provenance, fields=fields
        )


def _record_of(saved: SavedReader) -> dict[str, Any]:
    return {
        "settings": describe(saved.config),
        "threshold": saved.threshold,
        "provenance": dataclasses.asdict(saved.provenance),
        "parameters": saved.parameters,
        **as_records(saved.fields),
    }


def _provenance_in(record: dict[str, Any]) -> Provenance:
    facts = record["provenance"]
    return Provenance(**facts | {"stages": [Stage(**stage) for stage in facts["stages"]]})


def _read_weights(folder: Path, *, is_verified: bool) -> Arrays:
    try:
        weights = safetensors.numpy.load((folder / _WEIGHTS).read_bytes())
        if not is_verified:
            migrations.require_unzeroed(weights)
    except (safetensors.SafetensorError, ValueError) as error:
        raise DamagedFileError(folder, error) from error
    return weights
