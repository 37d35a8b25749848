"""All the text work that a run needs, from the cache or as a portable folder."""

import dataclasses
import logging
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qa_jax.config import DataConfig
from qa_jax.config.config import SOURCE_SETTINGS
from qa_jax.data.cache import cached
from qa_jax.data.sources.augmentation import augment_some
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.names import (
    cached_file,
    identify,
    read_source,
    read_without,
    short_name,
    split_sources,
)
from qa_jax.data.sources.offsets import Located
from qa_jax.data.sources.records import Labelled
from qa_jax.data.spacy_models import spacy_model_identity
from qa_jax.data.text.corpus import UNANSWERABLE, Corpus, build_corpus
from qa_jax.data.text.subwords import Subwords
from qa_jax.data.text.tags import tag_corpus
from qa_jax.data.text.tokenizer import WORDS, Tokenizer
from qa_jax.data.vectors.index import source_identity
from qa_jax.data.vectors.vocabulary import (
    Vocabulary,
    build_vocabulary,
    count_words,
    subword_vocabulary,
)
from qa_jax.errors import UserError
from qa_jax.files import (
    atomic_write,
    read_arrays,
    read_record,
    reading,
    write_arrays,
    write_record,
)

log = logging.getLogger(__name__)


class SetName(NamedTuple):
    """A scored set's content hash, and the name that it is known by once its file is gone."""

    name: str
    identity: str


@dataclass(frozen=True)
class Prepared:
    sources: dict[str, Any]  # The values of SOURCE_SETTINGS that it was made with.
    train: Corpus
    scored: dict[SetName, Corpus]  # The dev set, then any further ones.
    vocabulary: Vocabulary

    @property
    def dev(self) -> Corpus:
        return next(iter(self.scored.values()))

    def save(self, folder: Path) -> None:
        with atomic_write(folder) as draft:
            self.train.save(draft / "train.npz")
            self.save_for_scoring(draft)
            write_record(draft / "prepared.json", {"sources": self.sources, "sets": [*self.scored]})

    def save_for_scoring(self, folder: Path) -> None:
        self.vocabulary.save(folder / "vocabulary.npz")
        for number, corpus in enumerate(self.scored.values()):
            corpus.save(set_path(folder, number))

    @classmethod
    def load(cls, folder: Path) -> "Prepared":
        sources, names = read_description(folder)
        return cls(
            sources=sources,
            train=Corpus.load(folder / "train.npz"),
            scored={name: Corpus.load(set_path(folder, n)) for n, name in enumerate(names)},
            vocabulary=Vocabulary.load(folder / "vocabulary.npz"),
        )


def read_description(folder: Path) -> tuple[dict[str, Any], list[SetName]]:
    """Read which sources a prepared folder was made from, and which sets it holds."""
    if not (path := folder / "prepared.json").is_file():
        raise UserError(f"data.prepared: {folder} is not a folder made by `qa-jax prepare`")
    record = read_record(path)
    with reading(path):
        sources = {key: record["sources"][key] for key in SOURCE_SETTINGS}
        return sources, [SetName(*name) for name in record["sets"]]


def set_path(folder: Path, number: int) -> Path:
    return folder / "sets" / f"{number}.npz"


def prepare(
    data: DataConfig,
    tags: Sequence[str],
    tokenizer: Tokenizer = WORDS,
    *,
    taught: bool = False,
    held_out: Sequence[Example] = (),
) -> Prepared:
    """Prepare a run's data. Training data that is `taught` keeps its text, and may lack labels.

    Without `data.dev`, the dev set is `held_out`, and its contexts are not trained on.
    """
    prepared = (
        _load_prepared(data.prepared, tags, tokenizer)
        if data.prepared
        else _prepare_sources(data, tags, tokenizer, taught, held_out)
    )
    _summarise(prepared, data)
    return prepared


def training_corpus(
    data: DataConfig,
    tags: Sequence[str],
    tokenizer: Tokenizer,
    *,
    taught: bool = False,
    labelled: Labelled = True,
    without: Collection[str] = (),
) -> Corpus:
    """Load all that a resumed run needs beyond its own folder, less the contexts in `without`."""
    if data.prepared:
        return _load_prepared(data.prepared, tags, tokenizer).train
    return load_corpus(
        split_sources(data.train),
        tags,
        data.ner_model,
        tokenizer,
        keep_text=taught,
        labelled="if given" if taught else labelled,
        varied=data.varied,
        without=without,
    )


def relocated_training_corpus(
    data: DataConfig,
    tokenizer: Tokenizer,
    labelled: Labelled,
    locate: Callable[[Example], Sequence[Located]],
) -> Corpus:
    """Build the training corpus, untagged and uncached, with its answers placed by another rule."""
    sources = split_sources(data.train)
    examples = [one for source in sources for one in read_source(source, labelled=labelled)]
    return build_corpus(examples, tokenizer, locate)


def load_corpus(
    sources: Sequence[str],
    tags: Sequence[str],
    ner_model: str,
    tokenizer: Tokenizer = WORDS,
    *,
    keep_text: bool = True,
    labelled: Labelled = True,
    varied: float = 0.0,
    without: Collection[str] = (),
) -> Corpus:
    def write(folder: Path) -> None:
        log.info("Tokenising %s", ", ".join(map(short_name, sources)))
        examples: list[Example] = []
        starts = []
        for source in sources:
            starts.append(len(examples))
            examples += read_without(source, without, labelled)
        examples = augment_some(examples, varied)
        corpus = dataclasses.replace(build_corpus(examples, tokenizer), source_starts=starts)
        (corpus if keep_text else corpus.without_text()).save(folder / "corpus.npz")

    reading_rules = keep_text, labelled, varied, sorted(without), tokenizer.identity
    inputs = [*reading_rules, *map(identify, sources)]
    corpus = cached("corpora", inputs, write, lambda folder: Corpus.load(folder / "corpus.npz"))
    return dataclasses.replace(corpus, tags={kind: _tags(corpus, kind, ner_model) for kind in tags})


def _load_prepared(folder: str, tags: Sequence[str], tokenizer: Tokenizer) -> Prepared:
    prepared = Prepared.load(Path(folder).expanduser())
    if missing := [kind for kind in tags if kind not in prepared.train.tags]:
        raise UserError(f"{folder} has no such tags; prepare it with embedding.{missing[0]} on")
    if prepared.vocabulary.tokenizer.identity != tokenizer.identity:
        raise UserError(
            f"{folder} holds another reader's tokens; prepare it with this one's recipe and encoder"
        )
    if isinstance(tokenizer, Subwords):  # Encoders of different sizes may share their tokens.
        vocabulary = dataclasses.replace(prepared.vocabulary, subwords=tokenizer)
        return dataclasses.replace(prepared, vocabulary=vocabulary)
    return prepared


def _prepare_sources(
    data: DataConfig,
    tags: Sequence[str],
    tokenizer: Tokenizer,
    taught: bool,
    held_out: Sequence[Example],
) -> Prepared:
    if isinstance(tokenizer, Subwords) and (data.vectors or tags):
        unwanted = "data.vectors=none" if data.vectors else f"embedding.{tags[0]}=off"
        raise UserError(f"a pretrained encoder reads pieces of words, so it needs {unwanted}")
    sets = data.dev or cached_file(held_out, "held-out.jsonl"), *split_sources(data.extra)
    # A wrong path should be refused before the slow work, not after it.
    names = {SetName(short_name(source), identify(source)): source for source in sets}
    vectors = data.vectors and source_identity(data.vectors)

    without = {example.context for example in held_out}
    train = training_corpus(data, tags, tokenizer, taught=taught, without=without)
    scored = {
        name: load_corpus([source], tags, data.ner_model, tokenizer)
        for name, source in names.items()
    }
    sources = {key: getattr(data, key.removeprefix("data.")) for key in SOURCE_SETTINGS}
    if isinstance(tokenizer, Subwords):
        return Prepared(sources, train, scored, subword_vocabulary(tokenizer, count_words(train)))

    def write(folder: Path) -> None:
        vocabulary = build_vocabulary(train, scored.values(), data.vectors, data.vector_bits)
        vocabulary.save(folder / "vocabulary.npz")

    inputs = [vectors, data.vector_bits, train.fingerprint(), *names]
    vocabulary = cached(
        "vocabularies", inputs, write, lambda f: Vocabulary.load(f / "vocabulary.npz")
    )
    return Prepared(sources, train, scored, vocabulary)


def _tags(corpus: Corpus, kind: str, ner_model: str) -> np.ndarray:
    def write(folder: Path) -> None:
        log.info("Tagging %s tokens (%s)", f"{len(corpus.tokens):,}", kind)
        write_arrays(folder / "tags.npz", {}, {"tags": tag_corpus(corpus, kind, ner_model)})

    tagger = spacy_model_identity(ner_model, "data.ner_model") if kind == "ner" else None
    inputs = [corpus.fingerprint(), kind, tagger]
    return cached("tags", inputs, write, lambda folder: read_arrays(folder / "tags.npz")[1]["tags"])


def _summarise(prepared: Prepared, data: DataConfig) -> None:
    train, vocabulary = prepared.train, prepared.vocabulary
    unlabelled = sum(not example.is_labelled for example in train.examples)
    unanswerable = int((train.spans[:, 0] == UNANSWERABLE).sum()) - unlabelled
    parts = [f"Training data: {len(train):,} questions, {unanswerable:,} unanswerable"]
    parts += [f"{unlabelled:,} with no label, for the teacher to answer"] * bool(unlabelled)
    for ids, what in (
        (train.moved, "repaired, with a wrong answer_start"),
        (train.guessed, "guessed, with an answer that could be in several places"),
        (train.not_found, "left out, with an answer that is not in the context"),
    ):
        if ids:
            parts.append(f"{len(ids):,} {what} (such as {', '.join(map(repr, ids[:3]))})")
    if cut := int((train.lengths(train.questions) > data.max_question).sum()):
        parts.append(f"{cut:,} cut to data.max_question={data.max_question} tokens")
    if vocabulary.table.width:
        covered = sum(vocabulary.counts.get(word, 0) for word in vocabulary.words)
        parts.append(
            f"{covered / max(1, len(train.tokens)):.1%} of tokens have a pretrained vector"
        )
    log.info("%s", "; ".join(parts))
    if len(train.not_found) == len(train):
        raise UserError("nothing to train on: no answer of data.train occurs in its context")
