"""A six-layer MiniLM (Wang et al. 2020) for a CPU, taught on ever longer excerpts.

It starts from a ranker of passages, which has learned already to match a question with a text.
An 8-bit export of the teacher, given as train.teacher, answers about three times as soon.
"""

from dataclasses import replace

from qa_jax.config import load_recipe

EXCERPTS = {"data.buckets": 1, "data.max_question": 24}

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
        "short": EXCERPTS | {"data.excerpt": 56, "train.epochs": 2, "train.learning_rate": 2e-4},
        "long": EXCERPTS | {"data.excerpt": 112, "train.epochs": 1, "train.learning_rate": 1.2e-4},
        "paragraphs": {"data.buckets": 4, "train.epochs": 0.6, "train.learning_rate": 6e-5},
    },
)
