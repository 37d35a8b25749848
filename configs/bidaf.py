"""BiDAF (Seo et al. 2016) with characters and exact-match features, trained with Muon."""

from qa_jax.config import Config, TrainConfig
from qa_jax.models import BiDAFConfig

config = Config(
    model=BiDAFConfig(dropout=0.2),
    train=TrainConfig(epochs=8, optimizer="muon", learning_rate=5e-3, mask_no_answer=True),
)
