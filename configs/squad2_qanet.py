"""The recipe that squad2-qanet was trained with. Its model card has the commands."""

from dataclasses import replace

from qa_jax.config import load_recipe

_SHORT = {"data.buckets": 1, "data.max_question": 24}

config = replace(
    load_recipe("qanet").with_settings(
        {
            "model.position_scale": 1.0,
            "train.batch_size": 64,
            "train.precision": "mixed",
            "train.learning_rate": 3e-3,
            "train.warmup": 0.02,
            "train.evaluations": 1,
            "train.checkpoint_every": 200,
        }
    ),
    stages={
        "sentences": _SHORT | {"data.excerpt": 48, "train.epochs": 2, "train.schedule": "constant"},
        "excerpts": _SHORT | {"data.excerpt": 80, "train.epochs": 1.25},
        "paragraphs": {"train.epochs": 0.2, "train.learning_rate": 1e-3},
    },
)
