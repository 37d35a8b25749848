"""A QANet for a laptop: one epoch on a CPU.

In so short a run, nothing helps as much as Muon with a high learning rate.
"""

from qa_jax.config import Config, EmbeddingConfig, TrainConfig
from qa_jax.models import QANetConfig

config = Config(
    embedding=EmbeddingConfig(character_width=16, word_length=12, character_dropout=0.0),
    model=QANetConfig(width=64, heads=1, blocks=2, dropout=0.05),
    train=TrainConfig(
        epochs=1,
        batch_size=32,
        optimizer="muon",
        learning_rate=1e-2,
        evaluations=1,
        checkpoint_every=200,
        precision="mixed",
    ),
)
