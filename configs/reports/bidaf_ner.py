"""Report 1: BiDAF with characters and entities.

Published: 58.34 EM, 61.78 F1 on the course's dev split. Guessed, beyond bidaf_chars: spaCy's
en_core_web_sm.
"""

from qa_jax.config import load_recipe

config = load_recipe("reports/bidaf_chars").with_settings({"embedding.ner": "binary"})
