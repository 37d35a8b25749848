"""This host's share of each step's inputs, built ahead of the step."""

import itertools
from collections import deque
from collections.abc import Generator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import jax
import numpy as np
from jaxtyping import Int

from qa_jax.data.batch import Shape
from qa_jax.data.buckets import Sampler, fill
from qa_jax.data.features import Features
from qa_jax.training.devices import Layout
from qa_jax.training.step import Inputs

_STEPS_AHEAD = 4
_NOISE_STREAM = 1  # Keeps these random numbers apart from the sampler's.


@dataclass(frozen=True)
class Loader:
    features: Features
    sampler: Sampler
    layout: Layout
    seed: int

    def at(self, step: int) -> Inputs:
        return self._inputs(step, *self.sampler.at(step))

    def one_of_each_shape(self, steps: range) -> list[Inputs]:
        """Filler in each shape that those steps meet."""
        # Any two epochs' worth of steps hold one whole epoch.
        met = {self.sampler.at(step)[0] for step in steps[: 2 * self.sampler.steps_per_epoch]}
        return [self._inputs(0, shape, np.zeros(0, int)) for shape in sorted(met)]

    def starting_at(self, step: int) -> Generator[Inputs, None, None]:
        with ThreadPoolExecutor(1) as pool:
            jobs = (pool.submit(self.at, number) for number in itertools.count(step))
            ahead = deque(itertools.islice(jobs, _STEPS_AHEAD))
            for job in jobs:
                ahead.append(job)
                yield ahead.popleft().result()

    def _inputs(self, step: int, shape: Shape, rows: Int[np.ndarray, "global_batch"]) -> Inputs:
        size, host = int(np.prod(self.layout)), jax.process_index()
        seeds = np.random.default_rng([self.seed, step, _NOISE_STREAM]).integers(
            2**32, size=size, dtype=np.uint32
        )
        rows, seeds = (
            array.reshape(self.layout.hosts, -1)[host] for array in (fill(rows, size), seeds)
        )
        inputs = Inputs(self.features.batch(rows, shape), self.features.labels(rows), seeds)
        return jax.tree.map(lambda array: array.reshape(*self.layout[1:], *array.shape[1:]), inputs)
