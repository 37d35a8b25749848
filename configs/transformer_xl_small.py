"""A Transformer-XL reader for a laptop, trained as qanet_small is."""

from dataclasses import replace

from qa_jax.config import load_recipe
from qa_jax.models import TransformerXLConfig

config = replace(
    load_recipe("qanet_small"),
    model=TransformerXLConfig(width=64, heads=2, layers=2, memory=64, dropout=0.05),
)
