"""Whether a run learns to abstain, at what threshold, and what its checkpoints are ranked by."""

import logging
from collections import Counter
from typing import NamedTuple

import numpy as np
from jaxtyping import Bool

from qa_jax.config import Config
from qa_jax.data.batching.features import Features
from qa_jax.data.prepared import Prepared
from qa_jax.data.text.corpus import UNANSWERABLE, Corpus
from qa_jax.inference.evaluation import SPAN_F1, Evaluation
from qa_jax.inference.predictor import Predictor
from qa_jax.storage.saved import NEVER_ABSTAIN, UNTUNED_THRESHOLD, SavedReader

log = logging.getLogger(__name__)

_FEWEST_HELD_OUT = 10  # Of each kind of question. A threshold that is tuned on fewer is noise.


def fixed_threshold(prepared: Prepared, config: Config, base: SavedReader | None) -> float | None:
    """None where the dev set can tune one: both it and training need both kinds of question."""
    unanswerable = prepared.train.spans[:, 0] == UNANSWERABLE
    teaches = unanswerable.any() or config.data.mismatched > 0 or bool(config.train.teacher)
    has_both = teaches and (bool(config.train.teacher) or not unanswerable.all())
    dev_kinds = Counter(bool(example.answers) for example in prepared.dev.examples)
    fewest = min(dev_kinds[True], dev_kinds[False])
    if has_both and fewest >= (1 if config.data.dev else _FEWEST_HELD_OUT):
        log.info("The dev set will tune the no-answer threshold")
        return None
    lacking = "dev set" if has_both else "training data"
    some = "enough" if has_both and fewest else "both"
    reason = (
        f"The {lacking} does not have {some} answerable and unanswerable questions, so the reader"
    )
    if base and base.provenance.learned_to_abstain:
        log.info("%s keeps the no-answer threshold that it inherits, %.4g", reason, base.threshold)
        return base.threshold
    if teaches:
        log.info("%s keeps the untuned no-answer threshold, %g", reason, UNTUNED_THRESHOLD)
        return UNTUNED_THRESHOLD
    log.info("%s will never abstain", reason)
    return NEVER_ABSTAIN


class Abstaining(NamedTuple):
    threshold: float | None  # None where the dev set tunes it.
    is_learned: bool

    @classmethod
    def on(cls, corpus: Corpus, threshold: float | None) -> "Abstaining":
        teaches = bool((corpus.spans[:, 0] == UNANSWERABLE).any())
        return cls(threshold, teaches if threshold is None else threshold != NEVER_ABSTAIN)

    def spans_only(self, features: Features, mask_no_answer: bool) -> Bool[np.ndarray, "row"]:
        """With nothing else to train it, the slot stays in the loss: windows are compared by it."""
        return features.from_answerable_sources() & (mask_no_answer and self.is_learned)

    def evaluate(self, predictor: Predictor, dev: Features) -> tuple[float, dict[str, float]]:
        """The score that checkpoints are ranked by, and all the scores."""
        evaluation = Evaluation.of(dev.corpus.examples, predictor.candidates(dev))
        threshold = evaluation.tuned_threshold() if self.threshold is None else self.threshold
        scores = evaluation.scores(threshold)
        if self.is_learned and "NoAns_f1" in scores:
            return scores["f1"], scores
        return scores.get(SPAN_F1, scores["f1"]), scores
