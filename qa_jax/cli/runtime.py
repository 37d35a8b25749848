"""Process-wide settings. Commands make them; importing the library never does."""

import os
import sys

from qa_jax.files import cache_folder


def configure_jax() -> None:
    """Call before JAX first touches a device. Settings that the user has made are kept."""
    import jax

    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    # glibc can keep a CPU step's working memory only for the main thread.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    flags = os.environ.get("XLA_FLAGS", "")
    # Autotuning Triton's matrix products takes minutes on these programs.
    if "xla_gpu_enable_triton_gemm" not in flags:
        os.environ["XLA_FLAGS"] = f"{flags} --xla_gpu_enable_triton_gemm=false".strip()
    if not jax.config.values["jax_compilation_cache_dir"]:
        jax.config.update("jax_compilation_cache_dir", str(cache_folder() / "xla"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.1)
