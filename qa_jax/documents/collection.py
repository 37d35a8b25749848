"""Answering from many documents: search first, and read only the best passages."""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import compress, islice
from pathlib import Path
from typing import TypeAlias

from qa_jax.data.progress import progress_bar
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.formats import read_rows
from qa_jax.data.sources.names import read_source
from qa_jax.documents.index import Index
from qa_jax.documents.passages import Passage
from qa_jax.errors import UserError
from qa_jax.inference.answers import Answer
from qa_jax.inference.evaluation import Evaluation
from qa_jax.inference.reader import LabelledData, Reader, checked_threshold

Search: TypeAlias = Callable[[str, int], Iterable[Passage | str]]


@dataclass(frozen=True)
class PassageAnswer(Answer):
    """`start` and `end` count within `passage`. `document` is its rank in the search, from 0."""

    passage: str = ""
    file: str | None = None
    page: int | None = None

    @classmethod
    def of(cls, answer: Answer, passages: Sequence[Passage]) -> "PassageAnswer":
        if not isinstance(answer.document, int):
            return cls(**vars(answer))
        found = passages[answer.document]
        return cls(**vars(answer), passage=found.text, file=found.file, page=found.page)

    @property
    def source(self) -> str:
        return f"{self.file}, page {self.page}" if self.page else self.file or ""


class Collection:
    """A reader over files and folders, over an index, or over a search function of your own.

    Such a function takes a question and a number, and gives that many texts or `Passage`s.
    """

    def __init__(
        self,
        reader: Reader,
        documents: str | Path | Sequence[str | Path] | Search,
        *,
        passages: int = 10,
        encoding: str | None = None,
    ) -> None:
        if passages < 1:
            raise UserError(f"passages must be at least 1; got {passages}")
        if not callable(documents):
            paths = [documents] if isinstance(documents, str | os.PathLike) else documents
            documents = Index.of([Path(path).expanduser() for path in paths], encoding).search
        self.reader, self._search, self._count = reader, documents, passages

    def search(self, question: str) -> list[Passage]:
        """The passages that would be read, best first."""
        found = islice(self._search(question, self._count), self._count)
        return [Passage(one) if isinstance(one, str) else one for one in found]

    def answer(self, question: str, *, threshold: float | None = None) -> PassageAnswer:
        return self._answer(question, self.search(question), threshold)

    def top_answers(self, question: str, k: int = 5) -> list[PassageAnswer]:
        """Up to `k` distinct answers, best first. Never abstains."""
        passages = self.search(question)
        answers = self.reader.top_answers(question, [passage.text for passage in passages], k)
        return [PassageAnswer.of(answer, passages) for answer in answers]

    def evaluate(
        self, data: LabelledData, *, threshold: float | None = None, tune_threshold: bool = False
    ) -> dict[str, float]:
        """As `Reader.evaluate`, with how often search found an answer. Contexts are not needed."""
        level = checked_threshold(threshold, self.reader.threshold)
        if isinstance(data, str | os.PathLike):
            examples = read_source(os.fspath(data), needs_context=False)
        else:
            examples = read_rows(data or (), needs_context=False)
        answers, found = [], []
        for example in progress_bar(examples, "Answering", unit=" questions"):
            passages = self.search(example.question)
            answers.append(self._answer(example.question, passages, threshold=1.0))
            found.append(holds_answer(passages, example))
        evaluation = Evaluation(examples, answers)
        level = evaluation.tuned_threshold() if tune_threshold else level
        scores = evaluation.scores(level)
        if "HasAns_total" in scores:
            scores["search_recall"] = 100 * sum(found) / scores["HasAns_total"]
        if any(found):
            reached = Evaluation([*compress(examples, found)], [*compress(answers, found)])
            scores["f1_when_found"] = reached.scores(level)["f1"]
        return scores

    def _answer(
        self, question: str, passages: list[Passage], threshold: float | None
    ) -> PassageAnswer:
        texts = [passage.text for passage in passages]
        return PassageAnswer.of(
            self.reader.answer_from(question, texts, threshold=threshold), passages
        )


def holds_answer(passages: Sequence[Passage], example: Example) -> bool:
    """Whether one has a gold answer's words in a row, whatever their case and punctuation."""
    golds = [words for gold in example.answers if (words := _spaced_words(gold.text)).strip()]
    texts = [_spaced_words(passage.text) for passage in passages]
    return any(gold in text for gold in golds for text in texts)


def _spaced_words(text: str) -> str:
    return " ".join(["", *re.findall(r"\w+", text.casefold()), ""])
