"""The geometry of a line chart, for the page to draw as SVG."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

_LEFT, _RIGHT, _TOP, _BOTTOM = 44, 380, 10, 190  # The plot's edges in the template's viewBox.
_MOST_POINTS = 400

Points = Sequence[tuple[float, float]]


class Chart(NamedTuple):
    title: str
    x_label: str
    lines: dict[str, Points]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    marker: float | None


def line_chart(
    title: str, x_label: str, lines: Mapping[str, Points], marker: float | None = None
) -> Chart:
    """`marker` is a value on the x axis to draw a rule at."""
    everything = np.array([point for points in lines.values() for point in points])
    x_ticks = _ticks(0, everything[:, 0].max())
    y_ticks = _ticks(everything[:, 1].min(), everything[:, 1].max())

    def x(value: float) -> float:
        return round(float(np.interp(value, (x_ticks[0], x_ticks[-1]), (_LEFT, _RIGHT))), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, (y_ticks[0], y_ticks[-1]), (_BOTTOM, _TOP))), 1)

    return Chart(
        title,
        x_label,
        {name: [(x(a), y(b)) for a, b in _thinned(points)] for name, points in lines.items()},
        [(x(tick), f"{tick:,g}") for tick in x_ticks],
        [(y(tick), f"{tick:,g}") for tick in y_ticks],
        None if marker is None else x(marker),
    )


def _ticks(low: float, high: float) -> list[float]:
    """A few round values that enclose the range."""
    if high - low < 1e-9:
        low, high = max(0, low - 1), high + 1
    rough = (high - low) / 5
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    return [step * count for count in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _thinned(points: Points) -> Points:
    kept = np.unique(np.linspace(0, len(points) - 1, _MOST_POINTS).round().astype(int))
    return [points[index] for index in kept]
