"""A six-layer MiniLM (Wang et al. 2020) for a CPU, taught on excerpts and then on paragraphs.

It starts from a ranker of passages, which has learned already to match a question with a text.
An 8-bit export of the teacher, given as train.teacher, answers about three times as soon.
"""

from dataclasses import replace

from qa_jax.config import load_recipe

config = replace(
    load_recipe("bert_small").with_settings(
        {
            "model.encoder": "cross-encoder/ms-marco-MiniLM-L6-v2",
            "model.dropout": 0.1,
            "train.teacher": "deepset/tinyroberta-squad2",
            "train.teacher_weight": 0.75,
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
            "train.epochs": 2,
            "train.learning_rate": 2e-4,
        },
        "paragraphs": {"data.buckets": 4, "train.epochs": 0.7, "train.learning_rate": 8e-5},
    },
)
