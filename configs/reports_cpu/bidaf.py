"""The reports' BiDAF, narrowed, on the schedule that the rows of the plan `reports` share."""

from qa_jax.config import Config, DataConfig, EmbeddingConfig, TrainConfig
from qa_jax.models import BiDAFConfig

config = Config(
    data=DataConfig(buckets=3),
    embedding=EmbeddingConfig(character_width=16, word_length=12, character_dropout=0.0),
    model=BiDAFConfig(width=64, dropout=0.1, end_sees_start=True, answerability=True),
    train=TrainConfig(
        batch_size=64,
        optimizer="muon",
        warmup=0.02,
        mask_no_answer=True,
        evaluations=1,
        precision="mixed",
    ),
    stages={
        "excerpts": {
            "data.excerpt": 64,
            "data.buckets": 1,
            "data.max_question": 24,
            "train.epochs": 3.3,
            "train.learning_rate": 6e-3,
        },
        "paragraphs": {"train.epochs": 0.42, "train.learning_rate": 1.5e-3},
    },
)
