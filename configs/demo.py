"""A tiny QANet on synthetic passages. It shows that everything works, and says nothing of SQuAD."""

from qa_jax.config import Config, DataConfig, EmbeddingConfig, TrainConfig
from qa_jax.models import QANetConfig

config = Config(
    data=DataConfig(train="synthetic:train", dev="synthetic:dev", vectors=None, buckets=1),
    embedding=EmbeddingConfig(character_width=8, word_length=8, character_dropout=0.0),
    model=QANetConfig(width=32, heads=2, embedding_convolutions=2, blocks=1, dropout=0.0),
    train=TrainConfig(
        steps=600, batch_size=32, learning_rate=5e-3, evaluations=3, checkpoint_every=100
    ),
)
