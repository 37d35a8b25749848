"""Long contexts as overlapping windows. One window of one example is one row of a batch."""

from typing import NamedTuple

import numpy as np
from jaxtyping import Int


class Windows(NamedTuple):
    """Token ranges within each row's context, in order of example."""

    example: Int[np.ndarray, "row"]
    start: Int[np.ndarray, "row"]
    stop: Int[np.ndarray, "row"]
    # Of the windows that hold a token, one alone may start an answer on it.
    owned_start: Int[np.ndarray, "row"]
    owned_stop: Int[np.ndarray, "row"]


def cut_windows(
    lengths: Int[np.ndarray, "example"],
    size: int | Int[np.ndarray, "example"],
    overlap: int,
    max_answer: int,
) -> Windows:
    """Windows of at most `size` tokens. An empty context gets one empty window."""
    size = np.broadcast_to(size, lengths.shape)
    shared = np.where(overlap < size, overlap, size // 2)  # A long question may leave little room.
    stride = size - shared
    counts = 1 + np.maximum(0, -(-(lengths - size) // stride))
    example = np.repeat(np.arange(len(lengths)), counts)
    number = np.arange(len(example)) - (np.cumsum(counts) - counts)[example]
    size, shared, stride = size[example], shared[example], stride[example]
    start = number * stride
    stop = np.minimum(start + size, lengths[example])
    # Ownership changes mid-overlap, or earlier if an answer would otherwise be cut short.
    handover = np.minimum(shared // 2, shared - max_answer + 1).clip(min=0)
    owned_start = np.where(number == 0, 0, start + handover)
    owned_stop = np.where(number == counts[example] - 1, stop, start + stride + handover)
    return Windows(example, start, stop, owned_start, owned_stop)


def label_windows(
    windows: Windows, spans: Int[np.ndarray, "example 2"]
) -> Int[np.ndarray, "row 2"]:
    """Each row's start and end position, or the no-answer slot where it lacks the answer."""
    first, last = spans[windows.example].T
    whole = (windows.start <= first) & (last < windows.stop)
    # An answer longer than the overlap may be whole in no window; its start's owner gets a part.
    owned = (windows.owned_start <= first) & (first < windows.owned_stop)
    positions = np.stack([first, np.minimum(last, windows.stop - 1)], 1) - windows.start[:, None]
    return np.where((whole | owned)[:, None], positions + 1, 0).astype(np.int32)
