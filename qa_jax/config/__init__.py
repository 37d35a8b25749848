"""Settings: frozen, validated, and loaded from recipes."""

from qa_jax.config.base_classes import LossConfig, ModelConfig, OptimizerConfig
from qa_jax.config.config import Config
from qa_jax.config.layouts import EncoderLayout, WordTable
from qa_jax.config.recipes import find_recipe, load_recipe
from qa_jax.config.sections import DataConfig, EmbeddingConfig, TrainConfig

__all__ = [
    "Config",
    "DataConfig",
    "EmbeddingConfig",
    "EncoderLayout",
    "LossConfig",
    "ModelConfig",
    "OptimizerConfig",
    "TrainConfig",
    "WordTable",
    "find_recipe",
    "load_recipe",
]
