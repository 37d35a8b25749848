"""BERT (Devlin et al. 2019), fine-tuned whole with a span head. The schedule is not tuned."""

from qa_jax.config import Config, DataConfig, EmbeddingConfig, TrainConfig
from qa_jax.models import BertConfig

config = Config(
    data=DataConfig(vectors=None, window=320, buckets=4),
    embedding=EmbeddingConfig(characters=False, exact_match=False),
    model=BertConfig(encoder="google-bert/bert-base-uncased"),
    train=TrainConfig(
        epochs=2,
        batch_size=32,
        learning_rate=5e-5,
        warmup=0.1,
        beta2=0.999,
        epsilon=1e-6,
        weight_decay=0.01,
        clip_norm=1.0,
        evaluations=4,
        checkpoint_every=2000,
        precision="mixed",
    ),
)
