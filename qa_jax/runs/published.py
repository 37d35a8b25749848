"""A published BERT or RoBERTa's weights under this project's names, and settings to suit it."""

import re

import numpy as np
import safetensors

from qa_jax.config import Config, DataConfig, EmbeddingConfig, EncoderLayout, TrainConfig
from qa_jax.data.hub import model_folder
from qa_jax.errors import UserError, first_line
from qa_jax.models import BertConfig
from qa_jax.runs.checkpoints import Arrays

_WEIGHTS = "model.safetensors"
_TABLES = {"words": "word", "positions": "position", "segments": "token_type"}
_MATRICES = {
    "qkv": ("attention.self.query", "attention.self.key", "attention.self.value"),
    "output": ("attention.output.dense",),
    "expand": ("intermediate.dense",),
    "contract": ("output.dense",),
}
_NORMS = {"attention_norm": "attention.output.LayerNorm", "feed_forward_norm": "output.LayerNorm"}


def published_config(source: str, layout: EncoderLayout) -> Config:
    """Such models are usually trained on 384 positions, so a question and window come to that."""
    room = min(384, layout.capacity)
    question = room // 6
    return Config(
        model=BertConfig(encoder=source),
        data=DataConfig(
            vectors=None, max_question=question, window=room - question, overlap=room // 3
        ),
        embedding=EmbeddingConfig(characters=False, exact_match=False),
        train=TrainConfig(learning_rate=3e-5),  # The most that fine-tuning takes from a recipe.
    )


def published_weights(source: str, layers: int, encoder: str = "encoder") -> Arrays:
    """The encoder's under the name `encoder`, and the span head's if the model has one."""
    theirs = _read(source)

    def dense(name: str, *parts: str) -> Arrays:
        kernel, bias = (
            np.concatenate([theirs.pop(f"{part}.{kind}") for part in parts])
            for kind in ("weight", "bias")
        )
        return {f"{name}.kernel": np.ascontiguousarray(kernel.T), f"{name}.bias": bias}

    def norm(name: str, part: str) -> Arrays:
        return {f"{name}.scale": theirs[f"{part}.weight"], f"{name}.bias": theirs[f"{part}.bias"]}

    try:
        ours = norm(f"{encoder}.norm", "embeddings.LayerNorm")
        for name, part in _TABLES.items():
            ours[f"{encoder}.{name}"] = theirs[f"embeddings.{part}_embeddings.weight"]
        for number in range(layers):
            here, there = f"{encoder}.layers.{number}", f"encoder.layer.{number}"
            for name, parts in _MATRICES.items():
                ours |= dense(f"{here}.{name}", *(f"{there}.{part}" for part in parts))
            for name, part in _NORMS.items():
                ours |= norm(f"{here}.{name}", f"{there}.{part}")
        return ours | (dense("pointers", "qa_outputs") if "qa_outputs.weight" in theirs else {})
    except KeyError as error:
        raise UserError(f"the weights of {source} lack {error}") from error


def _read(source: str) -> Arrays:
    path = model_folder(source, [_WEIGHTS]) / _WEIGHTS
    if not path.is_file():
        raise UserError(
            f"{source} has no {_WEIGHTS}; Transformers' save_pretrained writes one from other forms"
        )
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = file.keys()
            return {_plain(name): np.asarray(file.get_tensor(name), np.float32) for name in names}
    except (AttributeError, TypeError) as error:  # How safetensors meets a type that NumPy lacks.
        raise UserError(f"{path} must hold float32, float16 or bfloat16 weights") from error
    except safetensors.SafetensorError as error:
        raise UserError(f"{path} is damaged ({first_line(error)})") from error


def _plain(name: str) -> str:
    """Without the family's prefix, and with today's names for a norm's weights."""
    name = re.sub(r"^(bert|roberta)\.", "", name)
    return name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")
