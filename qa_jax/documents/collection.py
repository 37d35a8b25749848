"""A collection of documents, which is searched first so that only its best passages are read."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import TypeAlias

from qa_jax.data.progress import progress_bar
from qa_jax.documents.answers import PassageAnswer, PassagePool
from qa_jax.documents.filters import ExactName, PathFinder, Patterns, matcher
from qa_jax.documents.index import File, Index, UnreadFileError
from qa_jax.documents.naming import as_read
from qa_jax.documents.passages import Passage
from qa_jax.documents.questions import read_questions
from qa_jax.documents.scoring import Searched
from qa_jax.errors import UserError
from qa_jax.inference.evaluation import Evaluation
from qa_jax.inference.reader import LabelledData, Reader, candidates, checked_threshold

log = logging.getLogger(__name__)

Search: TypeAlias = Callable[[str, int], Iterable[Passage | str]]

_QUESTIONS_AT_ONCE = 32
_IN_A_REPORT = ("answers.csv", "predictions.csv", "report.html")


class Collection:
    """A reader over files and folders, over an index, or over a search function of your own.

    Such a function takes a question and a number, and gives that many texts or `Passage`s.
    `files`, wherever it is taken, is a glob such as "contracts/*.pdf", part of a name, or several.
    """

    def __init__(
        self,
        reader: Reader,
        documents: str | Path | Sequence[str | Path] | Search | Index,
        *,
        passages: int = 10,
        encoding: str | None = None,
    ) -> None:
        if passages < 1:
            raise UserError(f"passages must be at least 1; got {passages}")
        if not callable(documents) and not isinstance(documents, Index):
            paths = [documents] if isinstance(documents, str | os.PathLike) else documents
            documents = Index.of([Path(path).expanduser() for path in paths], encoding)
        self.reader, self.documents, self.passages = reader, documents, passages

    def refresh(self) -> bool:
        """Index its files and folders again, from any thread. Return whether any had changed."""
        return isinstance(self.documents, Index) and self.documents.refresh()

    def search(self, question: str, *, files: Patterns = None) -> list[Passage]:
        """Return the passages that may be read, best first."""
        if isinstance(self.documents, Index):
            return self.documents.search(question, self.passages, files)
        found, is_wanted = self.documents(question, self.passages), matcher(files)
        passages = (Passage(one) if isinstance(one, str) else one for one in found)
        return list(islice((p for p in passages if is_wanted(str(p.file or ""))), self.passages))

    def answer(
        self, question: str, *, threshold: float | None = None, files: Patterns = None
    ) -> PassageAnswer:
        return self.answer_many([question], threshold=threshold, files=files)[0]

    def answer_many(
        self, questions: Iterable[str], *, threshold: float | None = None, files: Patterns = None
    ) -> list[PassageAnswer]:
        """Answer each question. Its passages are read in order until the reader is sure."""
        if isinstance(questions, str):
            raise TypeError("answer_many takes a list of questions; `answer` takes one")
        level = checked_threshold(threshold, self.reader.threshold)
        return [pool.best(level) for pool in self._pools(questions, files, level)]

    def top_answers(
        self, question: str, k: int = 5, *, files: Patterns = None
    ) -> list[PassageAnswer]:
        """Return up to `k` distinct answers, best first, from all the passages. Never abstain."""
        if k < 1:
            raise UserError(f"k must be at least 1; got {k}")
        return list(islice(next(self._pools([question], files, None)).ranked(), k))

    def all_answers(
        self, question: str, *, threshold: float | None = None, files: Patterns = None
    ) -> list[PassageAnswer]:
        """Return every answer that the passages give, which may be several or none."""
        level = checked_threshold(threshold, self.reader.threshold)
        return next(self._pools([question], files, None)).listed(level)

    def evaluate(
        self, data: LabelledData, *, threshold: float | None = None, tune_threshold: bool = False
    ) -> dict[str, float]:
        """Score as `Reader.evaluate` does, with the search's recall. Contexts are not needed."""
        return score(self, data, threshold, tune_threshold).scores()

    def _pools(
        self, questions: Iterable[str], files: Patterns, threshold: float | None
    ) -> Iterator[PassagePool]:
        found = ((question, self.search(question, files=files)) for question in questions)
        return _in_batches(self.reader, found, threshold)


def score(
    collection: Collection, data: LabelledData, threshold: float | None, tune_threshold: bool
) -> Searched:
    """Return what `Collection.evaluate` sums up, question by question, for reports."""
    level = checked_threshold(threshold, collection.reader.threshold)
    examples, named = read_questions(data)
    files: list[Patterns] = [file.value for file in named]
    if isinstance(index := collection.documents, Index):
        if ours := [file for file in index.files() if _holds_labels(file, data)]:
            log.info("Not searching what has the answers: %s", ", ".join(f.name for f in ours))
            index = index.without(ours)
            collection = Collection(collection.reader, index, passages=collection.passages)
        finder = PathFinder(file.name for file in index.files())
        files = [one.value and ExactName(finder.name_of(one.value, one.place)) for one in named]

    def search(number: int, query: str) -> list[Passage]:
        try:
            return collection.search(query, files=files[number])
        except UnreadFileError:  # Indexing has named it, and it counts as the search's miss.
            return []

    found = ((one.question, search(number, one.question)) for number, one in enumerate(examples))
    pools = _in_batches(collection.reader, found, level)
    answers, passages = [], []
    for pool in progress_bar(pools, "Answering", total=len(examples), unit=" questions"):
        answers.append(pool.best())
        passages.append(pool.passages)
    evaluation = Evaluation(examples, answers)
    level = evaluation.tuned_threshold() if tune_threshold else level
    return Searched(evaluation, level, passages, search)


def _holds_labels(file: File, data: LabelledData) -> bool:
    """Return whether a file has the gold answers, as the questions' file and a report do."""
    path = Path(os.fsdecode(file.path))
    if path.name in _IN_A_REPORT and os.path.exists(path.with_name("predictions.json")):  # noqa: PTH110
        return True
    return isinstance(data, str | os.PathLike) and path == Path(data).expanduser().resolve()


def _in_batches(
    reader: Reader, found: Iterator[tuple[str, Sequence[Passage]]], threshold: float | None
) -> Iterator[PassagePool]:
    while batch := list(islice(found, _QUESTIONS_AT_ONCE)):
        searched = [(as_read(question, some), some) for question, some in batch]
        yield from read_passages(reader, searched, threshold)


def read_passages(
    reader: Reader,
    searched: Sequence[tuple[str, Sequence[Passage]]],
    threshold: float | None = None,
) -> list[PassagePool]:
    """Read each question's passages into a pool. The questions share their batches."""
    pools = [PassagePool(passages, threshold) for _, passages in searched]
    while any(wanted := [pool.next_to_read() for pool in pools]):
        pairs = [(q, text) for (q, _), own in zip(searched, wanted, strict=True) for text in own]
        found = candidates(reader, pairs)
        for pool, texts in zip(pools, wanted, strict=True):
            if texts:
                pool.add(list(islice(found, len(texts))))
    return pools
