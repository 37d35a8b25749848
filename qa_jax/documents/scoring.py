"""A collection's answers to labelled questions, with the search's misses told from the reader's."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import compress

from qa_jax.data.sources.examples import Example
from qa_jax.documents.passages import Passage
from qa_jax.documents.terms import UNSPACED
from qa_jax.inference.evaluation import Evaluation
from qa_jax.inference.metrics import normalise

_WORD = re.compile(rf"[{UNSPACED}]|[^\W{UNSPACED}]+")


@dataclass(frozen=True)
class Searched:
    evaluation: Evaluation
    threshold: float
    passages: Sequence[Sequence[Passage]]  # Those that the search found for each question.
    search: Callable[[int, str], Sequence[Passage]]  # For any text, in that question's files.

    def scores(self) -> dict[str, float]:
        evaluation = self.evaluation
        found = list(map(holds_answer, self.passages, evaluation.examples))
        scores = evaluation.scores(self.threshold)
        if "HasAns_total" in scores:
            scores["search_recall"] = 100 * sum(found) / scores["HasAns_total"]
        if any(found):
            examples, answers = evaluation.examples, evaluation.answers
            reached = Evaluation([*compress(examples, found)], [*compress(answers, found)])
            scores["f1_when_found"] = reached.scores(self.threshold)["f1"]
        return scores


def holds_answer(passages: Sequence[Passage], example: Example) -> bool:
    """Return whether a passage has a gold answer's words in a row, as written or as scored."""
    texts = [_spellings(passage.text) for passage in passages]
    return any(
        words.strip() and words in spelling
        for gold in map(_spellings, (answer.text for answer in example.answers))
        for text in texts
        for words, spelling in zip(gold, text, strict=True)
    )


def _spellings(text: str) -> list[str]:
    plain = unicodedata.normalize("NFC", text).casefold()
    return [" ".join(["", *_WORD.findall(one), ""]) for one in (plain, " ".join(normalise(plain)))]
