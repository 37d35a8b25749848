"""Keeping a step's working memory from one step to the next, on a CPU."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.
# Memory that is kept can fragment, which only a small model can afford.
_MOST_KEPT_BYTES = 2**31 - 1


def keep_working_memory(size: int) -> None:
    """glibc returns large blocks to the system at once, and each step faults them in again."""
    if size <= _MOST_KEPT_BYTES and platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, _MOST_KEPT_BYTES)
