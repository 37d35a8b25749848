"""Report 1: QANet with every feature. Published: 57.00 EM, 60.59 F1 on the course's dev split.

Guessed, beyond bidaf_all: where the report is silent, the QANet paper's blocks, dropout, stochastic
depth, Adam, warm-up and moving average.
"""

from dataclasses import replace

from qa_jax.config import load_recipe
from qa_jax.models import QANetConfig

config = replace(load_recipe("reports/bidaf_all"), model=QANetConfig(width=96)).with_settings(
    {
        "model.sublayer_init": 1,
        "model.position_scale": 1,
        "embedding.character_dropout": 0.05,
        "train.epochs": 25,
        "train.batch_size": 8,
        "train.schedule": "logarithmic",
        "train.beta1": 0.8,
        "train.epsilon": 1e-7,
        "train.weight_decay": 1e-7,
        "train.average_decay": 0.9999,
    }
)
