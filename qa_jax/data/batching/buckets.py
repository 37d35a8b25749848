"""A few static shapes, and a training order that is a function of (seed, step)."""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from qa_jax.data.batching.batch import Shape
from qa_jax.data.batching.features import FILLER, Features
from qa_jax.data.text.corpus import NOT_FOUND

CONTEXT_MULTIPLE = 16
QUESTION_MULTIPLE = 8
# The last bucket takes the few longest questions, so that the others need not be padded for them.
_USUAL_QUESTIONS = 0.99


def round_up(length: int, multiple: int) -> int:
    return -(-int(length) // multiple) * multiple


def choose_lengths(lengths: Int[np.ndarray, "row"], most: int) -> list[int]:
    """Choose up to `most` padded lengths that waste the least room, by dynamic programming."""
    sizes, counts = np.unique(
        -(-lengths // CONTEXT_MULTIPLE) * CONTEXT_MULTIPLE, return_counts=True
    )
    below = np.concatenate([[0], np.cumsum(counts)]).tolist()

    @functools.cache
    def cheapest(top: int, buckets: int) -> tuple[int, tuple[int, ...]]:
        """Return the positions that the rows of sizes[:top] use, and the lengths that do it."""
        if top == 0:
            return 0, ()
        size, options = int(sizes[top - 1]), []
        for split in range(top if buckets > 1 else 1):
            cost, chosen = cheapest(split, buckets - 1)
            options.append((cost + size * (below[top] - below[split]), (*chosen, size)))
        return min(options)

    return list(cheapest(len(sizes), most)[1])


def choose_shapes(
    contexts: Int[np.ndarray, "row"], questions: Int[np.ndarray, "row"], most: int
) -> list[Shape]:
    usual, longest = (
        round_up(max(1, np.quantile(questions, share, method="higher")), QUESTION_MULTIPLE)
        for share in (_USUAL_QUESTIONS, 1)
    )
    *shorter, last = choose_lengths(contexts, most)
    return [*(Shape(length, usual) for length in shorter), Shape(last, longest)]


def assign_buckets(
    contexts: Int[np.ndarray, "row"], questions: Int[np.ndarray, "row"], shapes: Sequence[Shape]
) -> Int[np.ndarray, "row"]:
    """Return the number of the first shape that fits each row. The last must fit all."""
    fits = [(contexts <= shape.context) & (questions <= shape.question) for shape in shapes]
    return np.argmax(fits, axis=0)


def fill(rows: Int[np.ndarray, "row"], size: int) -> Int[np.ndarray, "size"]:
    return np.concatenate([rows, np.full(size - len(rows), FILLER)])


class Pool(NamedTuple):
    """One bucket's rows."""

    always: Int[np.ndarray, "row"]
    spare: Int[np.ndarray, "row"]
    size: int  # How many rows an epoch takes: all of `always`, and a fresh draw from `spare`.


class Sampler:
    """A source of shuffled batches that each come from one bucket.

    An epoch has every usable row once. Most windows of a long document lack the answer, though, so
    `empty_windows` limits those to that many a question, on average.
    """

    def __init__(
        self,
        features: Features,
        buckets: int,
        batch_size: int,
        seed: int,
        empty_windows: int | None = None,
    ) -> None:
        rows = np.flatnonzero(features.corpus.spans[features.windows.example, 0] != NOT_FOUND)
        contexts, questions = features.context_lengths[rows], features.question_lengths[rows]
        shapes = choose_shapes(contexts, questions, buckets)
        bucket = assign_buckets(contexts, questions, shapes)

        example = features.windows.example[rows]
        is_spare = (features.labels(rows).start == 0) & (np.bincount(example)[example] > 1)
        is_spare &= empty_windows is not None
        allowed = (empty_windows or 0) * len(np.unique(example[is_spare]))
        share = min(1, allowed / max(1, is_spare.sum()))

        self._pools = {}
        for index in np.unique(bucket):
            always, spare = (rows[(bucket == index) & (is_spare == kind)] for kind in (False, True))
            self._pools[shapes[index]] = Pool(
                always, spare, len(always) + math.ceil(share * len(spare))
            )
        self.batch_size, self._seed = batch_size, seed
        self._plan = functools.lru_cache(maxsize=1)(self._plan_epoch)
        self.shapes = list(self._pools)
        self.steps_per_epoch = sum(-(-pool.size // batch_size) for pool in self._pools.values())
        self.padding = float(1 - contexts.sum() / np.array(shapes)[bucket, 0].sum())

    def at(self, step: int) -> tuple[Shape, Int[np.ndarray, "batch"]]:
        epoch, index = divmod(step, self.steps_per_epoch)
        return self._plan(epoch)[index]

    def draw(self, shape: Shape, size: int, rng: np.random.Generator) -> Int[np.ndarray, "size"]:
        """Draw some of a bucket's rows, as a batch might hold them."""
        rows = np.concatenate(self._pools[shape][:2])
        return fill(rng.choice(rows, min(size, len(rows)), replace=False), size)

    def _plan_epoch(self, epoch: int) -> list[tuple[Shape, Int[np.ndarray, "batch"]]]:
        rng = np.random.default_rng([self._seed, epoch])
        batches = []
        for shape, (always, spare, size) in self._pools.items():
            drawn = np.concatenate([always, rng.permutation(spare)])[:size]
            rows = fill(rng.permutation(drawn), round_up(size, self.batch_size))
            batches += [(shape, batch) for batch in rows.reshape(-1, self.batch_size)]
        return [batches[index] for index in rng.permutation(len(batches))]
