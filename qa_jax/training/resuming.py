"""Where a run that has begun carries on: its settings, its state and its training data."""

import dataclasses
import logging
from pathlib import Path

from qa_jax.config import Config
from qa_jax.config.resolve import Begun, resolve
from qa_jax.config.values import Changes
from qa_jax.data.prepared import relocated_training_corpus, training_corpus
from qa_jax.data.sources.names import split_sources
from qa_jax.data.text.corpus import Corpus
from qa_jax.errors import UserError
from qa_jax.storage import migrations
from qa_jax.storage.run import Run

log = logging.getLogger(__name__)


def resumed_settings(run: Run, recipe: Config, changes: Changes) -> Config:
    record = run.record()
    begun = Begun(str(run.folder), record.config, record.based_on, record.own_settings)
    config = resolve(recipe, changes, begun=begun)
    used, asked = config.settings(), recipe.settings()
    if kept := [
        key for key in asked if key not in changes and used.get(key, asked[key]) != asked[key]
    ]:
        log.info("Keeping the run's own %s", ", ".join(f"{key}={used[key]}" for key in kept))
    return config


def unchanged_training_data(run: Run, config: Config) -> Corpus:
    record, tokenizer = run.record(), run.vocabulary().tokenizer
    corpus = training_corpus(config.data, config.embedding.tags, tokenizer)
    is_same = corpus.fingerprint() == record.train_fingerprint
    if not is_same and record.first_format == 1 and not config.data.prepared:
        as_begun = relocated_training_corpus(config.data, tokenizer, migrations.nearest_occurrence)
        corpus = dataclasses.replace(corpus, spans=as_begun.spans)
    if corpus.fingerprint() != record.train_fingerprint:
        key = "data.prepared" if config.data.prepared else "data.train"
        raise UserError(f"{key} has changed since {run.folder} began; use another --workdir")
    return corpus


def require_finished_on_this_data(run: Run, config: Config) -> None:
    """A finished run needs no data, but must not pass for a run on other data."""
    stored, now = (c.data.prepared or c.data.train for c in (run.record().config, config))
    if stored != now or all(Path(source).expanduser().exists() for source in split_sources(now)):
        unchanged_training_data(run, config)
