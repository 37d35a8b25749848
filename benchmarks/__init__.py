"""Measuring scripts and the PyTorch baseline. Not installed; see docs/performance.md."""
