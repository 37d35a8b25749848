"""Teaching squad2-small with `qa-jax distill`, on excerpts from both files.

It starts from before-teaching/, an export of squad2_small/paragraphs.
"""

from qa_jax.config import load_recipe

config = load_recipe("squad2_small/abstaining").with_settings(
    {
        "data.dev": "dev-course.json",
        "data.respell": True,
        "train.init_from": "before-teaching",
        "train.teacher_weight": 0.8,
        # Perturbed questions are unanswerable in the answerable file's wording, so need no mask.
        "train.mask_no_answer": False,
        "train.epochs": 8,
        "train.batch_size": 128,
        "train.learning_rate": 4e-3,
        "train.checkpoint_every": 1000,
        "train.seed": 3,
    }
)
