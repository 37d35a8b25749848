"""MiniLM (Wang et al. 2020), fine-tuned whole on as many questions as reports_cpu/bidaf reads."""

from dataclasses import replace

from qa_jax.config import load_recipe

bidaf = load_recipe("reports_cpu/bidaf")
config = replace(
    load_recipe("bert_small").with_settings(
        {
            "model.dropout": 0.1,
            "train.time_limit": None,
            "train.batch_size": bidaf.train.batch_size,
            "train.mask_no_answer": True,
        }
    ),
    stages={
        "excerpts": bidaf.stages["excerpts"] | {"train.learning_rate": 2e-4},
        "paragraphs": bidaf.stages["paragraphs"] | {"train.learning_rate": 8e-5},
    },
)
