"""ONNX Runtime, with the settings that keep it private and right on any processor."""

import logging
import os
from pathlib import Path
from typing import Any

import numpy as np

from qa_jax.errors import needing_extra

log = logging.getLogger(__name__)

_SLOWER_FUSIONS = ["SkipLayerNormFusion"]  # It takes several times as long as its parts.
# The model y = MatMulInteger(uint8 a, int8 b), serialised, since answering has no onnx package.
_PRODUCT = bytes.fromhex(
    "08083a400a1a0a01610a0162120179220d4d61744d756c496e74656765723a001201675a090a0161"
    "12040a0208025a090a016212040a02080362090a017912040a02080642040a001011"
)


def import_onnx_runtime() -> Any:
    """Import ONNX Runtime with telemetry off, unless the user chose. It looks only on import."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    with needing_extra("onnx", "an ONNX export"):
        import onnxruntime
    return onnxruntime


def open_session(graph: Path, threads: int) -> Any:
    """Open a graph. Its signed weights become unsigned, at half the speed, only where need be."""
    if _saturates():
        try:
            return _session(graph, threads, unsigned=True)
        except Exception:  # It cannot convert a weight that is used twice, as old exports' are.
            log.warning("%s is less exact on this processor; export its reader again", graph)
    return _session(graph, threads)


def _saturates() -> bool:
    """Tell whether products of unsigned and signed bytes overflow here, as they do without VNNI."""
    inputs = {"a": np.full((4, 64), 255, np.uint8), "b": np.full((64, 16), 127, np.int8)}
    return bool((_session(_PRODUCT, 1).run(None, inputs)[0] != 64 * 255 * 127).any())


def _session(graph: Path | bytes, threads: int, *, unsigned: bool = False) -> Any:
    onnxruntime = import_onnx_runtime()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 4  # Errors are raised too.
    options.add_session_config_entry("session.x64quantprecision", str(int(unsigned)))
    return onnxruntime.InferenceSession(
        graph, options, ["CPUExecutionProvider"], disabled_optimizers=_SLOWER_FUSIONS
    )
