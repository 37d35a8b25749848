"""The geometry of a line chart, for the page to draw as SVG."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

_LEFT, _RIGHT, _TOP, _BOTTOM = 64, 380, 10, 190  # The plot's edges in the template's viewBox.
_MOST_DOTS = 30

Points = Sequence[tuple[float, float]]


class Chart(NamedTuple):
    x_label: str
    y_label: str
    paths: dict[str, str]  # Each line's name, and its SVG path.
    dots: list[Points]  # For each line, its points if they are few.
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    marker: float


def line_chart(
    x_label: str,
    y_label: str,
    lines: Mapping[str, Points],
    marker: float,
    *,
    x_labels: Mapping[float, str] | None = None,
    steps: bool = False,
) -> Chart:
    """Lay out a chart with a rule at `marker`. With `steps`, each value holds until the next."""
    xs, ys = zip(*(point for points in lines.values() for point in points), strict=True)
    x_labels = x_labels or {tick: f"{tick:,.10g}" for tick in _ticks((0, *xs))}
    x_ticks, y_ticks = list(x_labels), _ticks(ys)

    def x(value: float) -> float:
        return round(float(np.interp(value, (x_ticks[0], x_ticks[-1]), (_LEFT, _RIGHT))), 1)

    def y(value: float) -> float:
        return round(float(np.interp(value, (y_ticks[0], y_ticks[-1]), (_BOTTOM, _TOP))), 1)

    placed = {name: [(x(a), y(b)) for a, b in points] for name, points in lines.items()}
    return Chart(
        x_label,
        y_label,
        {name: _path(points, steps) for name, points in placed.items()},
        [[] if steps or len(points) > _MOST_DOTS else points for points in placed.values()],
        [(x(tick), label) for tick, label in x_labels.items()],
        [(y(tick), f"{tick:,.10g}") for tick in y_ticks],
        x(marker),
    )


def _ticks(values: Sequence[float]) -> list[float]:
    """Return a few round values that enclose these. They are whole if these are ints."""
    low, high = min(values), max(values)
    if high - low < 1e-9:
        low, high = max(0, low - 1), high + 1
    rough = max((high - low) / 5, all(isinstance(value, int) for value in values))
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough)
    return [step * count for count in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _path(points: Points, steps: bool) -> str:
    """Return an SVG path. Of the points that share an x, only the extremes and the last show."""
    path = ["M{},{}".format(*points[0])]
    for x, column in itertools.groupby(points, key=lambda point: point[0]):
        first, *_ = ys = [y for _, y in column]
        path.append(f"H{x}" if steps else f"L{x},{first}")
        path += [f"V{y}" for y, _ in itertools.groupby([min(ys), max(ys), ys[-1]])]
    return "".join(path)
