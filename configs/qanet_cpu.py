"""QANet on a schedule for a CPU: three blocks, excerpts first, and whole paragraphs last.

A step's cost follows its tokens, and most of what a reader learns is within a sentence or two.
Each stage draws its own excerpts and perturbed questions.
"""

from dataclasses import replace

from qa_jax.config import load_recipe

_SHORT = {"data.buckets": 1, "data.max_question": 24, "train.schedule": "constant"}

config = replace(
    load_recipe("qanet").with_settings(
        {
            "data.perturbed": 0.5,
            "model.blocks": 3,
            "model.dropout": 0.15,
            "model.end_sees_start": True,
            "model.answerability": True,
            "train.precision": "mixed",
            "train.warmup": 0.02,
            "train.epochs": 2,
            "train.evaluations": 1,
            "train.checkpoint_every": 200,
        }
    ),
    stages={
        "sentences": _SHORT | {"data.excerpt": 48},
        "more_sentences": _SHORT | {"data.excerpt": 48},
        "excerpts": _SHORT | {"data.excerpt": 64, "train.learning_rate": 3e-3},
        "long_excerpts": _SHORT | {"data.excerpt": 80, "train.learning_rate": 2e-3},
        "paragraphs": {"data.perturbed": 0.1, "train.epochs": 1, "train.learning_rate": 1.2e-3},
    },
)
