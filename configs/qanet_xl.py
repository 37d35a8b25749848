"""QANet with Transformer-XL's attention throughout, and no LSTM."""

from dataclasses import replace

from qa_jax.config import load_recipe
from qa_jax.models import QANetXLConfig

config = replace(load_recipe("qanet"), model=QANetXLConfig())
