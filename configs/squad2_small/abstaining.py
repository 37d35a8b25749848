"""squad2-small's second stage: learning when to abstain, on excerpts from both files."""

from qa_jax.config import load_recipe

config = load_recipe("squad2_small/spans").with_settings(
    {
        "data.train": "excerpts-answerable.json,excerpts-roundtrip.json",
        "train.init_from": "runs/spans",
        "train.mask_no_answer": True,
        "train.epochs": 1.5,
        "train.learning_rate": 5e-3,
        "train.schedule": "cosine",
        "train.warmup": 0.01,
        "train.evaluations": 8,
        "train.seed": 1,
    }
)
