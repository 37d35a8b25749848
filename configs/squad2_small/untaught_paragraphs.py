"""The end of the run without a teacher: whole paragraphs, at a low learning rate.

It is not a stage, which would go on from the last weights. Those overfit, so it takes the best.
"""

from qa_jax.config import load_recipe

config = load_recipe("squad2_small/untaught").with_settings(
    {
        "data.train": "train-answerable.json,train-roundtrip.json",
        "data.max_question": 64,
        "data.buckets": 5,
        "train.init_from": "runs/untaught",
        "train.epochs": 0.35,
        "train.learning_rate": 1e-3,
        "train.evaluations": 2,
    }
)
