"""A run's settings, data, first weights and threshold, when it is new and when it resumes."""

import contextlib
import dataclasses
import functools
import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import jax

from qa_jax.config import Config
from qa_jax.config.resolve import Begun, fitted_to_answers, own_settings, requested, resolve
from qa_jax.config.values import Changes
from qa_jax.data.answer_lengths import answer_lengths, needed_length
from qa_jax.data.held_out import hold_out
from qa_jax.data.prepared import (
    Prepared,
    prepare,
    read_description,
    relocated_training_corpus,
    training_corpus,
)
from qa_jax.data.sources.examples import Example
from qa_jax.data.sources.names import identify, split_sources
from qa_jax.data.sources.records import Labelled
from qa_jax.data.text.corpus import UNANSWERABLE, Corpus
from qa_jax.data.text.tokenizer import WORDS, Tokenizer
from qa_jax.data.vectors.index import source_identity
from qa_jax.errors import UserError
from qa_jax.files import FORMAT
from qa_jax.models.pure import PureReader, Weights
from qa_jax.storage import migrations
from qa_jax.storage.loading import load_saved
from qa_jax.storage.published import published_weights, read_encoder
from qa_jax.storage.record import RunRecord
from qa_jax.storage.run import Run, short_names
from qa_jax.storage.saved import (
    NEVER_ABSTAIN,
    UNTUNED_THRESHOLD,
    SavedReader,
    count_parameters,
    describe,
)
from qa_jax.training import devices
from qa_jax.training.soft_targets import teacher_identity

log = logging.getLogger(__name__)

_FEWEST_HELD_OUT = 10  # Of each kind of question. A threshold that is tuned on fewer is noise.


def new_settings(recipe: Config, changes: Changes) -> tuple[Config, SavedReader | None]:
    """Resolve a new run's settings, and load the reader that it fine-tunes, if any."""
    start, folder = (
        requested(recipe, changes, key) for key in ("train.init_from", "data.prepared")
    )
    base = load_saved(start) if start else None
    if base and base.graph:
        raise UserError(f"{start} is an ONNX export; fine-tune the reader that it came from")
    if base and base.run_folder and not Run(base.run_folder).is_finished():
        log.warning(
            "%s is unfinished, so this starts from its step %d", start, base.provenance.step
        )
    sources = read_description(Path(folder).expanduser())[0] if folder else {}
    inherited = (
        base.config.with_settings({"data.vectors": _vectors_at_hand(base)}) if base else None
    )
    config = resolve(recipe, changes, base=inherited, prepared=sources)
    for key, value in sources.items():
        if key in changes and requested(recipe, changes, key) != value:
            log.warning("%s is ignored: data.prepared was made with %s=%s", key, key, value)
    return config, base


def start_run(
    run: Run, recipe: Config, config: Config, base: SavedReader | None, name: str
) -> tuple[Config, Weights]:
    """Write a new run's folder. Return its settings, as fitted to its labels, and its weights."""
    stages = config.by_stage()
    teachers = [teacher_identity(stage.train.teacher) for stage in stages]
    kinds = [(stage.data.train, stage.data.varied, bool(stage.train.teacher)) for stage in stages]
    held_out = held_out_of(config)
    prepared = {
        kind: prepare_for(stage, base, held_out)
        for kind, stage in dict(zip(kinds, stages, strict=True)).items()
    }
    first, *later = prepared.values()
    labelled = [one.train for one in prepared.values()]
    if not any(teachers) and not any(len(corpus.answers()) for corpus in labelled):
        raise UserError("nothing to train on: no question of data.train has an answer")
    # A teacher's answers are not known yet, but the dev set's are of their kind.
    if any(teachers) or config.data.dev is None:
        labelled.append(first.dev)
    config = _with_answer_limit(config, labelled, base)
    if base:
        log.info("Fine-tuning %s", base.name)
        first = inherit_vocabulary(first, base)
    for other in later:
        first = dataclasses.replace(first, vocabulary=first.vocabulary.extended(other.vocabulary))
    readers = [PureReader(stage, first.vocabulary.table) for stage in stages]  # Checks each.
    weights = starting_weights(readers[0], stages[0], base)
    record = RunRecord(
        recipe=name,
        based_on=recipe.origin.path if recipe.origin else None,
        own_settings=own_settings(recipe),
        settings=describe(config),
        train_data=list(dict.fromkeys(short_names(",".join(stage.data.train for stage in stages)))),
        train_fingerprints=[prepared[kind].train.fingerprint() for kind in kinds],
        sets=[list(set_name) for set_name in first.scored],
        global_batch=stages[0].train.batch_size * stages[0].train.accumulate * jax.device_count(),
        parameters=count_parameters(weights),
        device=devices.describe_devices(),
        fixed_threshold=fixed_threshold(prepared[kinds[-1]], stages[-1], base),
        first_format=FORMAT,
        inherited=base.provenance.stages if base else [],
        teachers=teachers,
    )
    if devices.is_lead_host():
        run.create(record, first)
    return config, weights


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
    if record.first_format < 4 and not config.data.prepared and corpus.fingerprint() != expected:
        locate = functools.partial(migrations.locate_as_begun, record.first_format)
        as_begun = relocated_training_corpus(config.data, tokenizer, labelled, locate)
        corpus = dataclasses.replace(corpus, spans=as_begun.spans)
    if corpus.fingerprint() != expected:
        key = "data.prepared" if config.data.prepared else "data.train"
        raise UserError(f"{key} has changed since {run.folder} began; use another --workdir")
    return corpus


def require_finished_on_this_data(run: Run, config: Config) -> None:
    """Refuse a finished run whose data has changed. It does not need its data to be there."""
    pairs = zip(run.record().config.by_stage(), config.by_stage(), strict=True)
    for stage, pair in enumerate(pairs):
        stored, now = (one.data.prepared or one.data.train for one in pair)
        if stored != now or all(Path(name).expanduser().exists() for name in split_sources(now)):
            unchanged_training_data(run, config, stage)


def held_out_of(config: Config) -> list[Example]:
    """Hold out a dev set for a run that has none of its own. No stage trains on it."""
    if config.data.dev or config.data.prepared:
        return []
    stages = config.by_stage()
    sources = list(dict.fromkeys(s for stage in stages for s in split_sources(stage.data.train)))
    for source in sources:  # A pipe is refused before it is read.
        identify(source)
    return hold_out(sources, "if given" if any(stage.train.teacher for stage in stages) else True)


def prepare_for(config: Config, base: SavedReader | None, held_out: Sequence[Example]) -> Prepared:
    """Prepare data in the base's tokens, as its encoder may not be at hand, or in the reader's."""
    tokenizer: Tokenizer = WORDS
    if base:
        tokenizer = base.vocabulary.tokenizer
    elif config.model.pretrained:
        tokenizer = read_encoder(config.model.pretrained)
    taught = bool(config.train.teacher)
    return prepare(config.data, config.embedding.tags, tokenizer, taught=taught, held_out=held_out)


def inherit_vocabulary(prepared: Prepared, base: SavedReader) -> Prepared:
    """Keep the base's words, and add the vectors of any new ones."""
    old, new = base.vocabulary, prepared.vocabulary
    if new.table.width != old.table.width and (new.table.width or old.needs_source):
        raise UserError(
            f"train.init_from was trained with {old.table.width}-wide pretrained vectors, "
            f"but these are {new.table.width} wide"
        )
    vocabulary = old.extended(new)
    vocabulary.require_source()
    return dataclasses.replace(prepared, vocabulary=vocabulary)


def starting_weights(reader: PureReader, config: Config, base: SavedReader | None) -> Weights:
    """Take the base's weights, or else random ones with those of any pretrained encoder."""
    if base:
        reader.require_fit(
            base.weights, "the weights of train.init_from do not fit these overrides"
        )
        return base.weights
    weights = reader.initial_weights()
    if source := config.model.pretrained:
        weights |= published_weights(source, reader)
        reader.require_fit(weights, f"the weights of {source} do not fit its config.json")
    return weights


def fixed_threshold(prepared: Prepared, config: Config, base: SavedReader | None) -> float | None:
    """Choose the no-answer threshold, or None if both training and the dev set can tune one."""
    unanswerable = prepared.train.spans[:, 0] == UNANSWERABLE
    makes_some = config.data.mismatched or config.data.perturbed or config.train.teacher
    teaches = unanswerable.any() or bool(makes_some)
    has_both = teaches and (bool(config.train.teacher) or not unanswerable.all())
    dev_kinds = Counter(bool(example.answers) for example in prepared.dev.examples)
    fewest = min(dev_kinds[True], dev_kinds[False])
    if has_both and fewest >= (1 if config.data.dev else _FEWEST_HELD_OUT):
        log.info("The dev set will tune the no-answer threshold")
        return None
    lacking = "dev set" if has_both else "training data"
    some = "enough" if has_both and fewest else "both"
    reason = (
        f"The {lacking} does not have {some} answerable and unanswerable questions, so the reader"
    )
    if base and base.provenance.learned_to_abstain:
        log.info("%s keeps the no-answer threshold that it inherits, %.4g", reason, base.threshold)
        return base.threshold
    if teaches:
        log.info("%s keeps the untuned no-answer threshold, %g", reason, UNTUNED_THRESHOLD)
        return UNTUNED_THRESHOLD
    log.info("%s will never abstain", reason)
    return NEVER_ABSTAIN


def _with_answer_limit(
    config: Config, labelled: Sequence[Corpus], base: SavedReader | None
) -> Config:
    """Fit the answer limit to the labels, without taking away a base's long answers."""
    inherited = base.config.data.max_answer if base else 0
    config = fitted_to_answers(config, max(inherited, *map(needed_length, labelled)))
    data = config.by_stage()[-1].data
    longer = sum(int((answer_lengths(corpus) > data.max_answer).sum()) for corpus in labelled)
    log.info(
        "Answers may have %d tokens, which %s labelled ones exceed; windows overlap by %d",
        *(data.max_answer, f"{longer:,}", data.overlap),
    )
    return config


def _vectors_at_hand(base: SavedReader) -> str | None:
    """Name the base's source of vectors, unless that is not here and the base can do without."""
    source = base.vocabulary.source
    if source and not base.vocabulary.needs_source:
        with contextlib.suppress(UserError, ImportError):
            source_identity(source)
            return source
        return None
    return source
