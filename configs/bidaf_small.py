"""A BiDAF for a laptop, trained as qanet_small is."""

from dataclasses import replace

from qa_jax.config import load_recipe
from qa_jax.models import BiDAFConfig

config = replace(load_recipe("qanet_small"), model=BiDAFConfig(width=64, dropout=0.05))
