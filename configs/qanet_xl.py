"""QANet with Transformer-XL's attention throughout, and no LSTM."""

from qa_jax.config import Config, TrainConfig
from qa_jax.models import QANetXLConfig

config = Config(model=QANetXLConfig(), train=TrainConfig(learning_rate=1e-3))
