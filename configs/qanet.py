"""QANet at the paper's full size (Yu et al. 2018), with exact-match features."""

from qa_jax.config import Config, TrainConfig
from qa_jax.models import QANetConfig

config = Config(model=QANetConfig(), train=TrainConfig(learning_rate=1e-3))
