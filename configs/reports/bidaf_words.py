"""Report 1's baseline: BiDAF on words alone.

Published: 56.14 EM, 59.89 F1 on the course's dev split. Guessed, from the course's starter code:
batch 64, GloVe 840B, clipping at 5, answers to 15 tokens.
"""

from qa_jax.config import Config, DataConfig, EmbeddingConfig, TrainConfig
from qa_jax.models import BiDAFConfig

config = Config(
    data=DataConfig(max_answer=15),
    embedding=EmbeddingConfig(characters=False, character_dropout=0.0, exact_match=False),
    model=BiDAFConfig(width=100, dropout=0.2),
    train=TrainConfig(
        epochs=30,
        batch_size=64,
        optimizer="adadelta",
        learning_rate=0.5,
        schedule="constant",
        warmup=0.0,
        beta2=0.999,
        weight_decay=0.0,
        evaluations=30,
    ),
)
