"""MiniLM (Wang et al. 2020), fine-tuned whole, first on excerpts and then on paragraphs."""

from dataclasses import replace

from qa_jax.config import load_recipe

excerpts = load_recipe("reports_cpu/bidaf").stages["excerpts"]
config = replace(
    load_recipe("bert_small").with_settings(
        {"train.time_limit": None, "train.batch_size": 16, "train.mask_no_answer": True}
    ),
    stages={
        "excerpts": excerpts | {"train.epochs": 0.35, "train.learning_rate": 1.5e-4},
        "paragraphs": {"train.epochs": 0.03, "train.learning_rate": 4e-5},
    },
)
