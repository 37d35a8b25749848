"""The full-size QANet of qanet.py, on a schedule for a CPU: short texts first, and paragraphs last.

A step's cost follows its tokens, and most of what a reader learns is within a sentence or two.
"""

from dataclasses import replace

from qa_jax.config import load_recipe

_SHORT = {"data.buckets": 1, "data.max_question": 24, "train.schedule": "constant"}

config = replace(
    load_recipe("qanet").with_settings(
        {
            "model.end_sees_start": True,
            "model.answerability": True,
            "train.weight_decay": 0.1,
            "train.batch_size": 64,
            "train.precision": "mixed",
            "train.learning_rate": 3e-3,
            "train.warmup": 0.02,
            "train.evaluations": 1,
            "train.checkpoint_every": 200,
        }
    ),
    stages={
        "sentences": _SHORT | {"data.excerpt": 48, "train.epochs": 3},
        "excerpts": _SHORT | {"data.excerpt": 80, "train.epochs": 2, "train.learning_rate": 2e-3},
        "paragraphs": {"train.epochs": 1, "train.learning_rate": 1.2e-3},
    },
)
