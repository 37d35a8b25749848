"""Report 2: the Transformer-XL reader with characters.

Published: 51.11 EM, 55.12 F1 on the course's test split. Guessed, beyond xl_words: 16 characters
a word and a width-5 convolution.
"""

from qa_jax.config import load_recipe

config = load_recipe("reports/xl_words").with_settings({"embedding.characters": True})
