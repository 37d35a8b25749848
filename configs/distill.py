"""The schedule on which `qa-jax distill` teaches a reader that has been trained already."""

from qa_jax.config import load_recipe

config = load_recipe("fine_tune").with_settings(
    {
        "data.max_question": 32,
        "train.epochs": 4,
        "train.batch_size": 32,
        "train.learning_rate": 2e-3,
        "train.evaluations": 2,
    }
)
