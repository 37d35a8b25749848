"""Report 1: BiDAF with characters and POS.

Published: 59.74 EM, 62.80 F1 on the course's dev split. The guesses are those of bidaf_chars.
"""

from qa_jax.config import load_recipe

config = load_recipe("reports/bidaf_chars").with_settings({"embedding.pos": "binary"})
