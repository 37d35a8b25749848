"""The devices and hosts of a run: placing arrays on them, agreeing, and describing them."""

import logging
import os
import socket
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import jax
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from qa_jax.config import TrainConfig
from qa_jax.ops.hardware import Hardware, present_hardware
from qa_jax.training.step import AXIS, training_mode

log = logging.getLogger(__name__)

_DEVICE_FILES = Path("/dev")


def replicate(tree: Any, build: Callable[[Any], Any] = lambda tree: tree) -> Any:
    """Place `build(tree)` as the step returns arrays. Any other placing would compile it again.

    A program gives each of its results a buffer of its own, as donating them needs.
    """
    mesh = Mesh(np.array(jax.local_devices()), (AXIS,))
    return jax.jit(build, out_shardings=NamedSharding(mesh, PartitionSpec()))(tree)


def from_every_host(values: Any) -> np.ndarray:
    """Stack an array from each host. Every host must call this at the same point."""
    if jax.process_count() == 1:
        return np.asarray(values)[None]
    return multihost_utils.process_allgather(np.asarray(values))


def on_every_host(is_true: bool) -> bool:
    return bool(from_every_host(is_true).all())


def share_of(batch: int) -> int:
    """Count the rows that each device takes."""
    return -(-batch // jax.device_count())


def is_lead_host() -> bool:
    """Say whether this is the one host that writes logs and checkpoints."""
    return jax.process_index() == 0


def describe_devices() -> str:
    hosts = f" on {jax.process_count()} hosts" if jax.process_count() > 1 else ""
    hardware = present_hardware()
    cores = f" with {hardware.cores} core{'s' * (hardware.cores > 1)}" * hardware.is_cpu
    return f"{jax.device_count()} x {hardware.name}{cores}{hosts}"


def log_devices(hardware: Hardware, config: TrainConfig) -> None:
    mode = training_mode(config, hardware)
    dtype, products = mode.dtype, " with bfloat16 products" * mode.rounds_products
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
