"""The step's programs, one for each bucket, and when each is compiled."""

import logging
import threading
import time
from collections.abc import Sequence
from concurrent.futures import CancelledError, ThreadPoolExecutor
from typing import Any

import jax
from jaxtyping import Array
from tqdm import tqdm

from qa_jax.config import Config
from qa_jax.data.batching.batch import Shape
from qa_jax.errors import UserError, first_line
from qa_jax.models.pure import PureReader
from qa_jax.ops.hardware import Hardware
from qa_jax.runtime import usable_cores
from qa_jax.training import devices
from qa_jax.training.loader import Loader
from qa_jax.training.memory import Split, fit_buckets
from qa_jax.training.state import TrainState
from qa_jax.training.step import make_step

log = logging.getLogger(__name__)

_SECONDS_PER_LINE = 30
_CORES_FOR_TRAINING = 2  # The loop and the loader.


class Programs:
    """On an accelerator, training starts once the longest bucket, which holds any row, is compiled.

    The others follow side by side in the background. All are compiled first on a CPU, which has no
    cores to spare; on several hosts, which must run the same program at each step; and under a time
    limit, which the longest bucket's slow steps would use up.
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
        waits_for_all = hardware.is_cpu or not is_alone or config.train.time_limit
        first = shapes if waits_for_all else [max(shapes)]
        self._tracing, self._is_over = threading.Lock(), False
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
        self._later = [shape for shape in shapes if shape not in first]
        self._background = threading.Thread(target=self._compile_the_rest)

    def __enter__(self) -> None:
        self._background.start()

    def __exit__(self, *_: object) -> None:
        self._is_over = True  # XLA cannot be interrupted, so Python waits at exit for any begun.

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
        def lower(shape: Shape, split: Split) -> Any:
            with self._tracing:  # Each thread that traces takes the GIL from the loop.
                if self._is_over:
                    raise CancelledError
                return self.take_step.lower(*self._placed, self._loader.filler(shape, split))

        share, rows = (
            devices.share_of(self._loader.sampler.batch_size),
            self._config.train.batch_size,
        )
        fitted = fit_buckets(lower, shapes, share, rows, self._hardware, devices.least_among_hosts)
        self.splits |= {shape: fit.split for shape, fit in fitted.items()}
