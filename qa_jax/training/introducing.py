"""What a run says of its devices as it starts, and of any that it cannot use."""

import logging
import math
import os
import socket
import zlib
from collections.abc import Callable
from pathlib import Path

import jax
import numpy as np

from qa_jax.config import Config, TrainConfig
from qa_jax.config.recipes import shipped_recipes
from qa_jax.ops.hardware import Hardware, present_hardware
from qa_jax.training.devices import from_every_host

log = logging.getLogger(__name__)

_DEVICE_FILES = Path("/dev")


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


def advise_on_a_cpu(recipe: Config, hardware: Hardware) -> Callable[[float], None] | None:
    """Where a recipe for a GPU meets a CPU, name those that were made for one.

    That comes before any download. The function returned says how long the run will take.
    """
    stem = recipe.origin.path.removesuffix(".py") if recipe.origin else None
    quicker = [name for name in (f"{stem}_cpu", f"{stem}_small") if name in shipped_recipes()]
    if not (hardware.is_cpu and quicker):
        return None
    advice = f"{' or '.join(f'--config {name}' for name in quicker)} is quicker on a CPU"
    log.warning("The recipe %s was made for a GPU, and this run has none; %s", stem, advice)

    def forecast(seconds: float) -> None:
        hours, minutes = divmod(math.ceil(seconds / 60), 60)
        log.warning(
            "At this speed, training will take %d h %d min more; %s", hours, minutes, advice
        )

    return forecast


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
