"""BiDAF on a frozen MiniLM (Wang et al. 2020), on the schedule of reports_cpu/bidaf."""

from dataclasses import asdict, replace

from qa_jax.config import load_recipe
from qa_jax.models import BertBiDAFConfig

bidaf = load_recipe("reports_cpu/bidaf")
model = BertBiDAFConfig(encoder="sentence-transformers/all-MiniLM-L6-v2", **asdict(bidaf.model))
config = replace(bidaf, model=model).with_settings(
    {"data.vectors": None, "embedding.characters": False}
)
