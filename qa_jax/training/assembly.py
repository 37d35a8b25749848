"""A loop's parts, from the run's folder, so that a first start and a resumed one agree."""

import dataclasses
import logging

import jax

from qa_jax.config import Config
from qa_jax.data.batching.buckets import Sampler
from qa_jax.data.batching.excerpts import excerpts
from qa_jax.data.batching.features import Features
from qa_jax.data.batching.mismatches import with_mismatches
from qa_jax.data.batching.repeats import with_pooled_answers
from qa_jax.data.sources.names import read_without, split_sources
from qa_jax.data.text.corpus import Corpus
from qa_jax.inference.predictor import Predictor
from qa_jax.inference.xla_engine import XlaEngine
from qa_jax.models.pure import PureReader, Weights
from qa_jax.ops.hardware import Hardware
from qa_jax.storage import migrations
from qa_jax.storage.checkpoints import Progress
from qa_jax.storage.record import RunRecord
from qa_jax.storage.run import Run
from qa_jax.training import devices
from qa_jax.training.abstaining import Abstaining
from qa_jax.training.budget import Budget
from qa_jax.training.compiling import Programs
from qa_jax.training.lessons import Lessons, taught
from qa_jax.training.loader import Loader
from qa_jax.training.loop import Loop
from qa_jax.training.memory import Split
from qa_jax.training.proving import prove_kernels
from qa_jax.training.state import TrainState
from qa_jax.training.teacher import Teacher

log = logging.getLogger(__name__)

_SEEDS_APART = 2**31  # Above any train.seed, so that no stage repeats another's order or noise.


def build_loop(
    run: Run, config: Config, corpus: Corpus, state: TrainState, start: Progress, hardware: Hardware
) -> Loop:
    """`config` is that of the stage that `start` is in."""
    record, vocabulary = run.record(), run.vocabulary()
    fitted = record.config.by_stage()[start.stage].data  # To the labels, as the run began.
    data = dataclasses.replace(config.data, max_answer=fitted.max_answer, overlap=fitted.overlap)
    config = dataclasses.replace(config, data=data)
    seed, batch = (
        config.train.seed + start.stage * _SEEDS_APART,
        record.global_batch_of(start.stage),
    )
    corpus = with_pooled_answers(corpus, data.shortest_window)
    corpus, lessons = migrations.training_corpus_as_begun(record.first_format, corpus), None
    if config.train.teacher:
        corpus, lessons = _taught(run, config, corpus)
    corpus = with_mismatches(corpus, data.mismatched, seed)
    # An excerpt's size counts the no-answer slot, as a window's does.
    windows = excerpts(corpus, data.excerpt - 1, seed) if data.excerpt else None
    features = Features(corpus, vocabulary, data, config.embedding, windows)
    abstaining = Abstaining.on(corpus, record.fixed_threshold)
    sampler = Sampler(features, data.buckets, batch, seed, data.empty_windows)
    loader = Loader(
        features,
        sampler,
        seed,
        abstaining.spans_only(features, config.train.mask_no_answer),
        lessons,
    )
    budget = Budget.of(config.train, sampler.steps_per_epoch, start.marks[-1].step)
    _introduce(run, record, sampler, budget, batch)

    reader, vectors = PureReader(config, vocabulary.table), devices.replicate(features.vectors)
    shapes = loader.shapes_in(budget.steps_after(start.step))
    rows = Split.of(devices.share_of(batch), config.train.batch_size, hardware).rows
    proven = prove_kernels(reader, config, hardware, features, rows)
    programs = Programs(reader, config, proven, loader, shapes, (state, vectors))
    if hardware.memory:  # Scoring has what the training state leaves.
        resident = sum(array.nbytes for array in jax.tree.leaves((state, vectors)))
        hardware = dataclasses.replace(hardware, memory=hardware.memory - resident)

    # Our GPU kernels have been tried only as training runs them, so scoring does without.
    hardware = dataclasses.replace(hardware, rejected=proven.rejected)
    engine = XlaEngine(config, vocabulary.table, hardware)
    dev = Predictor(config, vocabulary, engine).features(run.dev_set())

    def evaluate(weights: Weights) -> tuple[float, dict[str, float]]:
        return abstaining.evaluate(Predictor(config, vocabulary, engine.with_weights(weights)), dev)

    return Loop(
        config=config.train,
        run=run,
        budget=budget,
        loader=loader,
        programs=programs,
        vectors=vectors,
        evaluate=evaluate,
        steps_between_scores=len(dev) // batch,
    )


def _taught(run: Run, config: Config, corpus: Corpus) -> tuple[Corpus, Lessons]:
    teacher = Teacher(str(config.train.teacher), run.record().first_format)
    # The corpus's own questions may have been varied, and the teacher does best on the originals.
    sources, held_out = split_sources(config.data.train), run.held_out_contexts()
    examples = [one for source in sources for one in read_without(source, held_out, "if given")]
    return taught(corpus, examples, teacher, config.train.teacher_weight)


def _introduce(run: Run, record: RunRecord, sampler: Sampler, budget: Budget, batch: int) -> None:
    reader, parameters = record.settings["model"], f"{record.parameters:,}"
    log.info("%s with %s parameters, in %s", reader, parameters, run.folder)
    epoch = f"{sampler.steps_per_epoch:,}"
    log.info("Training for %s, at %d rows a step and %s steps an epoch", budget, batch, epoch)
    lengths = ", ".join(str(shape.context) for shape in sampler.shapes)
    log.info("Buckets of %s tokens, with %.1f%% padding", lengths, 100 * sampler.padding)
