"""Several readers on the same questions: how far apart they are, and where they differ."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float

from qa_jax.data.sources.examples import Example
from qa_jax.inference.metrics import grade
from qa_jax.inference.outputs import write_csv
from qa_jax.inference.reader import Reader, score


class Graded(NamedTuple):
    """One reader's answers."""

    name: str
    examples: Sequence[Example]
    texts: list[str]
    exact: Float[np.ndarray, "question"]
    f1: Float[np.ndarray, "question"]
    scores: dict[str, float]

    @classmethod
    def of(cls, name: str, reader: Reader, data: str | None) -> "Graded":
        evaluation, threshold, *_ = score(reader, data)
        texts = list(evaluation.predictions(threshold).values())
        exact, f1 = np.array(list(map(grade, evaluation.examples, texts))).T
        return cls(name, evaluation.examples, texts, exact, f1, evaluation.scores(threshold))


def write_disagreements(path: Path, graded: Sequence[Graded]) -> int:
    """The questions that one reader matched exactly and another did not. Returns how many."""
    header = ["Id", "Question", "Gold answers", "Right"]
    header += [f"{one.name}: {title}" for one in graded for title in ("prediction", "F1")]
    rows = [
        [
            *(example.id, example.question, example.gold_text),
            ", ".join(one.name for one in graded if one.exact[at]),
            *(cell for one in graded for cell in (one.texts[at], f"{one.f1[at]:.3f}")),
            example.context,
        ]
        for at, example in enumerate(graded[0].examples)
        if len({one.exact[at] for one in graded}) > 1
    ]
    write_csv(path, [[*header, "Context"], *rows])
    return len(rows)
