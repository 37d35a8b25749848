"""The step across devices and hosts. This is the only use of pmap."""

import logging
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import jax
import joblib
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from qa_jax.ops.forms import on_cpu
from qa_jax.training.allocator import keep_working_memory
from qa_jax.training.step import AXIS, Inputs, Metrics, Signals, Step, TrainState

log = logging.getLogger(__name__)

_NVIDIA_DEVICE = Path("/dev/nvidia0")
# A larger batch is no quicker on a CPU, and a GPU's batch would exhaust a laptop's memory.
_MOST_CPU_ROWS = 32


class Layout(NamedTuple):
    """How a global batch is dealt out. Rows left over are filler."""

    hosts: int
    devices: int  # On each host.
    parts: int
    rows: int

    @classmethod
    def fitting(cls, global_batch: int, most_rows: int) -> "Layout":
        """On fewer devices than a run began with, it takes more parts and gives the same update."""
        if on_cpu():
            most_rows = min(most_rows, _MOST_CPU_ROWS)
        per_device = -(-global_batch // jax.device_count())
        parts = -(-per_device // most_rows)
        return cls(jax.process_count(), jax.local_device_count(), parts, -(-per_device // parts))


class ParallelStep:
    """State goes in and out without a device axis, so a checkpoint suits any number of devices."""

    def __init__(self, step: Step) -> None:
        self._step = jax.pmap(
            step, AXIS, in_axes=(None, None, 0, 0), out_axes=None, donate_argnums=0
        )

    def __call__(
        self, state: TrainState, vectors: Array, inputs: Inputs, signals: Signals
    ) -> tuple[TrainState, Metrics]:
        return self._step(state, vectors, inputs, _on_each_device(signals))

    def compile(self, state: TrainState, vectors: Array, buckets: Iterable[Inputs]) -> list[Any]:
        """All buckets side by side. Tracing holds the GIL, but XLA does not."""
        signals = _on_each_device(Signals(0, 0, 0))
        with ThreadPoolExecutor(joblib.cpu_count()) as pool:
            lowered = (self._step.lower(state, vectors, inputs, signals) for inputs in buckets)
            programs = list(pool.map(lambda program: program.compile(), lowered))
        if on_cpu():
            keep_working_memory(max(p.memory_analysis().temp_size_in_bytes for p in programs))
        return programs


def replicate(tree: Any) -> Any:
    """Placed as the step returns it. Any other placing would compile the step a second time."""
    mesh = Mesh(np.array(jax.local_devices()), (AXIS,))
    # Through fresh host copies, since two donated leaves must not share a buffer.
    return jax.device_put(jax.tree.map(np.array, tree), NamedSharding(mesh, PartitionSpec()))


def first_replica(tree: Any) -> Any:
    return jax.tree.map(lambda array: array.addressable_data(0), tree)


def is_lead_host() -> bool:
    """The one host that writes logs and checkpoints."""
    return jax.process_index() == 0


def wait_for_hosts(reason: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(reason)


def describe_devices() -> str:
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    return f"{jax.device_count()} x {jax.local_devices()[0].device_kind}{hosts}"


def warn_of_unused_gpu() -> None:
    if on_cpu() and _NVIDIA_DEVICE.exists():
        log.warning(
            "This machine has an NVIDIA GPU, but JAX cannot use it. Install the GPU stack with "
            "`pip install -r requirements.txt`, and check JAX_PLATFORMS and CUDA_VISIBLE_DEVICES"
        )


def _on_each_device(signals: Sequence[float]) -> Signals:
    return Signals(*(np.full(jax.local_device_count(), value, np.float32) for value in signals))
