"""Report 1's best: BiDAF with every feature, tuned.

Published: 60.07 EM, 63.19 F1 on the course's dev split. Guessed, beyond bidaf_all: its L2 of 1e-3
is added to the gradient, as PyTorch's Adam does.
"""

from qa_jax.config import load_recipe

config = load_recipe("reports/bidaf_all").with_settings(
    {"model.width": 128, "model.dropout": 0.3, "train.weight_decay": 1e-3, "train.epochs": 35}
)
