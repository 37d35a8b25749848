"""QANet at the paper's full size (Yu et al. 2018), with exact-match features, trained with Muon."""

from qa_jax.config import Config, DataConfig, TrainConfig
from qa_jax.models import QANetConfig

config = Config(
    data=DataConfig(buckets=4),  # Each bucket is a compilation, and QANet's are slow.
    model=QANetConfig(end_sees_start=True, answerability=True),
    train=TrainConfig(
        epochs=6, optimizer="muon", learning_rate=4e-3, weight_decay=0.1, mask_no_answer=True
    ),
)
