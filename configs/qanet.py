"""QANet at the paper's full size (Yu et al. 2018), with exact-match features, trained with Muon."""

from qa_jax.config import Config, DataConfig, TrainConfig
from qa_jax.models import QANetConfig

config = Config(
    data=DataConfig(buckets=4),  # Each bucket is a compilation, and QANet's are slow.
    model=QANetConfig(),
    train=TrainConfig(optimizer="muon", learning_rate=4e-3, mask_no_answer=True),
)
