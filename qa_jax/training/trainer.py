"""From a recipe to a finished run: start or resume it, and hand its parts to the loop."""

import contextlib
import dataclasses
import functools
import logging
import time
from pathlib import Path

import jax

from qa_jax.config import Config
from qa_jax.config.resolve import own_settings
from qa_jax.config.values import Changes
from qa_jax.data.batching.batch import Shape
from qa_jax.data.batching.buckets import Sampler
from qa_jax.data.batching.features import Features
from qa_jax.data.batching.mismatches import with_mismatches
from qa_jax.data.sources.names import short_name, split_sources
from qa_jax.data.text.corpus import UNANSWERABLE, Corpus
from qa_jax.files import FORMAT
from qa_jax.inference.evaluation import Evaluation
from qa_jax.inference.predictor import Predictor
from qa_jax.models.pure import PureReader, Weights, count_parameters
from qa_jax.ops.hardware import Hardware, present_hardware
from qa_jax.storage.checkpoints import Progress
from qa_jax.storage.record import RunRecord
from qa_jax.storage.run import Run
from qa_jax.storage.saved import NEVER_ABSTAIN, SavedReader, describe
from qa_jax.training import devices, resuming, starting
from qa_jax.training.budget import Budget
from qa_jax.training.loader import Loader
from qa_jax.training.logs import Watcher, format_scores
from qa_jax.training.loop import Loop
from qa_jax.training.memory import Split, fit_buckets
from qa_jax.training.proving import prove_kernels
from qa_jax.training.state import TrainState, from_arrays, initial_state, state_shapes
from qa_jax.training.step import make_step

log = logging.getLogger(__name__)


def run_training(
    recipe: Config, changes: Changes, workdir: str | Path, name: str, watcher: Watcher
) -> None:
    """Train `recipe` with its `changes` in `workdir`, resuming any run that is there."""
    began, run, hardware = time.monotonic(), Run(workdir), present_hardware()
    if had_started := run.has_started():
        config, base = resuming.resumed_settings(run, recipe, changes), None
    else:
        config, base = starting.new_settings(recipe, changes)
    dtype = hardware.compute_dtype(config.train.precision)
    log.info("Devices: %s, computing in %s", devices.describe_devices(), dtype)
    devices.warn_of_idle_gpus(hardware)

    with run.claimed() if devices.is_lead_host() else contextlib.nullcontext():
        if run.has_started():
            if not had_started:  # Another trainer got there first.
                config = resuming.resumed_settings(run, recipe, changes)
            progress, average, training = run.checkpoints.restore_newest()
            if progress.finished:
                resuming.require_finished_on_this_data(run, config)
                log.info("%s is finished, at step %d: nothing to do", run.folder, progress.step)
                return
            corpus = resuming.unchanged_training_data(run, config)
            like = state_shapes(PureReader(config, run.vocabulary().table), config.train)
            state = from_arrays(average, training, like)
            log.info("Resuming from step %d", progress.step)
        else:
            (state, corpus), progress = _start(run, recipe, config, base, name), Progress()
        devices.wait_for_hosts("the run is on disk")
        if devices.is_lead_host():
            run.checkpoints.tidy(progress.step)

        state = devices.replicate(state)
        loop = build_loop(run, config, corpus, state, progress.step, hardware)
        loop(state, progress, watcher, began)
        devices.wait_for_hosts("the run is saved")
        best = run.checkpoints.ranked()[0]
        log.info("Best: step %d  %s", best.step, format_scores(best.scores or {}))


def _start(
    run: Run, recipe: Config, config: Config, base: SavedReader | None, name: str
) -> tuple[TrainState, Corpus]:
    prepared = starting.prepare_for(config, base)
    if base:
        log.info("Fine-tuning %s", base.name)
        prepared = starting.inherit_vocabulary(prepared, base)
    reader = PureReader(config, prepared.vocabulary.table)
    weights = starting.starting_weights(reader, config, base)
    record = RunRecord(
        recipe=name,
        based_on=recipe.origin.name if recipe.origin else None,
        own_settings=own_settings(recipe),
        settings=describe(config),
        train_data=[short_name(source) for source in split_sources(config.data.train)],
        train_fingerprint=prepared.train.fingerprint(),
        sets=[list(set_name) for set_name in prepared.scored],
        global_batch=config.train.batch_size * config.train.accumulate * jax.device_count(),
        parameters=count_parameters(weights),
        device=devices.describe_devices(),
        fixed_threshold=starting.fixed_threshold(prepared, config, base),
        first_format=FORMAT,
    )
    if devices.is_lead_host():
        run.create(record, prepared)
    return jax.jit(lambda w: initial_state(reader, w, config.train))(weights), prepared.train


def build_loop(
    run: Run, config: Config, corpus: Corpus, state: TrainState, step: int, hardware: Hardware
) -> Loop:
    """From what the run's folder holds, so that a first start and a resumed one are the same."""
    record, vocabulary = run.record(), run.vocabulary()
    corpus = with_mismatches(corpus, config.data.mismatched, config.train.seed)
    features = Features(corpus, vocabulary, config.data, config.embedding)
    teaches_abstaining = bool((corpus.spans[:, 0] == UNANSWERABLE).any())
    threshold = record.fixed_threshold
    abstains = teaches_abstaining if threshold is None else threshold != NEVER_ABSTAIN
    # With nothing else to train it, the slot must stay in the loss: windows are compared by it.
    spans_only = features.from_answerable_sources() & (config.train.mask_no_answer and abstains)
    sampler = Sampler(
        features,
        config.data.buckets,
        record.global_batch,
        config.train.seed,
        config.data.empty_windows,
    )
    loader = Loader(features, sampler, config.train.seed, spans_only)
    budget = Budget.of(config.train, sampler.steps_per_epoch)
    _introduce(run, record, sampler, budget)

    reader, vectors = PureReader(config, vocabulary.table), devices.replicate(features.vectors)
    shapes = loader.shapes_in(budget.steps_after(step))
    share = -(-record.global_batch // jax.device_count())
    rows = Split.of(share, config.train.batch_size, hardware).rows
    hardware = prove_kernels(reader, config.train, hardware, loader, rows)

    log.info("Compiling the step")
    began, take_step = (
        time.monotonic(),
        devices.ParallelStep(make_step(reader, config.train, hardware)),
    )

    def lower(shape: Shape, split: Split) -> object:
        return take_step.lower(state, vectors, loader.filler(shape, split))

    fitted = fit_buckets(
        lower, shapes, share, config.train.batch_size, hardware, devices.least_among_hosts
    )
    log.info("Compiled in %.0f s", time.monotonic() - began)
    if hardware.memory:  # Scoring has what the training state leaves.
        resident = sum(array.nbytes for array in jax.tree.leaves((state, vectors)))
        hardware = dataclasses.replace(hardware, memory=hardware.memory - resident)

    predictor = Predictor(config, vocabulary, hardware)
    dev = predictor.features(run.dev_set())
    return Loop(
        config=config.train,
        run=run,
        budget=budget,
        loader=loader,
        splits={shape: fit.split for shape, fit in fitted.items()},
        take_step=take_step,
        vectors=vectors,
        evaluate=functools.partial(_evaluate, predictor, dev, threshold, abstains),
        steps_between_scores=len(dev) // record.global_batch,
    )


def _introduce(run: Run, record: RunRecord, sampler: Sampler, budget: Budget) -> None:
    reader, parameters = record.settings["model"], f"{record.parameters:,}"
    log.info("%s with %s parameters, in %s", reader, parameters, run.folder)
    log.info(
        "Training for %s, at %d rows a step and %s steps an epoch",
        budget,
        record.global_batch,
        f"{sampler.steps_per_epoch:,}",
    )
    lengths = ", ".join(str(shape.context) for shape in sampler.shapes)
    log.info("Buckets of %s tokens, with %.1f%% padding", lengths, 100 * sampler.padding)


def _evaluate(
    predictor: Predictor, dev: Features, threshold: float | None, abstains: bool, weights: Weights
) -> tuple[float, dict[str, float]]:
    """The score that checkpoints are ranked by, and all the scores."""
    evaluation = Evaluation.of(
        dev.corpus.examples, predictor.candidates(jax.device_put(weights), dev)
    )
    scores = evaluation.scores(evaluation.tuned_threshold() if threshold is None else threshold)
    if abstains and "NoAns_f1" in scores:
        return scores["f1"], scores
    return scores.get("no_abstain_HasAns_f1", scores["f1"]), scores
