"""The loader, which builds this host's share of each step's inputs ahead of the step."""

import functools
import itertools
from collections import deque
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import jax
import numpy as np
from jaxtyping import Bool, Int

from qa_jax.config import Config
from qa_jax.data.batching.batch import Batch, Shape
from qa_jax.data.batching.buckets import Sampler, fill, round_up
from qa_jax.data.batching.excerpts import excerpts
from qa_jax.data.batching.features import Features
from qa_jax.data.batching.hard_negatives import with_hard_negatives, with_perturbed_questions
from qa_jax.data.batching.repeats import with_pooled_answers
from qa_jax.data.batching.streams import CAPACITY_STREAM, DROPOUT_STREAM
from qa_jax.data.sources.names import read_without, split_sources
from qa_jax.data.text.corpus import UNANSWERABLE, Corpus
from qa_jax.ops.hardware import Hardware
from qa_jax.storage import migrations
from qa_jax.storage.run import Run
from qa_jax.storage.saved import NEVER_ABSTAIN
from qa_jax.training.run_setup import unchanged_training_data
from qa_jax.training.soft_targets import SoftTargets, Teacher, with_soft_targets
from qa_jax.training.step import Inputs

_STEPS_AHEAD = 4
_SEEDS_APART = 2**31  # Above any train.seed, so that no stage repeats another's order or dropout.
_CAPACITY_SAMPLES = 32
_CAPACITY_DEVIATIONS = 8  # So far above the mean that no batch of a real run has more words.
_CAPACITY_MULTIPLE = 64
# Once each core has a row, more are no quicker, and a GPU's batch would exhaust a laptop's memory.
_MOST_CPU_ROWS = 32


class MicroBatches(NamedTuple):
    """The split of one device's share of a batch. Rows left over are filler."""

    number: int
    rows: int

    @classmethod
    def of(cls, share: int, most_rows: int, hardware: Hardware) -> "MicroBatches":
        useful = max(_MOST_CPU_ROWS, hardware.cores) if hardware.is_cpu else share
        number = -(-share // min(most_rows, useful))
        return cls(number, -(-share // number))


class Loader:
    def __init__(
        self,
        features: Features,
        sampler: Sampler,
        seed: int,
        spans_only: Bool[np.ndarray, "row"] | None = None,
        soft_targets: SoftTargets | None = None,
    ) -> None:
        self.features, self.sampler = features, sampler
        self._seed, self._spans_only, self._soft_targets = seed, spans_only, soft_targets
        self._needs = functools.cache(self._measure_needs)

    def shapes_in(self, steps: range) -> list[Shape]:
        # Any two epochs' worth of steps hold one whole epoch.
        return sorted({self.sampler.at(s)[0] for s in steps[: 2 * self.sampler.steps_per_epoch]})

    def at(self, step: int, splits: Mapping[Shape, MicroBatches]) -> Inputs:
        """Build a step's inputs in its own bucket if `splits` has that yet, or in the longest."""
        shape, rows = self.sampler.at(step)
        shape = shape if shape in splits else max(list(splits))
        return self._inputs(step, shape, splits[shape], rows)

    def filler(self, shape: Shape, split: MicroBatches) -> Inputs:
        return self._inputs(0, shape, split, np.zeros(0, int))

    def batches(
        self, steps: range, splits: Mapping[Shape, MicroBatches]
    ) -> Generator[Inputs, None, None]:
        with ThreadPoolExecutor(1) as pool:
            jobs = (pool.submit(self.at, step, splits) for step in steps)
            ahead = deque(itertools.islice(jobs, _STEPS_AHEAD))
            while ahead:
                ahead.extend(itertools.islice(jobs, 1))
                yield ahead.popleft().result()

    def _inputs(
        self, step: int, shape: Shape, split: MicroBatches, rows: Int[np.ndarray, "global_batch"]
    ) -> Inputs:
        size = jax.device_count() * split.number * split.rows
        rng, word_rng = (
            np.random.default_rng([self._seed, step, DROPOUT_STREAM, *n]) for n in ([], [1])
        )
        seeds = rng.integers(2**32, size=size, dtype=np.uint32)
        word_seeds = word_rng.integers(2**32, size=2).tolist()

        def micro_batch(rows: np.ndarray, seeds: np.ndarray) -> Inputs:
            batch = self.features.batch(rows, shape)
            if self.features.has_characters:
                capacities = self._capacities(shape, split.rows)
                batch = Batch(
                    *map(self.features.with_distinct_words, batch, capacities, word_seeds)
                )
            labels = self.features.labels(rows, self._spans_only)
            if self._soft_targets:
                labels = self._soft_targets.added_to(labels, self.features, rows, shape.context)
            return Inputs(batch, labels, seeds)

        own = (
            array.reshape(jax.process_count(), -1, split.rows)[jax.process_index()]
            for array in (fill(rows, size), seeds)
        )
        leading = jax.local_device_count(), split.number
        return jax.tree.map(
            lambda *arrays: np.stack(arrays).reshape(*leading, *arrays[0].shape),
            *map(micro_batch, *own),
        )

    def _capacities(self, shape: Shape, rows: int) -> list[int]:
        """Reserve room for the distinct words of a micro-batch's contexts and questions.

        A bucket also takes the batches of shorter ones that are not yet compiled.
        """
        held = (self._needs(own, rows) for own in self.sampler.shapes if own <= shape)
        return [max(counts) for counts in zip(*held, strict=True)]

    def _measure_needs(self, shape: Shape, rows: int) -> list[int]:
        rng = np.random.default_rng([self._seed, 0, CAPACITY_STREAM])
        draws = (self.sampler.draw(shape, rows, rng) for _ in range(_CAPACITY_SAMPLES))
        batches = (self.features.batch(drawn, shape) for drawn in draws)
        counts = np.array([[len(np.unique(text.vectors)) for text in batch] for batch in batches])
        ample = np.minimum(
            counts.mean(0) + _CAPACITY_DEVIATIONS * counts.std(0), rows * np.array(shape)
        )
        return [round_up(count + 1, _CAPACITY_MULTIPLE) for count in ample]


def stage_loader(run: Run, config: Config, stage: int) -> Loader:
    """Build a stage's loader, with any soft targets, hard negatives and excerpts."""
    record, corpus = run.record(), unchanged_training_data(run, config, stage)
    config = config.by_stage()[stage]
    data, train, seed = config.data, config.train, config.train.seed + stage * _SEEDS_APART
    corpus = with_pooled_answers(corpus, data.shortest_window)
    corpus, soft_targets = migrations.training_corpus_as_begun(record.first_format, corpus), None
    if train.teacher:
        # The corpus's questions may have been augmented, and a teacher does best on the originals.
        sources, held_out = split_sources(data.train), run.held_out_contexts()
        examples = [one for source in sources for one in read_without(source, held_out, "if given")]
        teacher = Teacher(train.teacher, record.first_format)
        corpus, soft_targets = with_soft_targets(corpus, examples, teacher, train.teacher_weight)
    corpus = with_hard_negatives(corpus, data.mismatched, seed)
    corpus = with_perturbed_questions(corpus, data.perturbed, seed)
    # An excerpt's size counts the no-answer slot, as a window's does.
    windows = excerpts(corpus, data.excerpt - 1, seed) if data.excerpt else None
    features = Features(corpus, run.vocabulary(), data, config.embedding, windows)
    batch = record.global_batch_of(stage)
    sampler = Sampler(features, data.buckets, batch, seed, data.empty_windows)
    # With nothing else to train it, the slot stays in the loss, since windows are compared by it.
    masks = train.mask_no_answer and learns_to_abstain(corpus, record.fixed_threshold)
    return Loader(features, sampler, seed, features.from_answerable_sources() & masks, soft_targets)


def learns_to_abstain(corpus: Corpus, fixed_threshold: float | None) -> bool:
    if fixed_threshold is None:
        return bool((corpus.spans[:, 0] == UNANSWERABLE).any())
    return fixed_threshold != NEVER_ABSTAIN
