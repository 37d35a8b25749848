"""Report 1: BiDAF with characters and term frequency.

Published: 59.13 EM, 62.38 F1 on the course's dev split. The guesses are those of bidaf_chars.
"""

from qa_jax.config import load_recipe

config = load_recipe("reports/bidaf_chars").with_settings({"embedding.frequency": "linear"})
