"""A reader in JAX, compiled for a few static shapes."""

import copy
import dataclasses
import functools
import logging
from collections import deque
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from qa_jax.config import Config, DataConfig, WordTable
from qa_jax.data.batching.batch import Batch, Shape
from qa_jax.data.batching.buckets import (
    CONTEXT_MULTIPLE,
    QUESTION_MULTIPLE,
    assign_buckets,
    fill,
    round_up,
)
from qa_jax.data.batching.features import Features
from qa_jax.data.progress import progress_bar
from qa_jax.errors import first_line, is_out_of_memory
from qa_jax.inference.decoder import WindowLogits
from qa_jax.inference.preemption import pause
from qa_jax.models.contract import Mode
from qa_jax.models.families import FAMILIES
from qa_jax.models.pure import PureReader, Weights
from qa_jax.ops.dispatch import Plan
from qa_jax.ops.hardware import Hardware, compiled_if_it_fits, peak_bytes
from qa_jax.runtime import NO_AUTOTUNING

log = logging.getLogger(__name__)

_USUAL_QUESTION = 32
_SHORTEST_PAIR = 32
_CPU_BATCH_TOKENS = 2**11  # A CPU is quickest on what fits in its cache.
_ACCELERATOR_BATCH_TOKENS = 2**15
_MIDDLE_BATCH = 16
_LEAST_FILLED = {True: 0.75, False: 0.25}  # By whether filler costs as much as rows do.
_MANY_BATCHES = 8
_BATCHES_IN_FLIGHT = 2


def inference_shapes(window: int, max_question: int) -> list[Shape]:
    """List shapes that the settings alone decide, so that new texts reuse compiled programs."""
    top = Shape(round_up(window, CONTEXT_MULTIPLE), round_up(max_question, QUESTION_MULTIPLE))
    rungs = [64, 128, 192, *(256 * 2**doubling for doubling in range(top.context.bit_length()))]
    usual = min(_USUAL_QUESTION, top.question)
    shapes = [Shape(length, usual if length <= 256 else top.question) for length in rungs]
    return [*(shape for shape in shapes if shape.context < top.context), top]


def pair_shapes(data: DataConfig, separators: int, every: int = 1) -> list[Shape]:
    """List an encoder's shapes. Its cost is by the pair, so the context is padded to hold that."""
    question = round_up(data.max_question, QUESTION_MULTIPLE)
    longest = data.pair_length or data.window + data.max_question + separators
    lengths = [_SHORTEST_PAIR]
    while lengths[-1] < longest:  # Each is at most an eighth longer than the last, from 128 on.
        lengths.append(lengths[-1] + max(CONTEXT_MULTIPLE, 2 ** (lengths[-1].bit_length() - 4)))
    lengths[-1] = round_up(longest, CONTEXT_MULTIPLE)
    return [Shape(length, question) for length in lengths[(len(lengths) - 1) % every :: every]]


@functools.cache
def _wide_cpu_options() -> dict[str, Any]:
    """Choose Eigen where XLA allows: it multiplies an encoder's matrices sooner than YNNPACK."""
    options = {"xla_cpu_experimental_ynn_fusion_type": ""}
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return options


class XlaEngine:
    """The engine for XLA. It needs `with_weights` before it can run."""

    def __init__(
        self, config: Config, words: WordTable, hardware: Hardware, plan: Plan = Plan()
    ) -> None:
        encoder, data = words.encoder, config.data
        self.reader = PureReader(config, words)
        self._hardware, self._fitting_sizes = hardware, dict[tuple[Shape, int], int]()
        precision, kernels = config.train.precision, config.train.kernels
        dtype = hardware.compute_dtype(precision)
        # Only an encoder answers enough sooner to be worth the rounding.
        rounds = bool(encoder) and hardware.rounds_products(precision, kernels)
        self._mode = Mode(None, dtype, kernels, hardware, bool(encoder), plan, rounds)
        self._weights: Weights = {}
        if encoder:
            # Where the kernels skip padding and filler, a few programs serve as well as many.
            skips = (
                rounds and config.model.trains_encoder and FAMILIES[encoder.family].skips_padding
            )
            self.shapes = pair_shapes(data, encoder.separators, every=4 if skips else 1)
        else:
            skips, self.shapes = False, inference_shapes(data.window, data.max_question)
        self._pays_for_filler = hardware.is_cpu and not skips

        def pointers(weights: Weights, batch: Batch, mode: Mode) -> tuple[Array, Array]:
            return self.reader(weights, batch, mode)[:2]

        is_wide = encoder and hardware.is_cpu and dtype == np.float32
        # As options, since a Reader must not set flags for the whole process as the commands do.
        options = _wide_cpu_options() if is_wide else NO_AUTOTUNING
        self._pointers = jax.jit(pointers, compiler_options=options)
        self._attention = jax.jit(lambda *inputs: self.reader(*inputs).attention)

    def with_weights(self, weights: Weights) -> "XlaEngine":
        """Return a copy with these weights, which shares the compiled programs."""
        engine = copy.copy(self)
        engine._weights = jax.device_put(weights)
        return engine

    def logits(self, features: Features) -> Iterator[tuple[int, WindowLogits]]:
        may_use_cudnn = self._hardware.has_tensor_kernels and self._mode.kernels != "reference"
        try:
            for row, logits in self._logits(features):
                if may_use_cudnn and not np.isfinite(logits).all():
                    raise FloatingPointError("the logits are not finite")
                yield row, logits
        except (RuntimeError, ValueError, FloatingPointError) as error:
            if not may_use_cudnn or is_out_of_memory(error):
                raise
            log.warning("Using XLA's attention in place of cuDNN's: %s", first_line(error))
            self._mode = dataclasses.replace(self._mode, kernels="reference")
            self._fitting_sizes = {}
            yield from self._logits(features)

    def attention(self, features: Features, row: int) -> Float[np.ndarray, "ctx qst"]:
        batch = _batch(features, np.array([row]), self.shapes[-1])
        return np.asarray(self._attention(self._weights, batch, self._mode)[0], np.float32)

    def warm_up(self, features: Features) -> None:
        list(self.logits(features))  # Settles whether cuDNN's attention works.
        jobs = [(shape, size) for shape in self.shapes for size in self._sizes(shape)]
        for shape, size in progress_bar(jobs, "Compiling", unit=" programs"):
            self._lower(features, shape, self._size_that_fits(features, shape, size)).compile()

    def _logits(self, features: Features) -> Iterator[tuple[int, WindowLogits]]:
        running: deque[tuple[np.ndarray, tuple[Array, Array]]] = deque()

        def collected(leave: int) -> Iterator[tuple[int, WindowLogits]]:
            while len(running) > leave:
                rows, output = running.popleft()
                for row, start, end in zip(rows, *jax.device_get(output), strict=False):
                    length = features.context_lengths[row]
                    yield row, WindowLogits(start[:length], end[:length])

        for rows, shape, size in self._batches(features):
            batch = _batch(features, fill(rows, size), shape)
            if running and (other_work := pause.get()):
                yield from collected(leave=0)
                other_work()
            running.append((rows, self._pointers(self._weights, batch, self._mode)))
            yield from collected(leave=_BATCHES_IN_FLIGHT)
        yield from collected(leave=0)

    def _batches(self, features: Features) -> Iterator[tuple[Int[np.ndarray, "row"], Shape, int]]:
        lengths = features.context_lengths
        if features.separators:
            lengths = lengths + features.question_lengths + features.separators
        buckets = assign_buckets(lengths, features.question_lengths, self.shapes)
        rows_of = {self.shapes[at]: np.flatnonzero(buckets == at) for at in np.unique(buckets)}
        wanted = {shape: self._size_for(shape, len(rows)) for shape, rows in rows_of.items()}
        if self._hardware.memory and len(new := wanted.items() - self._fitting_sizes.keys()) > 1:
            with ThreadPoolExecutor() as pool:  # Finding what fits compiles it.
                list(pool.map(lambda job: self._size_that_fits(features, *job), new))
        for shape, rows in rows_of.items():
            # Where filler is cheap or the job is long, it costs less than compiling a small batch.
            is_short = self._pays_for_filler and len(rows) < _MANY_BATCHES * wanted[shape]
            while len(rows):
                size = self._size_for(shape, len(rows)) if is_short else wanted[shape]
                size = self._size_that_fits(features, shape, size)
                yield rows[:size], shape, size
                rows = rows[size:]

    def _size_for(self, shape: Shape, rows: int) -> int:
        """Choose the largest batch that would not have too many filler rows."""
        least = _LEAST_FILLED[self._pays_for_filler]
        return next(size for size in self._sizes(shape) if rows > int(least * size))

    def _sizes(self, shape: Shape) -> list[int]:
        tokens = _CPU_BATCH_TOKENS if self._hardware.is_cpu else _ACCELERATOR_BATCH_TOKENS
        full = max(1, tokens // shape.context)
        return sorted({full, min(full, _MIDDLE_BATCH), 1}, reverse=True)

    def _size_that_fits(self, features: Features, shape: Shape, wanted: int) -> int:
        size = self._fitting_sizes.get((shape, wanted))
        if size is None:
            size = wanted
            while size > 1 and self._hardware.memory:
                program = compiled_if_it_fits(self._lower(features, shape, size))
                if program and peak_bytes(program) <= self._hardware.usable_memory:
                    break
                size //= 2
            self._fitting_sizes[shape, wanted] = size
        return size

    def _lower(self, features: Features, shape: Shape, size: int) -> Any:
        batch = _batch(features, features.filler_rows(size), shape)
        return self._pointers.lower(self._weights, batch, self._mode)


def _batch(features: Features, rows: Int[np.ndarray, "batch"], shape: Shape) -> Batch:
    """Build a batch, fetching vectors on the host so that no program depends on their number."""
    return features.batch(rows, shape).with_vectors(features.vectors)
