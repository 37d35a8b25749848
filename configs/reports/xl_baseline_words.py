"""Report 2's baseline: BiDAF on words alone.

Published: 55.99 EM, 59.29 F1 on the course's test split. Guessed, beyond bidaf_words: width 100 and
dropout 0.2. Its 2M examples are about 15 epochs.
"""

from qa_jax.config import load_recipe

config = load_recipe("reports/bidaf_words").with_settings(
    {"train.batch_size": 8, "train.epochs": 15}
)
