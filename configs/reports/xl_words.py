"""Report 2: the Transformer-XL reader on words alone.

Published: 52.7 EM, 55.6 F1 on the course's test split. Guessed, beyond xl_baseline_words: segments
of 64, convolutions of kernel 7, dropout 0.1, a feed-forward layer and LSTMs of the model's width.
"""

from dataclasses import replace

from qa_jax.config import load_recipe
from qa_jax.models import TransformerXLConfig

model = TransformerXLConfig(
    segment=64, memory=128, share_encoder=False, layer_drop=0.0, sublayer_init=1
)
config = replace(load_recipe("reports/xl_baseline_words"), model=model).with_settings(
    {"embedding.separate_width": 500, "train.optimizer": "adam", "train.learning_rate": 2.5e-4}
)
