"""A six-layer MiniLM (Wang et al. 2020) for a CPU: excerpts first, and then whole paragraphs.

It starts from a ranker of passages, which has learned already to match a question with a text.
"""

from dataclasses import replace

from qa_jax.config import load_recipe

config = replace(
    load_recipe("bert_small").with_settings(
        {
            "model.encoder": "cross-encoder/ms-marco-MiniLM-L6-v2",
            "train.time_limit": None,
            "train.batch_size": 32,
            "train.beta2": 0.98,
            "train.warmup": 0.03,
        }
    ),
    stages={
        "excerpts": {
            "data.excerpt": 56,
            "data.buckets": 1,
            "data.max_question": 24,
            "train.epochs": 1.5,
            "train.learning_rate": 2e-4,
        },
        "paragraphs": {"data.buckets": 4, "train.epochs": 0.15, "train.learning_rate": 6e-5},
    },
)
