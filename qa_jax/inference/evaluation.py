"""A reader's answers to a labelled set, and their scores."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from qa_jax.data.sources.examples import Example
from qa_jax.inference.answers import Answer, Candidates
from qa_jax.inference.metrics import no_answer_auc, official_scores, tune_threshold
from qa_jax.storage.saved import NEVER_ABSTAIN, UNTUNED_THRESHOLD

SPAN_F1 = "no_abstain_HasAns_f1"


@dataclass(frozen=True)
class Evaluation:
    examples: Sequence[Example]
    answers: Sequence[Answer]  # The best span of each, before any abstaining.

    @classmethod
    def of(cls, examples: Sequence[Example], found: Iterable[Candidates]) -> "Evaluation":
        return cls(examples, [candidates.best() for candidates in found])

    @property
    def texts(self) -> list[str]:
        return [answer.text for answer in self.answers]

    @property
    def no_answer(self) -> list[float]:
        return [answer.no_answer_probability for answer in self.answers]

    def predictions(self, threshold: float) -> dict[str, str]:
        return {
            example.id: "" if answer.no_answer_probability > threshold else answer.text
            for example, answer in zip(self.examples, self.answers, strict=True)
        }

    def tuned_threshold(self) -> float:
        return tune_threshold(self.examples, self.texts, self.no_answer)

    def scores(self, threshold: float) -> dict[str, float]:
        """Compute the official scores at `threshold`, beside those untuned and never abstaining."""
        scores, untuned, forced = (
            official_scores(self.examples, self.predictions(level))
            for level in (threshold, UNTUNED_THRESHOLD, NEVER_ABSTAIN)
        )
        scores |= {
            "threshold": threshold,
            "untuned_exact": untuned["exact"],
            "untuned_f1": untuned["f1"],
        }
        if "HasAns_f1" in forced:
            scores[SPAN_F1] = forced["HasAns_f1"]
            if "NoAns_f1" in forced:
                scores["NoAns_auc"] = no_answer_auc(self.examples, self.no_answer)
        return scores
