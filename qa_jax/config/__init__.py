"""Settings: frozen, validated, and loaded from recipes."""

from qa_jax.config.recipes import find_recipe, load_recipe
from qa_jax.config.sections import (
    Config,
    DataConfig,
    EmbeddingConfig,
    EncoderLayout,
    ModelConfig,
    TrainConfig,
    WordTable,
)

__all__ = [
    "Config",
    "DataConfig",
    "EmbeddingConfig",
    "EncoderLayout",
    "ModelConfig",
    "TrainConfig",
    "WordTable",
    "find_recipe",
    "load_recipe",
]
