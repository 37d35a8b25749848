"""The predictor, which runs a reader over a corpus for training, eval.py and the Reader alike."""

import itertools
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from jaxtyping import Float

from qa_jax.config import Config
from qa_jax.data.batching.features import Features
from qa_jax.data.progress import progress_bar
from qa_jax.data.text.corpus import Corpus
from qa_jax.data.vectors.vocabulary import Vocabulary
from qa_jax.errors import UserError
from qa_jax.inference.answers import Candidates
from qa_jax.inference.decoder import WindowLogits, slot_log_probabilities, span_odds

log = logging.getLogger(__name__)


class Engine(Protocol):
    """The runtime that computes a reader: XLA, or ONNX Runtime."""

    def logits(self, features: Features) -> Iterator[tuple[int, WindowLogits]]:
        """Yield each row with its logits, in any order."""

    def attention(self, features: Features, row: int) -> Float[np.ndarray, "ctx qst"] | None:
        """Return what each position attends to in the question, if the engine can tell."""

    def warm_up(self, features: Features) -> None:
        """Do now whatever a later question could wait for. `features` may be of any text."""


@dataclass(frozen=True)
class Predictor:
    config: Config
    vocabulary: Vocabulary
    engine: Engine

    def features(self, corpus: Corpus) -> Features:
        limit = self.config.data.max_question
        if len(cut := np.flatnonzero(corpus.lengths(corpus.questions) > limit)):
            log.warning(
                "%d of %d questions are cut to their first %d tokens, such as %r; "
                "data.max_question raises the limit",
                *(len(cut), len(corpus), limit, f"{corpus.examples[cut[0]].question[:50]}..."),
            )
        return Features(corpus, self.vocabulary, self.config.data, self.config.embedding)

    def candidates(self, features: Features) -> Iterator[Candidates]:
        """Yield the candidate spans of each example in turn."""
        logits, windows = self.logits(features), features.windows
        firsts = windows.example.searchsorted(np.arange(len(features.corpus) + 1))
        longest = min(self.config.data.max_answer, int(features.context_lengths.max(initial=1)))
        for example, rows in enumerate(itertools.pairwise(firsts)):
            odds = span_odds(logits, windows, range(*rows), longest)
            if not features.question_lengths[rows[0]]:  # A blank question has no answer.
                odds[:] = -np.inf
            no_answer = slot_log_probabilities(logits, windows, range(*rows))
            yield Candidates(features.corpus, example, odds, no_answer)

    def logits(self, features: Features) -> list[WindowLogits]:
        """Compute the logits of each row of `features`."""
        rows = self.engine.logits(features)
        found = dict(iter(progress_bar(rows, "Answering", total=len(features), unit=" windows")))
        if not all(np.isfinite(logits).all() for logits in found.values()):
            raise UserError("the reader's outputs are not finite; lower train.learning_rate")
        return [found[row] for row in range(len(features))]

    def attention(self, features: Features, row: int) -> Float[np.ndarray, "token qst"] | None:
        """Return what each context token of one row attends to in the question."""
        if (weights := self.engine.attention(features, row)) is None:
            return None
        return weights[1 : features.context_lengths[row], : features.question_lengths[row]]
