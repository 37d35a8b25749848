"""Kernels for a CPU, in C++ through `jax.ffi`. Each shares a batch's rows between the cores."""
