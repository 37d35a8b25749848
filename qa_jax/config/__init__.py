"""Settings: frozen, validated, and loaded from recipes."""

from qa_jax.config.layouts import EncoderLayout, WordTable
from qa_jax.config.parts import LossConfig, ModelConfig, OptimizerConfig
from qa_jax.config.recipes import find_recipe, load_recipe
from qa_jax.config.sections import DataConfig, EmbeddingConfig, TrainConfig
from qa_jax.config.whole import Config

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
