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
    """Cut contexts into windows of at most `size` tokens. An empty one gets one empty window."""
    size = np.broadcast_to(size, lengths.shape)
    shared = np.where(overlap < size, overlap, size // 2)  # A long question may leave little room.
    stride = size - shared
    counts = 1 + np.maximum(0, -(-(lengths - size) // stride))
    example, number = _numbered_repeats(counts)
    size, shared, stride = size[example], shared[example], stride[example]
    start = number * stride
    stop = np.minimum(start + size, lengths[example])
    # Ownership changes mid-overlap, or earlier if an answer would otherwise be cut short.
    handover = np.minimum(shared // 2, shared - max_answer + 1).clip(min=0)
    owned_start = np.where(number == 0, 0, start + handover)
    owned_stop = np.where(number == counts[example] - 1, stop, start + stride + handover)
    return Windows(example, start, stop, owned_start, owned_stop)


def label_windows(
    windows: Windows, answers: Int[np.ndarray, "answer 3"]
) -> Int[np.ndarray, "row held 2"]:
    """Return the start and end position of each answer that a row holds, and then -1.

    `answers` are as `Corpus.answers` gives them. A row that holds none gets the no-answer slot.
    """
    low, high = (answers[:, 0].searchsorted(windows.example, side) for side in ("left", "right"))
    row, number = _numbered_repeats(high - low)
    _, first, last = answers[low[row] + number].T
    _, start, stop, owned_start, owned_stop = (edges[row] for edges in windows)
    whole = (start <= first) & (last < stop)
    # An answer longer than the overlap may be whole in no window; its start's owner gets a part.
    owned = (owned_start <= first) & (first < owned_stop)
    held = whole | (owned & ~np.isin(row, row[whole]))
    positions = np.stack([first, np.minimum(last, stop - 1)], 1) - start[:, None] + 1

    counts = np.bincount(row[held], minlength=len(windows.example))
    labels = np.full((len(counts), counts.max(initial=1), 2), -1, np.int32)
    labels[:, 0] = 0
    labels[_numbered_repeats(counts)] = positions[held]
    return labels


def _numbered_repeats(
    counts: Int[np.ndarray, "item"],
) -> tuple[Int[np.ndarray, "repeat"], Int[np.ndarray, "repeat"]]:
    """Repeat each item as often as its count says, and number its repeats."""
    item = np.repeat(np.arange(len(counts)), counts)
    return item, np.arange(len(item)) - (np.cumsum(counts) - counts)[item]
