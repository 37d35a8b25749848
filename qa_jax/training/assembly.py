"""A loop's parts, from the run's folder, so that a first start and a resumed one agree."""

import dataclasses
import functools
import logging
import time

import jax

from qa_jax.config import Config
from qa_jax.data.batching.batch import Shape
from qa_jax.data.batching.buckets import Sampler
from qa_jax.data.batching.excerpts import excerpts
from qa_jax.data.batching.features import Features
from qa_jax.data.batching.mismatches import with_mismatches
from qa_jax.data.text.corpus import Corpus
from qa_jax.inference.predictor import Predictor
from qa_jax.models.pure import PureReader
from qa_jax.ops.hardware import Hardware
from qa_jax.storage.checkpoints import Progress
from qa_jax.storage.record import RunRecord
from qa_jax.storage.run import Run
from qa_jax.training import devices
from qa_jax.training.abstaining import Abstaining
from qa_jax.training.budget import Budget
from qa_jax.training.loader import Loader
from qa_jax.training.loop import Loop
from qa_jax.training.memory import Split, fit_buckets
from qa_jax.training.proving import prove_kernels
from qa_jax.training.state import TrainState
from qa_jax.training.step import make_step

log = logging.getLogger(__name__)

_SEEDS_APART = 2**31  # Above any train.seed, so that no stage repeats another's order or noise.


def build_loop(
    run: Run, config: Config, corpus: Corpus, state: TrainState, start: Progress, hardware: Hardware
) -> Loop:
    """`config` is that of the stage that `start` is in."""
    record, vocabulary, data = run.record(), run.vocabulary(), config.data
    seed, batch = (
        config.train.seed + start.stage * _SEEDS_APART,
        record.global_batch_of(start.stage),
    )
    corpus = with_mismatches(corpus, data.mismatched, seed)
    # An excerpt's size counts the no-answer slot, as a window's does.
    windows = excerpts(corpus, data.excerpt - 1, seed) if data.excerpt else None
    features = Features(corpus, vocabulary, data, config.embedding, windows)
    abstaining = Abstaining.on(corpus, record.fixed_threshold)
    sampler = Sampler(features, data.buckets, batch, seed, data.empty_windows)
    loader = Loader(
        features, sampler, seed, abstaining.spans_only(features, config.train.mask_no_answer)
    )
    budget = Budget.of(config.train, sampler.steps_per_epoch, start.marks[-1].step)
    _introduce(run, record, sampler, budget, batch)

    reader, vectors = PureReader(config, vocabulary.table), devices.replicate(features.vectors)
    shapes = loader.shapes_in(budget.steps_after(start.step))
    share = -(-batch // jax.device_count())
    rows = Split.of(share, config.train.batch_size, hardware).rows
    hardware = prove_kernels(reader, config.train, hardware, loader, rows)

    log.info("Compiling the step")
    began = time.monotonic()
    take_step = devices.ParallelStep(make_step(reader, config.train, hardware))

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
        evaluate=functools.partial(abstaining.evaluate, predictor, dev),
        steps_between_scores=len(dev) // batch,
    )


def _introduce(run: Run, record: RunRecord, sampler: Sampler, budget: Budget, batch: int) -> None:
    reader, parameters = record.settings["model"], f"{record.parameters:,}"
    log.info("%s with %s parameters, in %s", reader, parameters, run.folder)
    epoch = f"{sampler.steps_per_epoch:,}"
    log.info("Training for %s, at %d rows a step and %s steps an epoch", budget, batch, epoch)
    lengths = ", ".join(str(shape.context) for shape in sampler.shapes)
    log.info("Buckets of %s tokens, with %.1f%% padding", lengths, 100 * sampler.padding)
