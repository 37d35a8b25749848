"""squad2-small's fourth stage, for `qa-jax distill`: a teacher, on excerpts from both files."""

from qa_jax.config import load_recipe

config = load_recipe("squad2_small/abstaining").with_settings(
    {
        "data.dev": "dev-course.json",
        "data.respell": True,
        "train.init_from": "before-teaching",
        "train.teacher_weight": 0.8,
        # Twists give the answerable file's style its unanswerable questions.
        "train.mask_no_answer": False,
        "train.epochs": 8,
        "train.batch_size": 128,
        "train.learning_rate": 4e-3,
        "train.checkpoint_every": 1000,
        "train.seed": 3,
    }
)
