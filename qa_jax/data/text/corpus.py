"""Tokenised examples in flat arrays. A paragraph is held once, however many questions it has."""

import dataclasses
import itertools
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from jaxtyping import Bool, Int, UInt8

from qa_jax.data.progress import progress_bar
from qa_jax.data.sources.examples import Example, Gold
from qa_jax.data.sources.offsets import Located, locate_first
from qa_jax.data.text.tokenizer import WORDS, Tokenizer
from qa_jax.files import fingerprint, read_arrays, reading, write_arrays

UNANSWERABLE, NOT_FOUND = -1, -2
_ARRAYS = ("forms", "tokens", "offsets", "bounds", "contexts", "questions", "spans")


@dataclass(frozen=True)
class Corpus:
    words: list[str]  # Each distinct word.
    forms: Int[np.ndarray, "word 3"]  # Ids shared by words equal as written, lowered, stemmed.
    tokens: Int[np.ndarray, "token"]  # The word of each token, text after text.
    offsets: Int[np.ndarray, "token 2"]  # A token's characters within its text.
    bounds: Int[np.ndarray, "text+1"]  # Text t is tokens[bounds[t] : bounds[t + 1]].
    contexts: Int[np.ndarray, "example"]  # The text that is each example's context.
    questions: Int[np.ndarray, "example"]
    spans: Int[np.ndarray, "example 2"]  # First and last token, UNANSWERABLE or NOT_FOUND.
    examples: Sequence[Example]
    moved: list[str]  # Ids of examples whose answer was not at its stated start, and was repaired.
    not_found: list[str]  # Ids of examples whose answer is nowhere in the context.
    tags: dict[str, UInt8[np.ndarray, "token"]] = field(default_factory=dict)
    guessed: Sequence[str] = ()  # Ids of examples whose answer could be in several places.
    source_starts: Sequence[int] = (0,)  # The first example of each source.

    def __len__(self) -> int:
        return len(self.contexts)

    def lengths(self, texts: Int[np.ndarray, "n"]) -> Int[np.ndarray, "n"]:
        return self.bounds[texts + 1] - self.bounds[texts]

    def from_answerable_sources(self) -> Bool[np.ndarray, "example"]:
        """Whether each example's source has no unanswerable question."""
        source = np.searchsorted(self.source_starts, np.arange(len(self)), "right") - 1
        return np.bincount(source, self.spans[:, 0] == UNANSWERABLE)[source] == 0

    def texts(self) -> Iterable[list[str]]:
        for start, stop in itertools.pairwise(self.bounds.tolist()):
            yield [self.words[word] for word in self.tokens[start:stop].tolist()]

    def context_offsets(self, example: int) -> Int[np.ndarray, "token 2"]:
        text = self.contexts[example]
        return self.offsets[self.bounds[text] : self.bounds[text + 1]]

    def characters(self, example: int, first: int, last: int) -> tuple[int, int]:
        """The slice of an example's context that its tokens `first` to `last` cover."""
        offsets = self.context_offsets(example)
        return int(offsets[first, 0]), int(offsets[last, 1])

    def fingerprint(self) -> str:
        return fingerprint(
            self.words, self.tokens, self.bounds, self.contexts, self.questions, self.spans
        )

    def without_text(self) -> "Corpus":
        """All that training needs, at a third of the size."""
        return dataclasses.replace(self, examples=[], offsets=self.offsets[:0])

    def save(self, path: Path) -> None:
        paragraphs = _numbered(example.context for example in self.examples)
        record = {
            "words": self.words,
            "paragraphs": list(paragraphs),
            "examples": [
                (e.id, e.question, paragraphs[e.context], e.answers, e.is_labelled)
                for e in self.examples
            ],
            "moved": self.moved,
            "not_found": self.not_found,
            "guessed": self.guessed,
            "source_starts": self.source_starts,
        }
        write_arrays(path, record, {name: getattr(self, name) for name in _ARRAYS} | self.tags)

    @classmethod
    def load(cls, path: Path) -> "Corpus":
        record, arrays = read_arrays(path)
        with reading(path):
            paragraphs = record.pop("paragraphs")
            record["examples"] = [
                Example(id_, question, paragraphs[at], tuple(Gold(*g) for g in answers), *later)
                for id_, question, at, answers, *later in record["examples"]
            ]
            record |= {name: arrays.pop(name) for name in _ARRAYS}
            return cls(**record, tags=arrays)


def build_corpus(
    examples: Sequence[Example],
    tokenizer: Tokenizer = WORDS,
    locate: Callable[[Example], Located | None] = locate_first,
) -> Corpus:
    texts = _numbered(text for e in examples for text in (e.context, e.question))
    words: dict[str, int] = {}
    tokens, edges, bounds = array("i"), array("i"), [0]
    for text in progress_bar(texts, "Tokenising", unit=" texts"):
        for word, start, end in tokenizer.split(text):
            tokens.append(words.setdefault(word, len(words)))
            edges.extend((start, end))
        bounds.append(len(tokens))
    offsets = np.asarray(edges).reshape(-1, 2)

    spans = np.full((len(examples), 2), UNANSWERABLE, np.int32)
    outcomes, not_found = defaultdict(list), []
    for index, example in enumerate(examples):
        if found := locate(example):
            start, end, outcome, _ = found
            text_index = texts[example.context]
            within = offsets[bounds[text_index] : bounds[text_index + 1]]
            spans[index] = within[:, 1].searchsorted(start + 1), within[:, 0].searchsorted(end) - 1
            outcomes[outcome].append(example.id)
        # A subword tokenizer drops control characters, and with them any answer that has no other.
        if example.answers and (not found or spans[index, 0] > spans[index, 1]):
            spans[index] = NOT_FOUND
            not_found.append(example.id)

    return Corpus(
        words=list(words),
        forms=_forms(list(words), tokenizer),
        tokens=np.asarray(tokens),
        offsets=offsets,
        bounds=np.array(bounds, np.int64),
        contexts=np.array([texts[example.context] for example in examples], np.int32),
        questions=np.array([texts[example.question] for example in examples], np.int32),
        spans=spans,
        examples=examples,
        moved=outcomes["repaired"],
        guessed=outcomes["guessed"],
        not_found=not_found,
    )


def covering_tokens(
    offsets: Int[np.ndarray, "token 2"], starts: Int[np.ndarray, "*n"], ends: Int[np.ndarray, "*n"]
) -> tuple[Int[np.ndarray, "*n"], Int[np.ndarray, "*n"]]:
    """The first and last of the fewest tokens that cover each range of characters."""
    firsts = offsets[:, 1].searchsorted(starts, "right").clip(max=len(offsets) - 1)
    return firsts, offsets[:, 0].searchsorted(ends) - 1


def _forms(words: list[str], tokenizer: Tokenizer) -> Int[np.ndarray, "word 3"]:
    lowered = [word.lower() for word in words]
    columns = []
    for forms in (words, lowered, [tokenizer.stem(word) for word in lowered]):
        numbers = _numbered(forms)
        columns.append(np.array([numbers[form] for form in forms], np.int32))
    return np.stack(columns, axis=1)


def _numbered(texts: Iterable[str]) -> dict[str, int]:
    return {text: number for number, text in enumerate(dict.fromkeys(texts))}
