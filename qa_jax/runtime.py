"""Process-wide settings. Commands make them; importing the library never does."""

import os
import sys

from qa_jax.files import cache_folder

_XLA_FLAGS = {
    # Autotuning Triton's matrix products takes minutes on these programs.
    "xla_gpu_enable_triton_gemm": "false",
    # Merging the context's products with the question's copies both, and saves no launch.
    "xla_gpu_dot_merger_threshold_mb": "0",
}


def configure_jax(*, reserve_gpu_memory: bool = False) -> None:
    """Call before JAX first touches a device. Settings that the user has made are kept.

    JAX reserves 75% of a card, which spares training from fragmentation but is rude otherwise.
    """
    import jax

    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if not reserve_gpu_memory:
        os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # glibc can keep a CPU step's working memory only for the main thread.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    set_xla_flags()
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)


def set_xla_flags() -> None:
    """All but those that the user has set."""
    flags = os.environ.get("XLA_FLAGS", "")
    ours = (f"--{name}={value}" for name, value in _XLA_FLAGS.items() if name not in flags)
    os.environ["XLA_FLAGS"] = " ".join([flags, *ours]).strip()
