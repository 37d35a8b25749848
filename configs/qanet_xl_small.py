"""A QANet-XL for a laptop, trained as qanet_small is."""

from dataclasses import replace

from qa_jax.config import load_recipe
from qa_jax.models import QANetXLConfig

config = replace(
    load_recipe("qanet_small"),
    model=QANetXLConfig(width=64, heads=1, blocks=2, memory=64, dropout=0.05),
)
