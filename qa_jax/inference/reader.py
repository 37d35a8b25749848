"""A trained reader, for use from Python."""

import dataclasses
import itertools
import os
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import jax
import numpy as np

from qa_jax.data.corpus import build_corpus
from qa_jax.data.examples import Example
from qa_jax.data.features import Features
from qa_jax.data.formats import MAX_CONTEXT_CHARACTERS, MAX_QUESTION_CHARACTERS
from qa_jax.data.tags import tag_corpus
from qa_jax.errors import UserError
from qa_jax.inference.answers import Answer, Candidates
from qa_jax.inference.ensemble import combine, shared_threshold
from qa_jax.inference.predictor import Predictor
from qa_jax.runs.trained import Trained, load_trained, overrides_for_each
from qa_jax.runs.trees import unflatten

# `answer_many` works through this much at a time, which bounds its memory.
_CHUNK_CHARACTERS = 2_000_000
_CHUNK_PAIRS = 2048


class Reader:
    """Answers questions with slices of the text that it is given. Make one with `Reader.load`."""

    def __init__(self, trained: Trained | Sequence[Trained], overrides: Sequence[str] = ()) -> None:
        members = [trained] if isinstance(trained, Trained) else trained
        if not members:
            raise UserError("an ensemble needs at least one reader")
        self.threshold = shared_threshold([member.threshold for member in members])
        self._members = list(
            map(restore_predictor, members, overrides_for_each(members, overrides))
        )

    @classmethod
    def load(
        cls, path: str | Path | Sequence[str | Path], overrides: Sequence[str] = ()
    ) -> "Reader":
        """From a run, an export or a published model; or from a list of them, as an ensemble.

        `overrides` are such as "data.max_answer=60".
        """
        paths = [path] if isinstance(path, str | os.PathLike) else path
        return cls([load_trained(path) for path in paths], overrides)

    def answer(self, question: str, text: str, *, threshold: float | None = None) -> Answer:
        """Abstains, with empty text, above `threshold`: by default the stored one; 1.0 never."""
        return self.answer_many([(question, text)], threshold=threshold)[0]

    def answer_many(
        self, pairs: Iterable[tuple[str, str]], *, threshold: float | None = None
    ) -> list[Answer]:
        """An answer for each (question, text), computed in batches."""
        level = checked_threshold(threshold, self.threshold)
        return [found.best(level) for chunk in _chunks(pairs) for found in self._candidates(chunk)]

    def answer_from(
        self,
        question: str,
        documents: Mapping[Hashable, str] | Sequence[str],
        *,
        threshold: float | None = None,
    ) -> Answer:
        """The best answer in any of the documents. Its `document` is that one's key or index."""
        if isinstance(documents, str):
            raise TypeError("documents must be a list or dict of texts; `answer` takes one text")
        return self._pooled(question, documents).best(checked_threshold(threshold, self.threshold))

    def top_answers(
        self, question: str, text: str | Mapping[Hashable, str] | Sequence[str], k: int = 5
    ) -> list[Answer]:
        """Up to `k` distinct answers from a text or from several, best first. Never abstains."""
        if k < 1:
            raise UserError(f"k must be at least 1; got {k}")
        documents = {None: text} if isinstance(text, str) else text
        return list(itertools.islice(self._pooled(question, documents).ranked(), k))

    def _pooled(self, question: str, documents: Mapping | Sequence[str]) -> Candidates:
        named = dict(documents if isinstance(documents, Mapping) else enumerate(documents)) or {
            None: ""
        }
        found = list(self._candidates([_example(question, text) for text in named.values()]))
        odds = np.concatenate([candidates.odds for candidates in found])
        return Candidates(found[0].corpus, range(len(found)), odds, list(named))

    def _candidates(self, examples: list[Example]) -> Iterator[Candidates]:
        views = [
            predictor.candidates(weights, _features(predictor, examples))
            for predictor, weights in self._members
        ]
        return map(combine, zip(*views, strict=True))


def checked_threshold(given: float | None, stored: float) -> float:
    level = stored if given is None else given
    if not 0 <= level <= 1:
        raise UserError(f"the threshold must be from 0 to 1; got {level}")
    return level


def restore_predictor(trained: Trained, overrides: Sequence[str]) -> tuple[Predictor, dict]:
    """A trained reader's predictor, and its weights on the device."""
    config, vocabulary = trained.config_with(overrides), trained.vocabulary
    if (
        any(override.startswith("data.vectors=") for override in overrides)
        and vocabulary.table.width
    ):
        vocabulary = dataclasses.replace(vocabulary, source=config.data.vectors)
    predictor = Predictor(config, vocabulary)
    try:
        return predictor, jax.device_put(unflatten(trained.weights, predictor.weight_shapes))
    except ValueError as error:
        raise UserError(f"the stored weights do not fit the stored settings: {error}") from error


def _features(predictor: Predictor, examples: list[Example]) -> Features:
    corpus, config = build_corpus(examples, predictor.vocabulary.tokenizer), predictor.config
    tags = {kind: tag_corpus(corpus, kind, config.data.ner_model) for kind in config.embedding.tags}
    return predictor.features(dataclasses.replace(corpus, tags=tags))


def _example(question: str, text: str) -> Example:
    for name, value, limit in (
        ("question", question, MAX_QUESTION_CHARACTERS),
        ("text", text, MAX_CONTEXT_CHARACTERS),
    ):
        if not isinstance(value, str):
            raise TypeError(f"the {name} must be a str, not {type(value).__name__}")
        if len(value) > limit:
            raise UserError(f"the {name} is over the limit of {limit:,} characters")
    return Example("", question, text)


def _chunks(pairs: Iterable[tuple[str, str]]) -> Iterator[list[Example]]:
    chunk, characters = [], 0
    for question, text in pairs:
        chunk.append(_example(question, text))
        characters += len(text)
        if characters >= _CHUNK_CHARACTERS or len(chunk) == _CHUNK_PAIRS:
            yield chunk
            chunk, characters = [], 0
    if chunk:
        yield chunk
