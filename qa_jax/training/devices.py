"""The step across devices and hosts. This is the only use of pmap."""

import logging
import os
import socket
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec
from jaxtyping import Array

from qa_jax.config import TrainConfig
from qa_jax.ops.hardware import Hardware, present_hardware
from qa_jax.training.state import TrainState
from qa_jax.training.step import AXIS, Inputs, Metrics, Signals, Step

log = logging.getLogger(__name__)

_DEVICE_FILES = Path("/dev")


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

    def lower(self, state: TrainState, vectors: Array, inputs: Inputs) -> Any:
        """Compiling the result also compiles the step for later calls with these shapes."""
        return self._step.lower(state, vectors, inputs, _on_each_device(Signals(0, 0, 0)))


def replicate(tree: Any) -> Any:
    """Placed as the step returns it. Any other placing would compile the step a second time."""
    mesh = Mesh(np.array(jax.local_devices()), (AXIS,))
    # Through fresh host copies, since two donated leaves must not share a buffer.
    return jax.device_put(jax.tree.map(np.array, tree), NamedSharding(mesh, PartitionSpec()))


def from_every_host(values: Any) -> np.ndarray:
    """An array from each host, stacked. Every host must call this at the same point."""
    if jax.process_count() == 1:
        return np.asarray(values)[None]
    return multihost_utils.process_allgather(np.asarray(values))


def least_among_hosts(value: int) -> int:
    return int(from_every_host(value).min())


def share_of(batch: int) -> int:
    """The rows that each device takes."""
    return -(-batch // jax.device_count())


def is_lead_host() -> bool:
    """The one host that writes logs and checkpoints."""
    return jax.process_index() == 0


def wait_for_hosts(reason: str) -> None:
    if jax.process_count() > 1:
        multihost_utils.sync_global_devices(reason)


def describe_devices() -> str:
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    hardware = present_hardware()
    cores = f" with {hardware.cores} core{'s' * (hardware.cores > 1)}" * hardware.is_cpu
    return f"{jax.device_count()} x {hardware.name}{cores}{hosts}"


def introduce(hardware: Hardware, config: TrainConfig) -> None:
    dtype = hardware.compute_dtype(config.precision)
    rounds = hardware.training_in(config.precision).rounds_products and config.kernels == "auto"
    products = " with bfloat16 products" * rounds
    log.info("Devices: %s, computing in %s%s", describe_devices(), dtype, products)
    if hardware.is_cpu and not hardware.lanes:
        log.warning(
            "The CPU kernels were not built, so training uses XLA's slower forms. "
            "Install a C++ compiler, and then install qa_jax again"
        )
    warn_of_idle_gpus(hardware)


def warn_of_idle_gpus(hardware: Hardware) -> None:
    machine = np.uint32(zlib.crc32(socket.gethostname().encode()))
    processes_here = int((from_every_host(machine) == machine).sum())
    visible, used = _visible_gpus(), processes_here * jax.local_device_count()
    if hardware.is_cpu and visible:
        log.warning(
            "This machine has an NVIDIA GPU, but JAX cannot use it. Install the GPU stack with "
            "`pip install -r requirements.txt`, and check JAX_PLATFORMS and CUDA_VISIBLE_DEVICES"
        )
    elif used < visible:
        log.warning(
            "Training uses %d of this machine's %d GPUs. Under Slurm or MPI, JAX gives each "
            "process one GPU, so start a process for each",
            used,
            visible,
        )


def _visible_gpus() -> int:
    installed = len(list(_DEVICE_FILES.glob("nvidia[0-9]*")))
    chosen = os.environ.get("CUDA_VISIBLE_DEVICES")
    if chosen is None:
        return installed
    return min(installed, sum(name not in ("", "-1") for name in chosen.split(",")))


def _on_each_device(signals: Sequence[float]) -> Signals:
    return Signals(*(np.full(jax.local_device_count(), value, np.float32) for value in signals))
