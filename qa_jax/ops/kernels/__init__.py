"""Pallas kernels for NVIDIA GPUs, on the Triton backend. Each is imported once it is chosen."""
