"""RoBERTa (Liu et al. 2019), fine-tuned as BERT is but at a lower learning rate."""

from qa_jax.config import load_recipe

config = load_recipe("bert").with_settings(
    {"model.encoder": "FacebookAI/roberta-base", "train.learning_rate": 3e-5}
)
