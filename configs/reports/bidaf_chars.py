"""Report 1: BiDAF with characters. Published: 58.91 EM, 62.06 F1 on the course's dev split.

Guessed, beyond bidaf_words: 16 characters a word, a width-5 convolution, Adam's usual betas.
"""

from qa_jax.config import load_recipe

config = load_recipe("reports/bidaf_words").with_settings(
    {"embedding.characters": True, "train.optimizer": "adam", "train.learning_rate": 1e-3}
)
