"""From a config to a finished run: start or resume it, and hand its parts to the loop."""

import contextlib
import dataclasses
import functools
import logging
import time
from collections.abc import Sequence
from pathlib import Path

import jax

from qa_jax.config import Config
from qa_jax.data.buckets import Sampler
from qa_jax.data.corpus import UNANSWERABLE, Corpus
from qa_jax.data.features import Features
from qa_jax.data.mismatches import with_mismatches
from qa_jax.data.prepared import training_corpus
from qa_jax.data.sources import short_name, split_sources
from qa_jax.errors import UserError
from qa_jax.inference.evaluation import Evaluation
from qa_jax.inference.predictor import Predictor
from qa_jax.models.contract import Weights, count_parameters, forward_function
from qa_jax.ops.forms import compute_dtype
from qa_jax.runs.checkpoints import Progress
from qa_jax.runs.record import RunRecord, describe
from qa_jax.runs.run import Run
from qa_jax.runs.trained import Trained
from qa_jax.runs.trees import unflatten
from qa_jax.training import devices, fine_tuning
from qa_jax.training.budget import Budget
from qa_jax.training.loader import Loader
from qa_jax.training.logs import format_scores
from qa_jax.training.loop import Loop
from qa_jax.training.step import TrainState, initial_state, make_step

log = logging.getLogger(__name__)


def train(
    recipe: Config, workdir: str | Path, overrides: Sequence[str] = (), name: str = "custom"
) -> None:
    """Train `recipe`, as changed by `overrides`, in `workdir`, resuming any run that is there."""
    began, run = time.monotonic(), Run(workdir)
    begun = None
    if run.has_started():
        record = run.record()
        recipe, begun = record.recipe_as_begun(recipe), record.config
    config, base = fine_tuning.resolve(recipe, overrides, begun)
    log.info(
        "Devices: %s, computing in %s",
        devices.describe_devices(),
        compute_dtype(config.train.precision),
    )
    devices.warn_of_unused_gpu()
    with run.claimed() if devices.is_lead_host() else contextlib.nullcontext():
        if run.has_started():
            run.require_settings(config)
            state, progress = _resume(run)
            # A finished run needs no data, but must not pass for a run on other data.
            sources = {c.data.prepared or c.data.train for c in (config, run.record().config)}
            if not progress.finished or len(sources) > 1:
                corpus = _training_data(run, config)
            if progress.finished:
                log.info("%s is finished, at step %d: nothing to do", run.folder, progress.step)
                return
            log.info("Resuming from step %d", progress.step)
        else:
            (state, corpus), progress = _start(run, config, base, overrides, name), Progress()
        devices.wait_for_hosts("the run is on disk")
        if devices.is_lead_host():
            run.checkpoints.tidy(progress.step)

        loop, state = build_loop(run, config, corpus, began), devices.replicate(state)
        _compile(loop, state, progress.step)
        loop(state, progress)
        devices.wait_for_hosts("the run is saved")
        best = run.checkpoints.ranked()[0]
        log.info("Best: step %d  %s", best.step, format_scores(best.scores or {}))


def _start(
    run: Run, config: Config, base: Trained | None, overrides: Sequence[str], name: str
) -> tuple[TrainState, Corpus]:
    prepared = fine_tuning.prepare_for(config, base)
    for key, value in prepared.sources.items():
        if value != config.settings()[key] and any(o.startswith(f"{key}=") for o in overrides):
            log.warning("%s is ignored: data.prepared was made with %s=%s", key, key, value)
    config = config.with_settings(prepared.sources)
    if base:
        log.info("Fine-tuning the %s of %s", base.record.settings["model"], config.train.init_from)
        prepared = fine_tuning.inherit_vocabulary(prepared, base)
    weights = fine_tuning.starting_weights(config, prepared.vocabulary.table, base)
    record = RunRecord(
        recipe=name,
        settings=describe(config),
        train_data=[short_name(source) for source in split_sources(config.data.train)],
        train_fingerprint=prepared.train.fingerprint(),
        sets=[list(set_name) for set_name in prepared.scored],
        global_batch=config.train.batch_size * config.train.accumulate * jax.device_count(),
        parameters=count_parameters(weights),
        device=devices.describe_devices(),
    )
    if devices.is_lead_host():
        run.create(record, prepared)
    return jax.jit(initial_state, static_argnums=1)(weights, config.train), prepared.train


def _resume(run: Run) -> tuple[TrainState, Progress]:
    config = run.record().config
    progress, average, training = run.checkpoints.restore_newest()
    _, shapes = forward_function(config, run.vocabulary().table)
    like = jax.eval_shape(lambda weights: initial_state(weights, config.train), shapes)
    state = unflatten(training, like._replace(average={}))
    return state._replace(average=unflatten(average, shapes)), progress


def _training_data(run: Run, config: Config) -> Corpus:
    corpus = training_corpus(config.data, config.embedding.tags, run.vocabulary().tokenizer)
    if corpus.fingerprint() != run.record().train_fingerprint:
        key = "data.prepared" if config.data.prepared else "data.train"
        raise UserError(f"{key} has changed since {run.folder} began; use another --workdir")
    return corpus


def build_loop(run: Run, requested: Config, corpus: Corpus, began: float) -> Loop:
    """From what the run's folder holds, so that a first start and a resumed one are the same."""
    record, vocabulary = run.record(), run.vocabulary()
    config = dataclasses.replace(record.config, train=requested.train)
    predictor = Predictor(config, vocabulary)
    corpus = with_mismatches(corpus, config.data.mismatched, config.train.seed)
    features, dev = predictor.features(corpus), predictor.features(run.dev_set())
    sampler = Sampler(
        features,
        config.data.buckets,
        record.global_batch,
        config.train.seed,
        config.data.empty_windows,
    )
    layout = devices.Layout.fitting(record.global_batch, config.train.batch_size)
    budget = Budget.of(config.train, sampler.steps_per_epoch)

    log.info(
        "%s with %s parameters, in %s",
        record.settings["model"],
        f"{record.parameters:,}",
        run.folder,
    )
    log.info(
        "Training for %s, at %d rows a step and %s steps an epoch",
        budget,
        record.global_batch,
        f"{sampler.steps_per_epoch:,}",
    )
    lengths = ", ".join(str(shape.context) for shape in sampler.shapes)
    log.info("Buckets of %s tokens, with %.1f%% padding", lengths, 100 * sampler.padding)

    forward, _ = forward_function(config, vocabulary.table)
    learns_to_abstain = bool((corpus.spans[:, 0] == UNANSWERABLE).any())
    return Loop(
        config=config.train,
        run=run,
        budget=budget,
        loader=Loader(features, sampler, layout, config.train.seed),
        take_step=devices.ParallelStep(make_step(forward, config.train)),
        vectors=devices.replicate(features.vectors),
        evaluate=functools.partial(_evaluate, predictor, dev, learns_to_abstain),
        steps_between_scores=len(dev) // record.global_batch,
        began=began,
    )


def _compile(loop: Loop, state: TrainState, step: int) -> None:
    log.info("Compiling the step")
    began = time.monotonic()
    buckets = loop.loader.one_of_each_shape(loop.budget.steps_after(step))
    loop.take_step.compile(state, loop.vectors, buckets)
    log.info("Compiled in %.0f s", time.monotonic() - began)


def _evaluate(
    predictor: Predictor, dev: Features, learns_to_abstain: bool, weights: Weights
) -> tuple[float, dict[str, float]]:
    evaluation = Evaluation.run(predictor, weights, dev)
    scores = evaluation.scores(evaluation.tuned_threshold())
    merit = scores["f1"] if learns_to_abstain else scores.get("no_abstain_HasAns_f1", scores["f1"])
    return merit, scores
