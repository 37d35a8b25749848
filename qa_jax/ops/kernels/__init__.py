"""Pallas kernels for NVIDIA GPUs, on the Triton backend. An op imports its own once it is chosen."""
