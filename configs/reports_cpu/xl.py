"""Report 2's Transformer-XL reader, narrowed, on the schedule of reports_cpu/bidaf."""

from dataclasses import replace

from qa_jax.config import load_recipe

model = replace(
    load_recipe("reports/xl_words").model,
    width=64,
    heads=4,
    sublayer_init=0.1,
    end_sees_start=True,
    answerability=True,
)
config = replace(load_recipe("reports_cpu/bidaf"), model=model).with_settings(
    {"embedding.separate_width": 64}
)
