"""The process-wide settings, which commands make and importing does not.

Training from Python sets XLA's flags, and on a CPU also malloc's.
"""

import contextlib
import ctypes
import functools
import glob
import logging
import os
import platform
import re
import sys
import warnings
from pathlib import Path
from typing import Any

from qa_jax.files import cache_folder

log = logging.getLogger(__name__)

# Autotuning Triton's matrix products takes minutes on these programs.
NO_AUTOTUNING = {"xla_gpu_enable_triton_gemm": False}
# Merging the context's products with the question's copies both, and saves no launch.
_XLA_FLAGS = {**NO_AUTOTUNING, "xla_gpu_dot_merger_threshold_mb": 0}
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.
# Memory that is kept can fragment, which only a small model can afford.
_MOST_KEPT_BYTES = 2**31 - 1
_UNREADABLE_ENTRY = re.compile(r"Error reading persistent compilation cache entry for '(.+?)'")


def configure_jax(*, reserve_gpu_memory: bool = False) -> None:
    """Set JAX up, before it first touches a device. The user's flags and cache are kept.

    JAX reserves 75% of a card, which spares training from fragmentation but is rude otherwise.
    """
    import jax

    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if not reserve_gpu_memory:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # XLA's count of cores follows `taskset`, but not a container's quota.
    os.environ.setdefault("PJRT_NPROC", str(usable_cores()))
    # glibc can keep a CPU step's working memory only for the main thread.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    # On several hosts it would swallow any SIGTERM that comes before the first step.
    jax.config.update("jax_enable_preemption_service", False)
    set_xla_flags()
    logging.getLogger("jax._src.xla_bridge").addFilter(_without_traceback)
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
    _repair_as_needed(Path(jax.config.values["jax_compilation_cache_dir"]))


@functools.cache
def usable_cores() -> int:
    """Count the cores that `taskset` and a container's quota allow."""
    import joblib

    return joblib.cpu_count()


def set_xla_flags() -> None:
    """Add our XLA flags, except those that the user has set."""
    flags = os.environ.get("XLA_FLAGS", "")
    ours = (f"--{name}={value}".lower() for name, value in _XLA_FLAGS.items() if name not in flags)
    os.environ["XLA_FLAGS"] = " ".join([flags, *ours]).strip()


def keep_working_memory(size: int) -> None:
    """Stop glibc from freeing a CPU step's memory, which the next step would fault in again."""
    if size <= _MOST_KEPT_BYTES and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT_BYTES)


def release_freed_memory() -> None:
    """Have glibc hand back what other threads have freed, which the step's could never reuse."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def _without_traceback(record: logging.LogRecord) -> bool:
    """Drop a traceback. With jax[cuda12] and no driver, JAX logs one and then uses the CPU."""
    if record.exc_info:
        record.msg, record.args = f"{record.getMessage()}: {record.exc_info[1]}", ()
        record.exc_info = None
    return True


def _repair_as_needed(cache: Path) -> None:
    """Delete cache entries that a kill has cut short, which JAX warns of but never overwrites.

    Its warning names only the function, so all of that function's entries go.
    """
    show_others = warnings.showwarning

    def show(message: Any, *details: Any, **more: Any) -> None:
        if not (found := _UNREADABLE_ENTRY.match(str(message))):
            return show_others(message, *details, **more)
        log.info("The compilation cache cannot give %s, so it is compiled again", found[1])
        with contextlib.suppress(OSError):
            for entry in cache.glob(f"{glob.escape(found[1])}-*"):
                entry.unlink()

    warnings.showwarning = show
