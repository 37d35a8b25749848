"""A gentle schedule for train.init_from, which supplies the reader, features and vectors."""

from qa_jax.config import Config, DataConfig, TrainConfig
from qa_jax.models import QANetConfig

config = Config(
    data=DataConfig(empty_windows=2, buckets=2),
    model=QANetConfig(),  # Trained only if train.init_from is left out.
    train=TrainConfig(
        epochs=3, batch_size=16, learning_rate=5e-4, warmup=0.1, evaluations=3, precision="mixed"
    ),
)
