"""This host's share of each step's inputs, built ahead of the step."""

import functools
import itertools
from collections import deque
from collections.abc import Generator, Mapping
from concurrent.futures import ThreadPoolExecutor

import jax
import numpy as np
from jaxtyping import Bool, Int

from qa_jax.data.batching.batch import Batch, Shape
from qa_jax.data.batching.buckets import Sampler, fill, round_up
from qa_jax.data.batching.features import Features
from qa_jax.data.batching.streams import CAPACITY_STREAM, NOISE_STREAM
from qa_jax.training.lessons import Lessons
from qa_jax.training.memory import Split
from qa_jax.training.step import Inputs

_STEPS_AHEAD = 4
_CAPACITY_SAMPLES = 32
_CAPACITY_DEVIATIONS = 8  # So far above the mean that no batch of a real run has more words.
_CAPACITY_MULTIPLE = 64


class Loader:
    def __init__(
        self,
        features: Features,
        sampler: Sampler,
        seed: int,
        spans_only: Bool[np.ndarray, "row"] | None = None,
        lessons: Lessons | None = None,
    ) -> None:
        self.features, self.sampler = features, sampler
        self._seed, self._spans_only, self._lessons = seed, spans_only, lessons
        self._needs = functools.cache(self._measure_needs)

    def shapes_in(self, steps: range) -> list[Shape]:
        # Any two epochs' worth of steps hold one whole epoch.
        return sorted({self.sampler.at(s)[0] for s in steps[: 2 * self.sampler.steps_per_epoch]})

    def at(self, step: int, splits: Mapping[Shape, Split]) -> Inputs:
        """In its own bucket if `splits` has that yet, and else in the longest."""
        shape, rows = self.sampler.at(step)
        shape = shape if shape in splits else max(list(splits))
        return self._inputs(step, shape, splits[shape], rows)

    def filler(self, shape: Shape, split: Split) -> Inputs:
        return self._inputs(0, shape, split, np.zeros(0, int))

    def batches(self, steps: range, splits: Mapping[Shape, Split]) -> Generator[Inputs, None, None]:
        with ThreadPoolExecutor(1) as pool:
            jobs = (pool.submit(self.at, step, splits) for step in steps)
            ahead = deque(itertools.islice(jobs, _STEPS_AHEAD))
            while ahead:
                ahead.extend(itertools.islice(jobs, 1))
                yield ahead.popleft().result()

    def _inputs(
        self, step: int, shape: Shape, split: Split, rows: Int[np.ndarray, "global_batch"]
    ) -> Inputs:
        size = jax.device_count() * split.micro_batches * split.rows
        rng, word_rng = (
            np.random.default_rng([self._seed, step, NOISE_STREAM, *n]) for n in ([], [1])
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
            if self._lessons:
                labels = self._lessons.added_to(labels, self.features, rows, shape.context)
            return Inputs(batch, labels, seeds)

        own = (
            array.reshape(jax.process_count(), -1, split.rows)[jax.process_index()]
            for array in (fill(rows, size), seeds)
        )
        leading = jax.local_device_count(), split.micro_batches
        return jax.tree.map(
            lambda *arrays: np.stack(arrays).reshape(*leading, *arrays[0].shape),
            *map(micro_batch, *own),
        )

    def _capacities(self, shape: Shape, rows: int) -> list[int]:
        """Room for the distinct words of a micro-batch's contexts, and of its questions.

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
