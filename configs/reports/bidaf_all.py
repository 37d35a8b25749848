"""Report 1: BiDAF with characters, POS, entities and term frequency.

Published: 59.50 EM, 62.82 F1 on the course's dev split. The guesses are those of bidaf_ner.
"""

from qa_jax.config import load_recipe

config = load_recipe("reports/bidaf_ner").with_settings(
    {"embedding.pos": "binary", "embedding.frequency": "linear"}
)
