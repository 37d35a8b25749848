"""The featuriser: a corpus and a vocabulary to padded batches, for training and answering alike."""

import functools
from collections.abc import Sequence

import numpy as np
from jaxtyping import Bool, Float, Int, UInt8

from qa_jax.config import DataConfig, EmbeddingConfig
from qa_jax.data.batching.batch import (
    ALPHABET,
    NO_ANSWER,
    PADDING,
    UNKNOWN,
    Batch,
    DistinctWords,
    Labels,
    Shape,
    Text,
)
from qa_jax.data.batching.windows import Windows, cut_windows, label_windows
from qa_jax.data.text.corpus import Corpus
from qa_jax.data.text.spelling import corrections
from qa_jax.data.vectors.vocabulary import Vocabulary
from qa_jax.errors import UserError

FILLER = -1  # In place of a row: pads a batch, and has no weight.
_SPREAD = np.uint32(0x2C1B3C6D)  # Keeps the seeds of neighbouring words far apart.
_LEADING = 2  # The per-word tables start with a row for PADDING and one for NO_ANSWER.


class Features:
    def __init__(
        self,
        corpus: Corpus,
        vocabulary: Vocabulary,
        data: DataConfig,
        embedding: EmbeddingConfig,
        windows: Windows | None = None,
    ) -> None:
        """Make a row of each of `windows`, or else of windows that cover every context."""
        self.corpus = corpus
        self.has_characters = embedding.characters
        encoder, sizes = vocabulary.table.encoder, np.full(len(corpus), data.window)
        self.separators = encoder.separators if encoder else 0
        if data.pair_length:
            asked = np.minimum(corpus.lengths(corpus.questions), data.max_question)
            room = data.pair_length - self.separators - asked
            sizes = np.minimum(sizes, room)
            if (sizes < 2).any():
                raise UserError("a question fills data.pair_length; lower data.max_question")
            if windows and (windows.stop - windows.start >= room[windows.example]).any():
                raise UserError("a row does not fit in data.pair_length; lower data.excerpt")
        self.windows = windows or cut_windows(
            corpus.lengths(corpus.contexts), sizes - 1, data.overlap, data.max_answer
        )
        questions = corpus.questions[self.windows.example]
        self.context_lengths = self.windows.stop - self.windows.start + 1
        self.question_lengths = np.minimum(corpus.lengths(questions), data.max_question)
        self._context_starts = (
            corpus.bounds[corpus.contexts[self.windows.example]] + self.windows.start
        )
        self._question_starts = corpus.bounds[questions]

        facts = vocabulary.describe(corpus.words)
        self.vectors: Float[np.ndarray, "row width"] = _lead(facts.vectors)
        self._ids = np.concatenate([[PADDING, NO_ANSWER], facts.ids], dtype=np.int32)
        self._corrections = corrections(corpus, facts.ids == UNKNOWN) if data.respell else {}
        self._forms = _lead(corpus.forms, -1)
        self._characters = _lead(
            spell(corpus.words, embedding.word_length if embedding.characters else 0)
        )
        self._frequency = _lead(
            scale_counts(facts.counts, vocabulary.largest_count, embedding.frequency == "log")
        )

    def __len__(self) -> int:
        return len(self.context_lengths)

    @staticmethod
    def filler_rows(count: int) -> Int[np.ndarray, "count"]:
        return np.full(count, FILLER)

    def batch(self, rows: Int[np.ndarray, "batch"], shape: Shape) -> Batch:
        real = rows != FILLER
        context_tokens = (self.context_lengths[rows] - 1) * real
        question_tokens = self.question_lengths[rows] * real
        respelled = [
            (number, position, word)
            for number, example in enumerate(self.windows.example[rows].tolist())
            for position, word in self._corrections.get(example, {}).items()
            if position < question_tokens[number]
        ]
        return Batch(
            self._text(self._context_starts[rows], context_tokens, shape.context, 1),
            self._text(self._question_starts[rows], question_tokens, shape.question, 0, respelled),
        )

    def labels(
        self, rows: Int[np.ndarray, "batch"], spans_only: Bool[np.ndarray, "row"] | None = None
    ) -> Labels:
        real = rows != FILLER
        start, end = self._targets[rows, 0].T * real
        masked = real & (False if spans_only is None else spans_only[rows])
        others = np.where(real[:, None, None], self._targets[rows, 1:], -1)
        labels = Labels(start, end, real.astype(np.float32), masked)
        return labels._replace(others=others) if others.shape[1] else labels

    @functools.cached_property
    def answer_counts(self) -> Int[np.ndarray, "example"]:
        return np.bincount(self.corpus.answers()[:, 0], minlength=len(self.corpus))

    @functools.cached_property
    def _targets(self) -> Int[np.ndarray, "row held 2"]:
        return label_windows(self.windows, self.corpus.answers())

    def from_answerable_sources(self) -> Bool[np.ndarray, "row"]:
        """Mark the rows of any source with no unanswerable question. They cannot teach abstaining.

        A long context's rows are not among them: its windows are compared through their slots.
        """
        example = self.windows.example
        return self.corpus.from_answerable_sources()[example] & (np.bincount(example)[example] == 1)

    def with_distinct_words(self, text: Text, capacity: int, seed: int) -> Text:
        """Add a text's distinct words. The latest, past `capacity`, are spelled as padding is."""
        present = np.zeros(len(self._characters), bool)
        present[PADDING] = present[text.vectors] = True
        found = np.flatnonzero(present)[:capacity]
        # NumPy sorts 16-bit numbers in linear time.
        numbers = np.zeros(len(present), np.min_scalar_type(capacity))
        numbers[found] = np.arange(len(found))
        ids, words = numbers[text.vectors], np.pad(found, (0, capacity - len(found)))
        distinct = DistinctWords(
            characters=self._characters.take(words, axis=0),
            seeds=words.astype(np.uint32) * _SPREAD + np.uint32(seed),
            ids=ids.astype(np.int32),
            order=ids.argsort(axis=None, kind="stable").astype(np.int32),
        )
        return text._replace(distinct=distinct)

    def _text(
        self,
        first: Int[np.ndarray, "batch"],
        count: Int[np.ndarray, "batch"],
        size: int,
        slots: int,
        respelled: Sequence[tuple[int, int, int]] = (),
    ) -> Text:
        position = np.arange(size) - slots
        present = (position >= 0) & (position < count[:, None])
        at = (first[:, None] + position)[present]

        def padded(values: np.ndarray | int, dtype: type) -> np.ndarray:
            array: np.ndarray = np.zeros(present.shape, dtype)
            array[present] = values
            return array

        words = padded(self.corpus.tokens[at] + _LEADING, np.int32)
        words[:, :slots] = NO_ANSWER
        for row, column, word in respelled:
            words[row, column] = word + _LEADING
        tags = {kind: values[at] for kind, values in self.corpus.tags.items()}
        return Text(
            lengths=np.maximum(count + slots, 1).astype(np.int32),
            words=self._ids.take(words),
            characters=self._characters.take(words, axis=0),
            forms=self._forms.take(words, axis=0),
            frequency=self._frequency.take(words),
            pos=padded(tags.get("pos", 0), np.uint8),
            ner=padded(tags.get("ner", 0), np.uint8),
            vectors=words,
        )


def spell(words: Sequence[str], length: int) -> UInt8[np.ndarray, "word length"]:
    """Number each word's first characters: an id per printable ASCII, and 33 shared by the rest.

    A fixed alphabet suits any text met later, and keeps a script's neighbouring letters apart.
    """
    width = max(length, 1)
    points = np.array(words, f"<U{width}").view(np.uint32).reshape(-1, width)[:, :length]
    printable = ord("~") - ord(" ")
    shared = printable + 1 + points % (ALPHABET - printable - 1)
    ids = np.where((points > ord(" ")) & (points <= ord("~")), points - ord(" "), shared)
    return np.where(points == 0, 0, ids).astype(np.uint8)


def scale_counts(
    counts: Int[np.ndarray, "word"], largest: int, logarithmic: bool
) -> Float[np.ndarray, "word"]:
    scaled = np.log1p(counts) / np.log1p(largest) if logarithmic else counts / largest
    return scaled.astype(np.float32)


def _lead(table: np.ndarray, value: int = 0) -> np.ndarray:
    return np.concatenate([np.full((_LEADING, *table.shape[1:]), value, table.dtype), table])
