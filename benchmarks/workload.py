"""One batch of random tokens, and our real training step on it."""

import argparse
import dataclasses
import os
from typing import Any, NamedTuple

import jax
import numpy as np

from qa_jax.config import Config, EncoderLayout, WordTable
from qa_jax.data.batching.batch import RESERVED_WORDS, Batch, Labels, Shape
from qa_jax.data.batching.buckets import Sampler
from qa_jax.data.batching.features import Features
from qa_jax.data.text.corpus import Corpus
from qa_jax.data.vectors.vocabulary import Vocabulary
from qa_jax.models.pure import PureReader
from qa_jax.ops.dispatch import Case, Plan
from qa_jax.ops.hardware import peak_bytes, present_hardware
from qa_jax.runtime import configure_jax
from qa_jax.storage.published import read_encoder
from qa_jax.training.compilation import ParallelStep, fit_buckets, most_rows
from qa_jax.training.devices import replicate
from qa_jax.training.loader import Loader, MicroBatches
from qa_jax.training.state import initial_state
from qa_jax.training.step import Signals, make_step
from qa_jax.training.trainer import tuned_plan

# With this Zipf exponent, 128 contexts have at least as many distinct words as SQuAD's 5,000.
_ZIPF_EXPONENT = 1.04
_BATCHES_OF_TEXT = 8
WORDS = WordTable(rows=50_000, width=300)
# Known here, so that it can be timed on a machine without a network.
_BERT_BASE = EncoderLayout(
    tokens=30522,
    width=768,
    layers=12,
    heads=12,
    feed_forward=3072,
    positions=512,
    first_position=0,
    segments=2,
    context_segment=1,
    epsilon=1e-12,
    opening=101,
    separator=102,
    separators_between=1,
)


class Workload(NamedTuple):
    batch: Batch
    labels: Labels
    vectors: np.ndarray


def add_shape_arguments(parser: argparse.ArgumentParser, *, timed: bool = True) -> None:
    parser.add_argument("--context", type=int, default=160, help="padded tokens (default: 160)")
    parser.add_argument("--question", type=int, default=32, help="padded tokens (default: 32)")
    if timed:
        parser.add_argument("--rounds", type=int, default=7, help="timings of about a second each")


def word_table(config: Config) -> WordTable:
    if not (name := config.model.pretrained):
        return WORDS
    layout = _BERT_BASE if name == "google-bert/bert-base-uncased" else read_encoder(name).layout
    return WordTable(RESERVED_WORDS + layout.tokens, 0, layout)


def random_loader(config: Config, shape: Shape) -> Loader:
    """Build the trainer's loader on texts that fill 70% to 100% of `shape`, as in a bucket."""
    rng, table = np.random.default_rng(0), word_table(config)
    count, known = _BATCHES_OF_TEXT * config.train.batch_size, table.rows - RESERVED_WORDS
    longest = np.repeat([shape.context - 1, shape.question], count)
    lengths = np.maximum(1, rng.integers((0.7 * longest).astype(int), longest + 1))
    lengths[::count] = longest[::count]
    chances = np.arange(1, known + 1) ** -_ZIPF_EXPONENT
    tokens = rng.choice(known, lengths.sum(), p=chances / chances.sum()).astype(np.int32)
    words = [np.base_repr(number, 36) * (1 + number % 3) for number in range(known)]
    corpus = Corpus(
        words=words,
        forms=np.arange(known, dtype=np.int32)[:, None] // np.int32([1, 2, 4]),
        tokens=tokens,
        offsets=np.zeros((0, 2), int),
        bounds=np.append(0, lengths.cumsum()),
        contexts=np.arange(count),
        questions=count + np.arange(count),
        spans=np.sort(rng.integers(0, lengths[:count], (2, count)), axis=0).T,
        examples=[],
        moved=[],
        not_found=[],
        tags={kind: rng.integers(0, 19, len(tokens), np.uint8) for kind in config.embedding.tags},
    )
    vectors = (0.4 * rng.standard_normal((known, table.width), np.float32)).astype(np.float16)
    data = dataclasses.replace(
        config.data, window=shape.context, overlap=0, max_question=shape.question
    )
    features = Features(corpus, Vocabulary(words, vectors, {}, None), data, config.embedding)
    sampler = Sampler(features, 1, config.train.batch_size, seed=0)
    return Loader(features, _OneShape(sampler, shape), seed=0)


class _OneShape:
    """A sampler whose one bucket has exactly this shape, where the trainer's would round it up."""

    def __init__(self, sampler: Sampler, shape: Shape) -> None:
        self._sampler, self.shapes = sampler, [shape]

    def at(self, step: int) -> tuple[Shape, np.ndarray]:
        return self.shapes[0], self._sampler.at(step)[1]

    def draw(self, _: Shape, size: int, rng: np.random.Generator) -> np.ndarray:
        return self._sampler.draw(self._sampler.shapes[0], size, rng)


def random_workload(config: Config, shape: Shape) -> Workload:
    """Draw one whole batch from `random_loader`."""
    loader = random_loader(config, shape)
    inputs = loader.at(0, {shape: MicroBatches(1, config.train.batch_size)})
    batch, labels, _ = jax.tree.map(lambda array: array[0, 0], inputs)
    return Workload(batch, labels, loader.features.vectors)


def plan_for(config: Config, shape: Shape) -> Plan:
    """Autotune on the present device, as the trainer would."""
    if jax.device_count() > 1:
        raise SystemExit("error: this measures one device; choose it with CUDA_VISIBLE_DEVICES")
    reader, features = PureReader(config, word_table(config)), random_loader(config, shape).features
    config = config.with_settings({"data.window": max(config.data.window, shape.context)})
    return tuned_plan(reader, config, present_hardware(), features, config.train.batch_size)


def kernel_name(case: Case) -> str:
    return f"{case.op} ({case.implementation})"


def kernels_of(plan: Plan) -> list[str]:
    """Name the kernels that passed their trials."""
    return sorted(set(map(kernel_name, plan.passed)))


def our_contender(config: Config, shape: Shape, plan: Plan, flags: str = "") -> "OurStep":
    """Build our step in a process that has not used JAX yet. `flags` override all others."""
    configure_jax()
    os.environ["XLA_FLAGS"] += f" {flags}"
    # Compiling is timed too, and processes that share a cache race to write its autotuning file.
    jax.config.update("jax_enable_compilation_cache", False)
    return OurStep(config, shape, plan)


class OurStep:
    """The trainer's own step, with its inputs on the device."""

    def __init__(self, config: Config, shape: Shape, plan: Plan) -> None:
        self._loader, self._shape = random_loader(config, shape), shape
        self._rows, self.hardware = config.train.batch_size, present_hardware()
        reader = PureReader(config, word_table(config))
        self._most_rows = most_rows(config, reader.words.encoder, self.hardware, shape)
        self._step = ParallelStep(make_step(reader, config, self.hardware, plan))
        self._state = replicate(
            reader.initial_weights(), lambda weights: initial_state(reader, weights, config)
        )
        self._vectors = replicate(self._loader.features.vectors)
        self._inputs = self._program = None

    def __call__(self, steps: int) -> None:
        if self._program is None:
            self._compile()
        for _ in range(steps):
            self._state, metrics = self._step(
                self._state, self._vectors, self._inputs, Signals(0.5, 0, 0)
            )
        if not np.isfinite(metrics.loss):
            raise FloatingPointError("the loss is not finite")

    def peak_bytes(self) -> int:
        return peak_bytes(self._program)

    def _compile(self) -> None:
        def lower(shape: Shape, split: MicroBatches) -> Any:
            return self._step.lower(self._state, self._vectors, self._loader.filler(shape, split))

        fitted = fit_buckets(lower, {self._shape: self._most_rows}, self._rows, self.hardware)
        split, self._program = fitted[self._shape]
        self._inputs = jax.device_put(self._loader.at(0, {self._shape: split}))
