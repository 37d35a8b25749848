"""Report 1's QANet with every feature, narrowed, on the schedule of reports_cpu/bidaf."""

from dataclasses import replace

from qa_jax.config import load_recipe
from qa_jax.models import QANetConfig

model = QANetConfig(width=64, heads=4, position_scale=1, end_sees_start=True, answerability=True)
config = replace(load_recipe("reports_cpu/bidaf"), model=model).with_settings(
    {"embedding.pos": "binary", "embedding.ner": "binary", "embedding.frequency": "linear"}
)
