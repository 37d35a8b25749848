"""Report 1's first try at BERT: its frozen contextual vectors under BiDAF.

Published: 0.10 EM, 3.87 F1, for an attempt that the report gave up. Its settings are not stated,
so these are ours. The encoder reads the question and the context together.
"""

from qa_jax.config import Config, DataConfig, EmbeddingConfig, TrainConfig
from qa_jax.models import BertBiDAFConfig

config = Config(
    data=DataConfig(vectors=None, window=320, buckets=4),
    embedding=EmbeddingConfig(characters=False, exact_match=False),
    model=BertBiDAFConfig(encoder="google-bert/bert-base-uncased", width=100, dropout=0.2),
    train=TrainConfig(epochs=4, batch_size=64, evaluations=4),
)
