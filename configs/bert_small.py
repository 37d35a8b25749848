"""A BERT for a laptop: the six layers of MiniLM (Wang et al. 2020), for half an hour."""

from qa_jax.config import load_recipe

config = load_recipe("bert").with_settings(
    {
        "data.buckets": 6,
        "model.encoder": "sentence-transformers/all-MiniLM-L6-v2",
        "model.dropout": 0.0,
        "train.time_limit": 1800,
        "train.batch_size": 8,
        "train.learning_rate": 1.5e-4,
        "train.evaluations": 1,
        "train.checkpoint_every": 500,
    }
)
