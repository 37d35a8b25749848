"""Where a run that has begun carries on: its settings, its state and its training data."""

import dataclasses
import functools
import logging
from pathlib import Path

from qa_jax.config import Config
from qa_jax.config.resolve import Begun, resolve
from qa_jax.config.values import Changes
from qa_jax.data.prepared import relocated_training_corpus, training_corpus
from qa_jax.data.sources.names import split_sources
from qa_jax.data.sources.records import Labelled
from qa_jax.data.text.corpus import Corpus
from qa_jax.errors import UserError
from qa_jax.storage import migrations
from qa_jax.storage.run import Run
from qa_jax.training.teacher import teacher_identity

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


def unchanged_training_data(run: Run, config: Config, stage: int) -> Corpus:
    record, tokenizer = run.record(), run.vocabulary().tokenizer
    config, expected = config.by_stage()[stage], record.train_fingerprints[stage]
    teacher, began_with = config.train.teacher, record.teachers[stage] if record.teachers else None
    if teacher_identity(teacher, record.first_format) != began_with:
        raise UserError(
            f"train.teacher has changed since {run.folder} began; use another --workdir"
        )
    labelled: Labelled = "if given" if teacher else migrations.labels_as_begun(record.first_format)
    corpus = training_corpus(
        config.data,
        config.embedding.tags,
        tokenizer,
        taught=bool(teacher),
        labelled=labelled,
        without=run.held_out_contexts(),
    )
    corpus = migrations.training_corpus_as_begun(record.first_format, corpus)
    is_same = corpus.fingerprint() == expected
    if not is_same and record.first_format < 4 and not config.data.prepared:
        locate = functools.partial(migrations.locate_as_begun, record.first_format)
        as_begun = relocated_training_corpus(config.data, tokenizer, labelled, locate)
        corpus = dataclasses.replace(corpus, spans=as_begun.spans)
    if corpus.fingerprint() != expected:
        key = "data.prepared" if config.data.prepared else "data.train"
        raise UserError(f"{key} has changed since {run.folder} began; use another --workdir")
    return corpus


def require_finished_on_this_data(run: Run, config: Config) -> None:
    """A finished run needs no data, but must not pass for a run on other data."""
    for stage, pair in enumerate(
        zip(run.record().config.by_stage(), config.by_stage(), strict=True)
    ):
        stored, now = (one.data.prepared or one.data.train for one in pair)
        if stored != now or all(Path(name).expanduser().exists() for name in split_sources(now)):
            unchanged_training_data(run, config, stage)
