"""Report 2's best: BiDAF with characters.

Published: 60.30 EM, 64.19 F1 on the course's test split. Guessed, beyond xl_baseline_words: the
character encoder is report 1's.
"""

from qa_jax.config import load_recipe

config = load_recipe("reports/xl_baseline_words").with_settings({"embedding.characters": True})
