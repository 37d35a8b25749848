"""The words that a reader knows: their counts in the training text, and their vectors."""

import dataclasses
import functools
import itertools
import logging
import re
import statistics
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from jaxtyping import Float, Int

from qa_jax.config import EncoderLayout, WordTable
from qa_jax.data.batching.batch import RESERVED_WORDS, UNKNOWN
from qa_jax.data.text.corpus import Corpus
from qa_jax.data.text.subwords import Subwords
from qa_jax.data.text.tokenizer import WORDS, Tokenizer
from qa_jax.data.vectors.index import VectorIndex, absolute_source, first_words, open_vectors
from qa_jax.errors import UserError
from qa_jax.files import read_arrays, reading, write_arrays

log = logging.getLogger(__name__)

# Without pretrained vectors, this many of the commonest words get a learned one. Words seen once
# stay unknown, so that the unknown word is trained too.
MAX_LEARNED_WORDS = 30_000
COMMON_WORDS = 100_000  # The first of a source, which an export carries by default.
SIGNATURE_WORDS = 32
# A word in fewer training contexts may be a name or a number that its owner would not hand on.
SEVERAL_CONTEXTS = 3


class WordFacts(NamedTuple):
    """The ids, training counts and vectors of some words."""

    ids: Int[np.ndarray, "word"]
    counts: Int[np.ndarray, "word"]
    vectors: Float[np.ndarray, "word width"]  # Zero for an unknown word.


@dataclass(frozen=True)
class Vocabulary:
    words: list[str]  # Word i has id RESERVED_WORDS + i.
    vectors: Float[np.ndarray, "word width"]  # Of width 0 where the model learns its own.
    counts: dict[str, int]
    source: str | None  # Where to look for the vectors of other words.
    bits: int = 16
    subwords: Subwords | None = None  # Where the words are a pretrained encoder's tokens.
    # In an export: the lengths of a few vectors, to know their source by.
    signature: dict[str, float] | None = None
    # Where the vectors are stored by their parts along these orthonormal directions alone.
    basis: Float[np.ndarray, "direction width"] | None = None
    # The words that too few training contexts hold. None where that was not recorded.
    private: frozenset[str] | None = None

    @property
    def listed(self) -> frozenset[str]:
        return frozenset([*self.words, *self.counts])

    @property
    def public(self) -> frozenset[str]:
        """The words that an export may list, however rare they are in the source."""
        return frozenset() if self.private is None else self.listed - self.private

    @property
    def needs_source(self) -> bool:
        return bool(self.signature) and not self.words

    @property
    def table(self) -> WordTable:
        layout = self.subwords.layout if self.subwords else None
        return WordTable(RESERVED_WORDS + len(self.words), self.vectors.shape[1], layout)

    @property
    def tokenizer(self) -> Tokenizer:
        return self.subwords or WORDS

    @functools.cached_property
    def largest_count(self) -> int:
        return max(self.counts.values(), default=1)

    def describe(self, words: Sequence[str]) -> WordFacts:
        rows = np.array([self._rows.get(word, -1) for word in words], np.int32)
        ids = np.where(rows >= 0, RESERVED_WORDS + rows, UNKNOWN)
        vectors = np.zeros((len(words), self.table.width), np.float16)
        vectors[rows >= 0] = self.vectors[rows[rows >= 0]]
        # With pretrained vectors, a model asks of an id only whether it is a reserved one.
        lacking = () if self.signature else self.counts  # Training found no vector for these.
        new = [at for at in np.flatnonzero(rows < 0).tolist() if words[at] not in lacking]
        if new and self._index is not None:
            found, fetched = self._index.look_up([words[at] for at in new])
            ids[np.array(new)[found]], vectors[np.array(new)[found]] = RESERVED_WORDS, fetched
        elif self.table.width:  # Without the source, its fallback to lower case still applies.
            for at in new:
                if (row := self._rows.get(words[at].lower())) is not None:
                    ids[at], vectors[at] = RESERVED_WORDS, self.vectors[row]
        counts = np.array([self.counts.get(word, 0) for word in words], np.int64)
        return WordFacts(ids, counts, vectors)

    def extended(self, other: "Vocabulary") -> "Vocabulary":
        """Add the other's new words. Counts stay, since the weights were trained on them."""
        if not self.table.width or not other.table.width:
            return self
        new = [row for row, word in enumerate(other.words) if word not in self._rows]
        whole = dataclasses.replace(
            self,
            words=self.words + [other.words[row] for row in new],
            vectors=np.concatenate([self.vectors, other.vectors[new]]),
            source=other.source or self.source,
            basis=None if new else self.basis,
        )
        return whole if self.private is None else whole.with_public(self.public | other.public)

    def with_public(self, words: Iterable[str]) -> "Vocabulary":
        """Mark every other word as private."""
        return dataclasses.replace(self, private=self.listed.difference(words))

    def common_words(self, count: int) -> list[str]:
        """List the source's `count` commonest words, or none where it is not at hand."""
        if self.source is None or self._index is None or not count:
            return []
        try:
            return list(dict.fromkeys(first_words(self.source, count)))
        except UserError as error:
            log.warning("No further words are added: %s", error)
            return []

    def shareable(self, common: Sequence[str] = (), limit: int | None = None) -> "Vocabulary":
        """Keep the public words and add the `common` ones, in an order that owes nothing to a text.

        Within a `limit`, the public words that training saw most are preferred.
        """
        whole, public = self._with_words(common), self.public
        counts = {word: self.counts[word] for word in sorted(public & self.counts.keys())}
        ranks = {word: rank for rank, word in enumerate(common)}
        words = [word for word in whole.words if word in ranks or word in public]
        words.sort(key=lambda word: (-counts.get(word, 0), ranks.get(word, len(ranks))))
        words = sorted(words[:limit], key=lambda word: (ranks.get(word, len(ranks)), word))
        signature = {w: x for w, x in (self.signature or {}).items() if w in ranks or w in public}
        return dataclasses.replace(
            whole,
            words=words,
            vectors=whole.vectors[[whole._rows[word] for word in words]],
            counts=counts,
            private=frozenset(),
            signature=signature or None,
        )._signed()

    def compacted(self, projection: Float[np.ndarray, "width narrow"]) -> "Vocabulary":
        """Keep in 8 bits only what `projection` keeps of each vector, and need no source."""
        return dataclasses.replace(self, source=None, bits=8, basis=np.linalg.qr(projection)[0].T)

    def without_vectors(self) -> "Vocabulary":
        """Leave every vector to the source."""
        if self.source is None and self.signature:
            log.warning("The vectors are kept, since no data.vectors names a source for them")
            return self
        if self.source is None:
            raise UserError("this reader has no pretrained word vectors to leave out")
        return dataclasses.replace(self, words=[], vectors=self.vectors[:0])

    def require_source(self) -> None:
        """Refuse now, and not at the first answer, vectors that are wrong or cannot be had."""
        if self.signature and self._index is None and self.needs_source:
            raise UserError(
                "this reader holds no word vectors, so it cannot take data.vectors=none"
            )

    def save(self, path: Path) -> None:
        arrays = {"vectors": self.vectors}
        if self.bits == 8:
            vectors = self.vectors.astype(np.float32)
            vectors = vectors if self.basis is None else vectors @ self.basis.T
            scales = np.abs(vectors).max(1, keepdims=True, initial=1e-6) / 127
            arrays = {"vectors": np.rint(vectors / scales).astype(np.int8), "scales": scales}
            arrays |= {} if self.basis is None else {"basis": self.basis}
        record = {
            name: getattr(self, name) for name in ("words", "counts", "source", "bits", "signature")
        }
        if self.private is not None:
            record["private"] = sorted(self.private)
        if self.subwords:
            record["tokenizer"] = self.subwords.definition
            record["encoder"] = self.subwords.layout._asdict()
        compress = self.bits == 8 or not self.table.width  # Floats barely shrink.
        write_arrays(path, record, arrays, compress=compress)

    @classmethod
    def load(cls, path: Path) -> "Vocabulary":
        record, arrays = read_arrays(path)
        with reading(path):
            vectors = (
                arrays["vectors"] * arrays["scales"] if "scales" in arrays else arrays["vectors"]
            )
            if "basis" in arrays:
                vectors, record["basis"] = vectors @ arrays["basis"], arrays["basis"]
            if "private" in record:
                record["private"] = frozenset(record["private"])
            elif "basis" in arrays:  # A compact export's words have been handed on already.
                record["private"] = frozenset(record["counts"]).difference(record["words"])
            if "encoder" in record:
                layout = EncoderLayout(**record.pop("encoder"))
                record["subwords"] = Subwords(record.pop("tokenizer"), layout)
            return cls(vectors=vectors.astype(np.float16), **record)

    def _with_words(self, words: Sequence[str]) -> "Vocabulary":
        if not words or self._index is None:
            return self
        words = list(dict.fromkeys([*words, *(self.counts if self.needs_source else ())]))
        found, vectors = self._index.look_up(words)
        return self.extended(
            Vocabulary(list(itertools.compress(words, found)), vectors, {}, self.source)
        )

    def _signed(self) -> "Vocabulary":
        if self.signature or not self.vectors.size:
            return self
        sample = np.unique(np.linspace(0, len(self.words) - 1, SIGNATURE_WORDS, dtype=int))
        lengths = {self.words[at]: float(_lengths(self.vectors[at])) for at in sample}
        return dataclasses.replace(self, signature=lengths)

    @functools.cached_property
    def _rows(self) -> dict[str, int]:
        return {word: row for row, word in enumerate(self.words)}

    @functools.cached_property
    def _index(self) -> VectorIndex | None:
        if self.source is None:
            return None
        if self.signature and self.needs_source:
            return _matching(open_vectors(self.source), self.source, self.signature)
        try:
            index = open_vectors(self.source, download=False)
            if index.width != self.table.width:
                raise UserError(f"{self.source} is no longer {self.table.width} wide")
        except (UserError, ImportError, OSError) as error:
            log.warning("New words get no pretrained vector: %s", error)
            return None
        return _matching(index, self.source, self.signature) if self.signature else index


def build_vocabulary(
    train: Corpus, scored: Iterable[Corpus], source: str | None, bits: int = 16
) -> Vocabulary:
    """Build a vocabulary with the training text's counts, and vectors for every set's words."""
    counts = count_words(train)
    if source is None:
        learned = [word for word, count in counts.most_common(MAX_LEARNED_WORDS) if count > 1]
        return _without_vectors(learned, counts).with_public(recurring_words(train))
    words = list(dict.fromkeys(word for corpus in (train, *scored) for word in corpus.words))
    found, vectors = open_vectors(source).look_up(words)
    if not found.any():
        raise UserError(f"data.vectors: {source} has a vector for no word of the data")
    known = [word for word, has_vector in zip(words, found, strict=True) if has_vector]
    vocabulary = Vocabulary(known, vectors, dict(counts), absolute_source(source), bits)
    return vocabulary.with_public(recurring_words(train))


def subword_vocabulary(subwords: Subwords, counts: Mapping[str, int]) -> Vocabulary:
    return dataclasses.replace(_without_vectors(subwords.words, counts), subwords=subwords)


def count_words(corpus: Corpus) -> Counter[str]:
    occurrences = np.bincount(corpus.tokens, minlength=len(corpus.words)).tolist()
    return Counter(dict(zip(corpus.words, occurrences, strict=True)))


def recurring_words(corpus: Corpus) -> list[str]:
    """List the words that several contexts hold. A question counts as part of one context."""
    owners = _whole_passages(corpus)
    owners[corpus.questions] = owners[corpus.contexts]
    pairs = np.unique(np.repeat(owners, np.diff(corpus.bounds)) * len(corpus.words) + corpus.tokens)
    contexts = np.bincount(pairs % len(corpus.words))
    return list(itertools.compress(corpus.words, contexts >= SEVERAL_CONTEXTS))


def _whole_passages(corpus: Corpus) -> Int[np.ndarray, "text"]:
    """Return each text's own number, or for an excerpt that of the context that it repeats.

    Distilling asks its unlabelled questions of many excerpts, which would pass for several texts.
    """
    owners, seen = np.arange(len(corpus.bounds) - 1), dict[str, int]()
    if not all(example.is_labelled for example in corpus.examples):
        texts = dict(zip((e.context for e in corpus.examples), corpus.contexts, strict=True))
        for context in sorted(filter(str.strip, texts), key=len, reverse=True):
            text, sentences = texts[context], re.split(r"(?<=[.!?\n])\s+", context)
            owners[text] = statistics.mode(seen.get(sentence, text) for sentence in sentences)
            seen |= {sentence: owners[text] for sentence in sentences if sentence not in seen}
    return owners


def _matching(index: VectorIndex, source: str, signature: Mapping[str, float]) -> VectorIndex:
    found, vectors = index.look_up(list(signature))
    if not found.all() or not np.allclose(_lengths(vectors), list(signature.values()), rtol=0.01):
        raise UserError(
            f"data.vectors: {source} does not hold the vectors this reader learned with"
        )
    return index


def _lengths(vectors: Float[np.ndarray, "*word width"]) -> Float[np.ndarray, "*word"]:
    return np.linalg.norm(vectors.astype(np.float32), axis=-1)


def _without_vectors(words: list[str], counts: Mapping[str, int]) -> Vocabulary:
    return Vocabulary(words, np.zeros((len(words), 0), np.float16), dict(counts), None)
