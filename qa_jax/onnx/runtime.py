"""ONNX Runtime, with the settings that keep it private and right on any processor."""

import os
from pathlib import Path
from typing import Any

from qa_jax.errors import needing_extra

_SLOWER_FUSIONS = ["SkipLayerNormFusion"]  # It takes several times as long as its parts.


def import_onnx_runtime() -> Any:
    """Import ONNX Runtime with telemetry off, unless the user chose. It looks only on import."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with needing_extra("onnx", "an ONNX export"):
        import onnxruntime
    return onnxruntime


def open_session(graph: Path, threads: int) -> Any:
    onnxruntime = import_onnx_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Without VNNI, its quickest product of bytes saturates. Other processors ignore this.
    options.add_session_config_entry("session.x64quantprecision", "1")
    return onnxruntime.InferenceSession(
        graph, options, ["CPUExecutionProvider"], disabled_optimizers=_SLOWER_FUSIONS
    )
