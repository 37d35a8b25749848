"""One batch of random tokens, our real training step on it, and a stopwatch for any step."""

import argparse
import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import numpy as np

from qa_jax.config import Config, EncoderLayout, WordTable
from qa_jax.data.batch import ALPHABET, RESERVED_WORDS, Batch, Labels, Shape, Text
from qa_jax.data.encoders import read_encoder
from qa_jax.models.contract import forward_function, initial_weights
from qa_jax.training.devices import Layout, ParallelStep, replicate
from qa_jax.training.step import Inputs, Signals, initial_state, make_step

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


def add_shape_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--context", type=int, default=160, help="padded tokens (default: 160)")
    parser.add_argument("--question", type=int, default=32, help="padded tokens (default: 32)")
    parser.add_argument("--rounds", type=int, default=7, help="timings of about a second each")


def word_table(config: Config) -> WordTable:
    if not (name := config.model.pretrained):
        return WORDS
    layout = _BERT_BASE if name == "google-bert/bert-base-uncased" else read_encoder(name).layout
    return WordTable(RESERVED_WORDS + layout.tokens, 0, layout)


def random_workload(config: Config, shape: Shape) -> Workload:
    """Texts fill 70% to 100% of their padded length, as they do in a bucket."""
    rng, rows = np.random.default_rng(0), config.train.batch_size
    table = word_table(config)
    letters = config.embedding.word_length if config.embedding.characters else 0

    def text(size: int) -> Text:
        lengths = rng.integers(max(1, int(0.7 * size)), size + 1, rows, np.int32)
        real = np.arange(size) < lengths[:, None]
        words = rng.integers(1, table.rows, real.shape, np.int32) * real
        words[:, 1] = RESERVED_WORDS - 1
        spelled = np.arange(letters) < rng.integers(1, 10, (*real.shape, 1)) * real[..., None]
        characters = rng.integers(1, ALPHABET, spelled.shape, np.uint8) * spelled
        forms = np.where(real[..., None], rng.integers(0, 200, (*real.shape, 3), np.int32), -1)
        tags = rng.integers(0, 19, real.shape, np.uint8)
        return Text(
            lengths, words, characters, forms, rng.random(real.shape, np.float32), tags, tags, words
        )

    batch = Batch(text(shape.context), text(shape.question))
    start, end = np.sort(rng.integers(0, batch.context.lengths, (2, rows), np.int32), axis=0)
    vectors = (0.4 * rng.standard_normal((table.rows, table.width), np.float32)).astype(np.float16)
    return Workload(batch, Labels(start, end, np.ones(rows, np.float32)), vectors)


class OurStep:
    """The trainer's own step, with its inputs already on the device."""

    def __init__(self, config: Config, workload: Workload) -> None:
        if jax.device_count() > 1:
            raise SystemExit("error: this measures one device; choose it with CUDA_VISIBLE_DEVICES")
        rows = config.train.batch_size
        layout = Layout.fitting(rows, rows)
        if layout.parts * layout.rows != rows:
            raise SystemExit(f"error: train.batch_size must divide into {layout.parts} equal parts")
        inputs = Inputs(workload.batch, workload.labels, np.arange(rows, dtype=np.uint32))
        self._inputs = jax.device_put(
            jax.tree.map(lambda x: x.reshape(*layout[1:], *x.shape[1:]), inputs)
        )
        words = word_table(config)
        self._step = ParallelStep(make_step(forward_function(config, words)[0], config.train))
        self._state = replicate(initial_state(initial_weights(config, words), config.train))
        self._vectors, self._programs = replicate(workload.vectors), []

    def __call__(self, steps: int) -> None:
        self._programs = self._programs or self._step.compile(
            self._state, self._vectors, [self._inputs]
        )
        for _ in range(steps):
            self._state, metrics = self._step(
                self._state, self._vectors, self._inputs, Signals(0.5, 0, 0)
            )
        if not np.isfinite(metrics.loss):
            raise FloatingPointError("the loss is not finite")

    def peak_bytes(self) -> int:
        """What XLA sets aside for one step: its arguments and its working memory."""
        memory = self._programs[0].memory_analysis()
        return memory.argument_size_in_bytes + memory.temp_size_in_bytes


def seconds(function: Callable[..., object], *arguments: Any) -> float:
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def rates(
    steppers: Mapping[str, Callable[[int], None]], rows: int, rounds: int
) -> dict[str, dict[str, float]]:
    """Questions a second. Contenders take turns, so that a noisy machine slows them alike."""
    steps = {name: max(1, round(2 / seconds(run, 2))) for name, run in steppers.items()}
    samples: dict[str, list[float]] = {name: [] for name in steppers}
    for _ in range(rounds):
        for name, run in steppers.items():
            samples[name].append(rows * steps[name] / seconds(run, steps[name]))
    return {
        name: {
            "questions_per_second": statistics.median(taken),
            "slowest": min(taken),
            "fastest": max(taken),
        }
        for name, taken in samples.items()
    }
