"""BiDAF with a Transformer-XL encoder, which the context and the question share."""

from qa_jax.config import Config, TrainConfig
from qa_jax.models import TransformerXLConfig

config = Config(
    model=TransformerXLConfig(),
    train=TrainConfig(epochs=8, optimizer="muon", learning_rate=4e-3, mask_no_answer=True),
)
