"""The reader that report 2 proposed: reports_cpu/qanet with Transformer-XL's attention."""

from dataclasses import asdict, replace

from qa_jax.config import load_recipe
from qa_jax.models import QANetXLConfig

qanet = load_recipe("reports_cpu/qanet")
config = replace(qanet, model=QANetXLConfig(**asdict(qanet.model)))
