"""A fine-tuned encoder as a folder that Hugging Face's Transformers loads."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from qa_jax.data.text.subwords import Subwords
from qa_jax.errors import UserError
from qa_jax.files import atomic_write
from qa_jax.models import BertConfig
from qa_jax.models.families import FAMILIES
from qa_jax.storage import migrations
from qa_jax.storage.export import write_sidecar
from qa_jax.storage.published import WEIGHTS
from qa_jax.storage.saved import SavedReader


def write_for_transformers(saved: SavedReader, folder: Path) -> None:
    subwords = saved.vocabulary.subwords
    if subwords is None or type(saved.config.model) is not BertConfig:
        raise UserError(
            f"Transformers has no class for a {saved.config.model.stored_name} reader; "
            "only a pretrained encoder with a span head can be written in its format"
        )
    family = FAMILIES[migrations.published_options(subwords.layout).get("model_type", "bert")]
    names = family.head_names | {
        f"encoder.{name}": [f"{family.prefix}.{part}" for part in parts]
        for name, parts in family.weight_names(subwords.layout).items()
    }
    weights: dict[str, np.ndarray] = {}
    for name, parts in names.items():
        array = saved.weights[name].T if name.endswith(".kernel") else saved.weights[name]
        weights |= dict(
            zip(parts, map(np.ascontiguousarray, np.split(array, len(parts))), strict=True)
        )
    with atomic_write(folder) as draft:
        draft.mkdir()
        (draft / WEIGHTS).write_bytes(safetensors.numpy.save(weights, {"format": "pt"}))
        write_descriptions(saved, draft)
        write_sidecar(saved, draft)


def write_descriptions(saved: SavedReader, folder: Path) -> None:
    """Write an encoder's config.json, and its tokenizer's files."""
    subwords = saved.vocabulary.subwords
    assert subwords is not None
    options = migrations.published_options(subwords.layout)
    family = FAMILIES[options.setdefault("model_type", "bert")]
    # These spoke of the model that it started from, which may have had another head or type.
    outdated = ("_name_or_path", "id2label", "label2id", "num_labels", "torch_dtype")
    options = {key: value for key, value in options.items() if key not in outdated}
    files = {
        "config.json": options | {"architectures": [family.architecture], "dtype": "float32"},
        "tokenizer.json": json.loads(subwords.definition) | {"truncation": None, "padding": None},
        "tokenizer_config.json": _tokenizer_options(subwords, options.get("pad_token_id") or 0),
    }
    for name, content in files.items():
        (folder / name).write_text(json.dumps(content, indent=2))


def _tokenizer_options(subwords: Subwords, padding: int) -> dict[str, Any]:
    """Describe a tokenizer of the general class, for which tokenizer.json is taken as it is."""
    layout = subwords.layout
    marks = {"cls_token": layout.opening, "sep_token": layout.separator, "pad_token": padding}
    inputs = ["input_ids", *["token_type_ids"] * layout.context_segment, "attention_mask"]
    return {key: subwords.words[id_] for key, id_ in marks.items()} | {
        "tokenizer_class": "PreTrainedTokenizerFast",
        "model_max_length": layout.pair_positions,
        "model_input_names": inputs,
    }
