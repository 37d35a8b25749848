"""Running a reader over a corpus: the one path for training's scores, eval.py and the Reader."""

import functools
import itertools
import logging
from collections import deque
from collections.abc import Iterator
from typing import Any

import jax
import numpy as np
from jaxtyping import Array, Float, Int

from qa_jax.config import Config, DataConfig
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
from qa_jax.data.text.corpus import Corpus
from qa_jax.data.vectors.vocabulary import Vocabulary
from qa_jax.errors import UserError
from qa_jax.inference.answers import Candidates
from qa_jax.inference.decoder import WindowLogits, slot_log_probabilities, span_odds
from qa_jax.inference.pausing import pause
from qa_jax.models.contract import Mode
from qa_jax.models.pure import PureReader, Weights
from qa_jax.ops.hardware import Hardware, peak_bytes

log = logging.getLogger(__name__)

_USUAL_QUESTION = 32
_SHORTEST_PAIR = 32
_CPU_BATCH_TOKENS = 2**11  # A CPU is quickest on what fits in its cache.
_ACCELERATOR_BATCH_TOKENS = 2**15
_MIDDLE_BATCH = 16
_LEAST_FILLED = {True: 0.75, False: 0.25}  # By whether it is a CPU, where filler costs as rows do.
_BATCHES_IN_FLIGHT = 2
# The commands set this for the whole process; a Reader must not.
_NO_AUTOTUNING = {"xla_gpu_enable_triton_gemm": False}


def inference_shapes(window: int, max_question: int) -> list[Shape]:
    """A ladder that the settings alone decide, so that new texts reuse compiled programs."""
    top = Shape(round_up(window, CONTEXT_MULTIPLE), round_up(max_question, QUESTION_MULTIPLE))
    rungs = [64, 128, 192, *(256 * 2**doubling for doubling in range(top.context.bit_length()))]
    usual = min(_USUAL_QUESTION, top.question)
    shapes = [Shape(length, usual if length <= 256 else top.question) for length in rungs]
    return [*(shape for shape in shapes if shape.context < top.context), top]


def pair_shapes(data: DataConfig, separators: int) -> list[Shape]:
    """For a pretrained encoder, whose cost is by the pair. The context is padded to hold it all."""
    question = round_up(data.max_question, QUESTION_MULTIPLE)
    longest = data.pair_length or data.window + data.max_question + separators
    lengths = [_SHORTEST_PAIR]
    while lengths[-1] < longest:  # Each is at most an eighth longer than the last, from 128 on.
        lengths.append(lengths[-1] + max(CONTEXT_MULTIPLE, 2 ** (lengths[-1].bit_length() - 4)))
    lengths[-1] = round_up(longest, CONTEXT_MULTIPLE)
    return [Shape(length, question) for length in lengths]


@functools.cache
def _wide_cpu_options() -> dict[str, Any]:
    """Eigen multiplies an encoder's matrices sooner than YNNPACK, where XLA offers the choice."""
    options = {"xla_cpu_experimental_ynn_fusion_type": ""}
    try:
        jax.jit(lambda: 0, compiler_options=options).lower().compile()
    except jax.errors.JaxRuntimeError:
        return {}
    return options


class Predictor:
    def __init__(self, config: Config, vocabulary: Vocabulary, hardware: Hardware) -> None:
        self.config, self.vocabulary = config, vocabulary
        encoder, data = vocabulary.table.encoder, config.data
        self.shapes = (
            pair_shapes(data, encoder.separators)
            if encoder
            else inference_shapes(data.window, data.max_question)
        )
        self.reader = forward = PureReader(config, vocabulary.table)
        self._hardware, self._fitting_sizes = hardware, dict[tuple[Shape, int], int]()
        dtype = hardware.compute_dtype(config.train.precision)
        mode = Mode(None, dtype, config.train.kernels, hardware, pair_fits_context=bool(encoder))

        options = (
            _wide_cpu_options()
            if encoder and hardware.is_cpu and dtype == np.float32
            else _NO_AUTOTUNING
        )

        def pointers(weights: Weights, batch: Batch) -> tuple[Array, Array]:
            return forward(weights, batch, mode)[:2]

        self._pointers = jax.jit(pointers, compiler_options=options)
        self._attention = jax.jit(lambda weights, batch: forward(weights, batch, mode).attention)

    def features(self, corpus: Corpus) -> Features:
        limit = self.config.data.max_question
        if len(cut := np.flatnonzero(corpus.lengths(corpus.questions) > limit)):
            log.warning(
                "%d of %d questions are cut to their first %d tokens, such as %r; "
                "data.max_question raises the limit",
                *(len(cut), len(corpus), limit, f"{corpus.examples[cut[0]].question[:50]}..."),
            )
        return Features(corpus, self.vocabulary, self.config.data, self.config.embedding)

    def candidates(self, weights: Weights, features: Features) -> Iterator[Candidates]:
        """For each example in turn."""
        logits, windows = self.logits(weights, features), features.windows
        firsts = windows.example.searchsorted(np.arange(len(features.corpus) + 1))
        longest = min(self.config.data.max_answer, int(features.context_lengths.max(initial=1)))
        for example, rows in enumerate(itertools.pairwise(firsts)):
            odds = span_odds(logits, windows, range(*rows), longest)
            if not features.question_lengths[rows[0]]:  # A blank question has no answer.
                odds[:] = -np.inf
            no_answer = slot_log_probabilities(logits, windows, range(*rows))
            yield Candidates(features.corpus, example, odds, no_answer)

    def logits(self, weights: Weights, features: Features) -> list[WindowLogits]:
        """For each row of `features`."""
        found: dict[int, WindowLogits] = {}
        running: deque[tuple[np.ndarray, tuple[Array, Array]]] = deque()

        def collect() -> None:
            rows, output = running.popleft()
            start, end = jax.device_get(output)
            if not (np.isfinite(start).all() and np.isfinite(end).all()):
                raise UserError("the reader's outputs are not finite; lower train.learning_rate")
            for at, (row, length) in enumerate(
                zip(rows, features.context_lengths[rows], strict=True)
            ):
                found[row] = WindowLogits(start[at, :length], end[at, :length])
            bar.update(len(rows))

        with progress_bar(None, "Answering", total=len(features), unit=" windows") as bar:
            for rows, shape, size in self._batches(features):
                # Vectors are fetched on the host, so that no program depends on the table's size.
                batch = features.batch(fill(rows, size), shape).with_vectors(features.vectors)
                if running and (other_work := pause.get()):
                    collect()
                    other_work()
                running.append((rows, self._pointers(weights, batch)))
                if len(running) > _BATCHES_IN_FLIGHT:
                    collect()
            while running:
                collect()
        return [found[row] for row in range(len(features))]

    def attention(
        self, weights: Weights, features: Features, row: int
    ) -> Float[np.ndarray, "token qst"]:
        """What each context token of one row attends to in the question."""
        batch = features.batch(np.array([row]), self.shapes[-1]).with_vectors(features.vectors)
        weights_by_token = np.asarray(self._attention(weights, batch)[0], np.float32)
        return weights_by_token[1 : features.context_lengths[row], : features.question_lengths[row]]

    def compile_all(self, weights: Weights, features: Features) -> None:
        """`features` may be of any text."""
        jobs = [(shape, size) for shape in self.shapes for size in self._sizes(shape)]
        for shape, size in progress_bar(jobs, "Compiling", unit=" programs"):
            rows = features.filler_rows(self._size_that_fits(features, shape, size))
            batch = features.batch(rows, shape).with_vectors(features.vectors)
            self._pointers.lower(weights, batch).compile()

    def _batches(self, features: Features) -> Iterator[tuple[Int[np.ndarray, "row"], Shape, int]]:
        """Each of the largest size that would not have too many filler rows."""
        lengths, least = features.context_lengths, _LEAST_FILLED[self._hardware.is_cpu]
        if features.separators:
            lengths = lengths + features.question_lengths + features.separators
        buckets = assign_buckets(lengths, features.question_lengths, self.shapes)
        for bucket in np.unique(buckets):
            shape, rows = self.shapes[bucket], np.flatnonzero(buckets == bucket)
            while len(rows):
                size = next(size for size in self._sizes(shape) if len(rows) > int(least * size))
                size = self._size_that_fits(features, shape, size)
                yield rows[:size], shape, size
                rows = rows[size:]

    def _sizes(self, shape: Shape) -> list[int]:
        tokens = _CPU_BATCH_TOKENS if self._hardware.is_cpu else _ACCELERATOR_BATCH_TOKENS
        full = max(1, tokens // shape.context)
        return sorted({full, min(full, _MIDDLE_BATCH), 1}, reverse=True)

    def _size_that_fits(self, features: Features, shape: Shape, wanted: int) -> int:
        size = self._fitting_sizes.get((shape, wanted))
        if size is None:
            size = wanted
            while size > 1 and self._hardware.memory:
                batch = features.batch(features.filler_rows(size), shape).with_vectors(
                    features.vectors
                )
                program = self._pointers.lower(self.reader.shapes, batch).compile()
                if peak_bytes(program) <= self._hardware.usable_memory:
                    break
                size //= 2
            self._fitting_sizes[shape, wanted] = size
        return size
