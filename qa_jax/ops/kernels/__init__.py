"""Pallas kernels for NVIDIA GPUs, on the Triton backend. Only their ops import them."""
