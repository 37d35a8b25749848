"""Tokenised examples in flat arrays. A paragraph is held once, however many questions it has."""

import dataclasses
import functools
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
from qa_jax.data.sources.offsets import Located, locate_all
from qa_jax.data.text.tokenizer import WORDS, Tokenizer
from qa_jax.files import fingerprint, read_arrays, reading, write_arrays

UNANSWERABLE, NOT_FOUND = -1, -2
_ARRAYS = ("forms", "tokens", "offsets", "bounds", "contexts", "questions", "spans", "other_spans")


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
    # Each further answer's example, first token and last token, in order of example.
    other_spans: Int[np.ndarray, "other 3"] = field(default_factory=lambda: np.zeros((0, 3), int))

    def __len__(self) -> int:
        return len(self.contexts)

    def lengths(self, texts: Int[np.ndarray, "n"]) -> Int[np.ndarray, "n"]:
        return self.bounds[texts + 1] - self.bounds[texts]

    def sources(self) -> Int[np.ndarray, "example"]:
        """Return the number of the source that each example is from."""
        return np.searchsorted(self.source_starts, np.arange(len(self)), "right") - 1

    def answers(self) -> Int[np.ndarray, "answer 3"]:
        """List every answer's example, first token and last token, in order of example."""
        firsts = np.column_stack([np.arange(len(self)), self.spans])[self.spans[:, 0] >= 0]
        answers = np.concatenate([firsts, self.other_spans])
        return answers[answers[:, 0].argsort(kind="stable")]

    def answers_of(self, example: int) -> list[tuple[int, int]]:
        """List the first and last token of each of one example's answers."""
        start, stop = self._other_bounds[example : example + 2]
        spans = [self.spans[example].tolist(), *self.other_spans[start:stop, 1:].tolist()]
        return [(first, last) for first, last in spans if first >= 0]

    @functools.cached_property
    def _other_bounds(self) -> Int[np.ndarray, "example+1"]:
        return self.other_spans[:, 0].searchsorted(np.arange(len(self) + 1))

    def from_answerable_sources(self) -> Bool[np.ndarray, "example"]:
        """Mark the examples whose source has no unanswerable question."""
        source = self.sources()
        return np.bincount(source, self.spans[:, 0] == UNANSWERABLE)[source] == 0

    def texts(self) -> Iterable[list[str]]:
        for start, stop in itertools.pairwise(self.bounds.tolist()):
            yield [self.words[word] for word in self.tokens[start:stop].tolist()]

    def context_offsets(self, example: int) -> Int[np.ndarray, "token 2"]:
        text = self.contexts[example]
        return self.offsets[self.bounds[text] : self.bounds[text + 1]]

    def characters(self, example: int, first: int, last: int) -> tuple[int, int]:
        """Return the slice of an example's context that its tokens `first` to `last` cover."""
        offsets = self.context_offsets(example)
        return int(offsets[first, 0]), int(offsets[last, 1])

    def fingerprint(self) -> str:
        texts = self.words, self.tokens, self.bounds, self.contexts, self.questions
        return fingerprint(*texts, self.spans, self.other_spans)

    def without_text(self) -> "Corpus":
        """Keep only what training needs, which is a third of the size."""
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
            record |= {name: arrays.pop(name) for name in _ARRAYS if name in arrays}
            return cls(**record, tags=arrays)


def build_corpus(
    examples: Sequence[Example],
    tokenizer: Tokenizer = WORDS,
    locate: Callable[[Example], Sequence[Located]] = locate_all,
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
    outcomes, not_found, other_spans = defaultdict(list), [], []
    for index, example in enumerate(examples):
        places, context = locate(example), texts[example.context]
        for outcome in {place.outcome for place in places}:
            outcomes[outcome].append(example.id)
        if found := _token_spans(places, offsets[bounds[context] : bounds[context + 1]]):
            spans[index] = found[0]
            other_spans += [(index, *span) for span in found[1:]]
        elif example.answers:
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
        other_spans=np.array(other_spans, np.int32).reshape(-1, 3),
    )


def _token_spans(
    places: Sequence[Located], offsets: Int[np.ndarray, "token 2"]
) -> list[tuple[int, int]]:
    """Return the first and last token of each place, without repeats."""
    starts, ends = offsets.T
    spans = ((ends.searchsorted(at.start + 1), starts.searchsorted(at.end) - 1) for at in places)
    # A subword tokenizer drops control characters, and with them any answer that has no other.
    return [(first, last) for first, last in dict.fromkeys(spans) if first <= last]


def covering_tokens(
    offsets: Int[np.ndarray, "token 2"], starts: Int[np.ndarray, "*n"], ends: Int[np.ndarray, "*n"]
) -> tuple[Int[np.ndarray, "*n"], Int[np.ndarray, "*n"]]:
    """Return the first and last of the fewest tokens that cover each range of characters."""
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
