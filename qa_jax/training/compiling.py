"""The step's programs, one for each bucket, and when each is compiled."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import Any

import jax
from jaxtyping import Array
from tqdm import tqdm

from qa_jax.config import Config
from qa_jax.data.batching.batch import Shape
from qa_jax.errors import UserError, first_line
from qa_jax.models.pure import PureReader
from qa_jax.ops.hardware import Hardware
from qa_jax.training import devices
from qa_jax.training.loader import Loader
from qa_jax.training.memory import Split, fit_buckets
from qa_jax.training.state import TrainState
from qa_jax.training.step import make_step

log = logging.getLogger(__name__)

_SECONDS_PER_LINE = 30


class Programs:
    """On an accelerator, training starts once the longest bucket, which holds any row, is compiled.

    The others follow in the background. A CPU has no cores to spare for that, and several hosts
    must run the same program at each step, so those compile all of their buckets first.
    """

    def __init__(
        self,
        reader: PureReader,
        config: Config,
        hardware: Hardware,
        loader: Loader,
        shapes: Sequence[Shape],
        placed: tuple[TrainState, Array],
    ) -> None:
        self.splits: dict[Shape, Split] = {}  # Of the buckets that are ready.
        self._config, self._hardware, self._loader = config, hardware, loader
        self._placed = placed
        is_alone = jax.process_count() == 1
        first = shapes if hardware.is_cpu or not is_alone else [max(shapes)]
        self.take_step = devices.ParallelStep(make_step(reader, config, hardware))
        try:
            self._compile_in_view(first)
        except Exception as error:
            uses_kernels = hardware.has_tensor_kernels and config.train.kernels != "reference"
            if isinstance(error, UserError) or not (uses_kernels and is_alone):
                raise
            log.warning("Using plain XLA, as the step cannot be built: %s", first_line(error))
            plain = config.with_settings({"train.kernels": "reference"})
            self.take_step = devices.ParallelStep(make_step(reader, plain, hardware))
            self._compile_in_view(first)
        # The first step takes the state itself.
        self._placed = jax.tree.map(
            lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype, sharding=x.sharding), placed
        )
        self._waiting = [shape for shape in shapes if shape not in first]
        self._background = threading.Thread(target=self._compile_the_rest)

    def __enter__(self) -> None:
        self._background.start()

    def __exit__(self, *_: object) -> None:
        self._waiting.clear()  # XLA cannot be interrupted, so Python waits at exit for the last.

    def wait(self) -> None:
        """Until every bucket is compiled."""
        self._background.join()

    def _compile_in_view(self, shapes: Sequence[Shape]) -> None:
        lengths, began = ", ".join(str(shape.context) for shape in shapes), time.monotonic()
        log.info("Compiling the step for %s tokens", lengths)
        over = threading.Event()

        def keep_talking() -> None:
            while not over.wait(_SECONDS_PER_LINE):
                log.info(
                    "Still compiling, after %s", tqdm.format_interval(time.monotonic() - began)
                )

        threading.Thread(target=keep_talking, daemon=True).start()
        try:
            self._compile(shapes)
        finally:
            over.set()
        log.info("Compiled in %.0f s", time.monotonic() - began)

    def _compile_the_rest(self) -> None:
        for shape in iter(lambda: next(iter(self._waiting), None), None):
            try:
                self._compile([shape])
                log.info("Compiled the step for %d tokens", shape.context)
            except Exception as error:
                log.warning(
                    "The bucket of %d tokens is left out: %s", shape.context, first_line(error)
                )
            del self._waiting[:1]

    def _compile(self, shapes: Sequence[Shape]) -> None:
        def lower(shape: Shape, split: Split) -> Any:
            state, vectors = self._placed
            return self.take_step.lower(state, vectors, self._loader.filler(shape, split))

        share, rows = (
            devices.share_of(self._loader.sampler.batch_size),
            self._config.train.batch_size,
        )
        fitted = fit_buckets(lower, shapes, share, rows, self._hardware, devices.least_among_hosts)
        self.splits |= {shape: fit.split for shape, fit in fitted.items()}
