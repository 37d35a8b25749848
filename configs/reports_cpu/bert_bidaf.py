"""BiDAF on a frozen MiniLM (Wang et al. 2020), on half of the schedule of reports_cpu/bidaf."""

from dataclasses import asdict, replace

from qa_jax.config import load_recipe
from qa_jax.models import BertBiDAFConfig

bidaf = load_recipe("reports_cpu/bidaf")
config = replace(
    bidaf,
    model=BertBiDAFConfig(encoder="sentence-transformers/all-MiniLM-L6-v2", **asdict(bidaf.model)),
    stages={
        name: changes | {"train.epochs": changes["train.epochs"] / 2}
        for name, changes in bidaf.stages.items()
    },
).with_settings({"data.vectors": None, "embedding.characters": False})
