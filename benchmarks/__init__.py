"""Measuring scripts and the PyTorch baseline. Not installed; see docs/performance.md."""

import os

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # The peers import ONNX Runtime themselves.
