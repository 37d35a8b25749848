"""The training step under pmap, compiled for each bucket in micro-batches that fit the device."""

import functools
import logging
import math
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Array
from tqdm import tqdm

from qa_jax.config import Config, EncoderLayout
from qa_jax.data.batching.batch import Shape
from qa_jax.errors import UserError, first_line
from qa_jax.models.pure import PureReader
from qa_jax.ops.dispatch import Plan
from qa_jax.ops.hardware import Hardware, compiled_if_it_fits, peak_bytes
from qa_jax.runtime import keep_working_memory, usable_cores
from qa_jax.training import devices
from qa_jax.training.loader import Loader, MicroBatches
from qa_jax.training.state import TrainState
from qa_jax.training.step import AXIS, Inputs, Metrics, Signals, Step, make_step

log = logging.getLogger(__name__)

_SECONDS_PER_LINE = 30
_MOST_CPU_ACTIVATIONS = 12 * 10**6  # Tokens x width x layers. The step keeps about 1 GB for them.
_CORES_FOR_TRAINING = 2  # The loop and the loader.


class ParallelStep:
    """The step under pmap. The state has no device axis, so it suits any number of devices."""

    def __init__(self, step: Step) -> None:
        self._step = jax.pmap(
            step, AXIS, in_axes=(None, None, 0, 0), out_axes=None, donate_argnums=0
        )

    def __call__(
        self, state: TrainState, vectors: Array, inputs: Inputs, signals: Signals
    ) -> tuple[TrainState, Metrics]:
        state, metrics = self._step(state, vectors, inputs, _on_each_device(signals))
        if jax.default_backend() == "cpu":
            # A step whose inputs are late runs on another thread, where malloc cannot keep its
            # memory. Unless it is awaited, it makes the next one late too, and so on for ever.
            jax.block_until_ready(metrics.loss)
        return state, metrics

    def lower(self, state: TrainState, vectors: Array, inputs: Inputs) -> Any:
        """Trace the step. Compiling the result also serves later calls with these shapes."""
        return self._step.lower(state, vectors, inputs, _on_each_device(Signals(0, 0, 0)))


class CompiledSteps:
    """The step's program for each bucket. An accelerator starts with the longest, which fits all.

    The others follow side by side in the background. All are compiled first on a CPU, which has no
    cores to spare; on several hosts, which must run the same program at each step; and under a time
    limit, which the longest bucket's slow steps would use up.
    """

    def __init__(
        self,
        reader: PureReader,
        config: Config,
        hardware: Hardware,
        plan: Plan,
        loader: Loader,
        shapes: Sequence[Shape],
        placed: tuple[TrainState, Array],
    ) -> None:
        self.splits: dict[Shape, MicroBatches] = {}  # Of the buckets that are ready.
        self._hardware, self._loader = hardware, loader
        self._most_rows = functools.partial(most_rows, config, reader.words.encoder, hardware)
        self._placed = placed
        is_alone = jax.process_count() == 1
        waits_for_all = hardware.is_cpu or not is_alone or config.train.time_limit
        first = shapes if waits_for_all else [max(shapes)]
        self._tracing, self._is_over = threading.Lock(), False
        self.take_step = ParallelStep(make_step(reader, config, hardware, plan))
        try:
            self._compile_in_view(first)
        except Exception as error:
            uses_kernels = hardware.has_tensor_kernels and config.train.kernels != "reference"
            if isinstance(error, UserError) or not (uses_kernels and is_alone):
                raise
            log.warning("Using plain XLA, as the step cannot be built: %s", first_line(error))
            plain = config.with_settings({"train.kernels": "reference"})
            self.take_step = ParallelStep(make_step(reader, plain, hardware))
            self._compile_in_view(first)
        # The first step takes the state itself.
        self._placed = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), placed
        )
        self._later = [shape for shape in shapes if shape not in first]
        self._background = threading.Thread(target=self._compile_the_rest)

    def __enter__(self) -> None:
        self._background.start()

    def __exit__(self, *_: object) -> None:
        self._is_over = True  # XLA cannot be interrupted, so Python waits at exit for any begun.

    def wait(self) -> None:
        """Wait until every bucket is compiled."""
        self._background.join()

    def _compile_in_view(self, shapes: Sequence[Shape]) -> None:
        lengths, began = ", ".join(str(shape.context) for shape in shapes), time.monotonic()
        log.info("Compiling the step for %s tokens", lengths)
        over = threading.Event()

        def keep_talking() -> None:
            while not over.wait(_SECONDS_PER_LINE):
                waited = tqdm.format_interval(time.monotonic() - began)
                log.info("Still compiling, after %s", waited)

        threading.Thread(target=keep_talking, daemon=True).start()
        try:
            self._compile(shapes)
        finally:
            over.set()
        log.info("Compiled in %.0f s", time.monotonic() - began)

    def _compile_the_rest(self) -> None:
        with ThreadPoolExecutor(max(1, usable_cores() - _CORES_FOR_TRAINING)) as pool:
            pool.map(self._compile_in_background, self._later)

    def _compile_in_background(self, shape: Shape) -> None:
        try:
            self._compile([shape])
            log.info("Compiled the step for %d tokens", shape.context)
        except CancelledError:
            pass
        except Exception as error:
            log.warning("The bucket of %d tokens is left out: %s", shape.context, first_line(error))

    def _compile(self, shapes: Sequence[Shape]) -> None:
        def lower(shape: Shape, split: MicroBatches) -> Any:
            with self._tracing:  # Each thread that traces takes the GIL from the loop.
                if self._is_over:
                    raise CancelledError
                return self.take_step.lower(*self._placed, self._loader.filler(shape, split))

        share = devices.share_of(self._loader.sampler.batch_size)
        fitted = fit_buckets(lower, {s: self._most_rows(s) for s in shapes}, share, self._hardware)
        self.splits |= {shape: fit.split for shape, fit in fitted.items()}


def most_rows(
    config: Config, encoder: EncoderLayout | None, hardware: Hardware, shape: Shape
) -> int:
    """Limit a micro-batch. A CPU has no memory of its own to fit, so it is kept to a laptop's."""
    if not (hardware.is_cpu and encoder and config.model.trains_encoder):
        return config.train.batch_size
    fitting = _MOST_CPU_ACTIVATIONS // (sum(shape) * encoder.width * encoder.layers)
    return min(config.train.batch_size, max(fitting, hardware.cores))


class Fitted(NamedTuple):
    split: MicroBatches
    program: Any  # As JAX compiled it.


def fit_buckets(
    lower: Callable[[Shape, MicroBatches], Any],
    limits: Mapping[Shape, int],
    share: int,
    hardware: Hardware,
) -> dict[Shape, Fitted]:
    """Compile each bucket's step at its limit of rows, and again at fewer until it fits.

    The update stays the same, since a row's loss and dropout do not depend on the rows beside it.
    On a CPU, malloc is then told to keep that much memory between steps.
    """
    fitted = {}
    waiting = {shape: MicroBatches.of(share, rows, hardware) for shape, rows in limits.items()}
    while waiting:
        with ThreadPoolExecutor(usable_cores()) as pool:  # Tracing holds the GIL; XLA does not.
            programs = list(
                pool.map(compiled_if_it_fits, (lower(*item) for item in waiting.items()))
            )
        for (shape, split), program in zip(list(waiting.items()), programs, strict=True):
            rows = int(devices.from_every_host(_rows_that_fit(program, split.rows, hardware)).min())
            if rows == split.rows:
                fitted[shape] = Fitted(waiting.pop(shape), program)
            elif rows:
                waiting[shape] = MicroBatches.of(share, rows, hardware)
                log.info(
                    "To fit in memory, the bucket of %d tokens takes %d micro-batches of %d rows",
                    shape.context,
                    *waiting[shape],
                )
            else:
                raise UserError(
                    f"one row of {shape.context} tokens does not fit in the memory of this "
                    f"{hardware.name}; lower data.window, or use a smaller model"
                )
    if hardware.is_cpu:
        sizes = (fit.program.memory_analysis().temp_size_in_bytes for fit in fitted.values())
        keep_working_memory(max(sizes))
    return fitted


def _rows_that_fit(program: Any, rows: int, hardware: Hardware) -> int:
    if program is None:
        return rows // 2
    if peak_bytes(program) <= hardware.usable_memory:
        return rows
    memory = program.memory_analysis()
    room = max(0, hardware.usable_memory - memory.argument_size_in_bytes)
    return min(rows - 1, max(1, math.floor(rows * room / max(1, memory.temp_size_in_bytes))))


def _on_each_device(signals: Sequence[float]) -> Signals:
    return Signals(*(np.full(jax.local_device_count(), value, np.float32) for value in signals))
