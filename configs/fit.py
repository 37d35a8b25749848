"""The schedule on which `qa-jax fit` teaches a reader its fields, from short passages."""

from qa_jax.config import load_recipe

config = load_recipe("fine_tune").with_settings(
    {"train.epochs": 3, "train.batch_size": 8, "train.evaluations": 1}
)
