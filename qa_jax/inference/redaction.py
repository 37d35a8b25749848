"""The redaction of an export: no rare word of its training text, and no path on this machine."""

import dataclasses
import json
import logging
from collections.abc import Iterable

import numpy as np

from qa_jax.data.batching.batch import RESERVED_WORDS
from qa_jax.data.hub import public_name
from qa_jax.data.prepared import training_corpus
from qa_jax.data.sources.names import short_name, split_sources
from qa_jax.data.sources.squad import SPLITS
from qa_jax.data.vectors.index import portable_source
from qa_jax.data.vectors.vocabulary import (
    COMMON_WORDS,
    SEVERAL_CONTEXTS,
    Vocabulary,
    recurring_words,
)
from qa_jax.errors import UserError
from qa_jax.models.pure import PureReader, Weights
from qa_jax.storage.saved import SavedReader

log = logging.getLogger(__name__)

# How each setting that may hold paths is named without them.
_NAMED_BY = {
    **dict.fromkeys(("data.train", "data.dev", "data.extra", "data.prepared"), short_name),
    **dict.fromkeys(("train.init_from", "train.teacher", "model.encoder"), public_name),
    "data.ner_model": portable_source,
}


def without_private_words(saved: SavedReader, common_words: int, limit: int | None) -> SavedReader:
    """Keep the source's commonest words, and those that several training contexts hold.

    Their counts are kept only for a reader that takes them as a feature.
    """
    vocabulary, weights = saved.vocabulary, saved.weights
    if vocabulary.subwords:  # Its words are the published tokenizer's.
        frequent = _frequent(vocabulary, sorted(vocabulary.words))
        kept = dataclasses.replace(vocabulary, counts=frequent)
    else:
        if vocabulary.private is None:
            vocabulary = vocabulary.with_public(_public_words(saved))
        kept = vocabulary.shareable(vocabulary.common_words(common_words), limit)
        if left_out := set(vocabulary.words).difference(kept.words):
            log.info("Leaving out %s rare words of its own data", f"{len(left_out):,}")
        if not kept.table.width:
            weights = _with_rows_for(kept, saved)
        elif not kept.words:
            raise UserError("no word is left to export; give data.vectors and some --common-words")
    if saved.config.embedding.frequency == "off":
        kept = dataclasses.replace(kept, counts={})
    return dataclasses.replace(saved, vocabulary=kept, weights=weights)


def without_paths(saved: SavedReader) -> SavedReader:
    """Name each file and folder by its last part alone."""
    vocabulary, settings = saved.vocabulary, saved.config.settings()
    source, subwords = vocabulary.source and portable_source(vocabulary.source), vocabulary.subwords
    if subwords:
        options = json.loads(subwords.layout.options)
        options.pop("_name_or_path", None)  # Where Transformers last loaded it from.
        layout = subwords.layout._replace(options=json.dumps(options))
        subwords = dataclasses.replace(subwords, layout=layout)
    names = {
        key: ",".join(map(name, split_sources(settings[key])))
        for key, name in _NAMED_BY.items()
        if settings.get(key)
    }
    return dataclasses.replace(
        saved,
        config=saved.config.with_settings(
            names | {"data.vectors": source, "train.kernels": "auto"}
        ),
        vocabulary=dataclasses.replace(vocabulary, source=source, subwords=subwords),
    )


def _public_words(saved: SavedReader) -> Iterable[str]:
    """Find the public words of a vocabulary that does not record them, from its training data."""
    config, vocabulary = saved.config, saved.vocabulary
    if config.data.train in SPLITS and not config.train.init_from:  # No secret is worth a download.
        return _frequent(vocabulary, vocabulary.counts)
    try:
        taught = bool(config.train.teacher)
        return recurring_words(
            training_corpus(config.data, (), vocabulary.tokenizer, taught=taught)
        )
    except UserError as error:
        if not (common := vocabulary.common_words(COMMON_WORDS)):
            raise UserError(
                f"telling the private words of {saved.name} from the others needs its training "
                f"data{' or its data.vectors' * bool(vocabulary.table.width)}: {error}"
            ) from error
        log.warning("Only the vectors' commonest words are kept, for want of the data: %s", error)
        return _frequent(vocabulary, common)


def _frequent(vocabulary: Vocabulary, words: Iterable[str]) -> dict[str, int]:
    counts = vocabulary.counts
    return {word: counts[word] for word in words if counts.get(word, 0) >= SEVERAL_CONTEXTS}


def _with_rows_for(kept: Vocabulary, saved: SavedReader) -> Weights:
    """Select the learned vectors of the kept words, along each axis that grows with the table."""
    rows = np.concatenate([np.arange(RESERVED_WORDS), saved.vocabulary.describe(kept.words).ids])
    table, weights = saved.vocabulary.table, dict(saved.weights)
    for name, grown in PureReader(saved.config, table._replace(rows=table.rows + 1)).shapes.items():
        for axis in np.flatnonzero(np.not_equal(grown.shape, weights[name].shape)):
            weights[name] = weights[name].take(rows, axis)
    return weights
