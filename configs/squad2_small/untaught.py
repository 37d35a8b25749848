"""What squad2-small's teaching is compared with: a long run on excerpts, with labels alone."""

from qa_jax.config import load_recipe

config = load_recipe("squad2_small/taught").with_settings(
    {"data.varied": 0.3, "model.dropout": 0.2, "train.mask_no_answer": True, "train.epochs": 46}
)
