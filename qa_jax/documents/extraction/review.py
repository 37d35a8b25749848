"""The choice of the score below which a person should check a cell."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

PRECISION = 0.95
_ONE_SIDED_95 = 1.645


class CutOff(NamedTuple):
    score: float  # Infinite if none gives the precision.
    labelled: int
    accepted: int  # Of the labelled cells, those with that score or more.
    right: int  # Of the accepted ones.

    @property
    def review(self) -> float:
        """The share of the labelled cells that is left for review."""
        return 1 - self.accepted / self.labelled

    @property
    def least_precision(self) -> float:
        """Wilson's lower bound, at 95% confidence. Few labels promise little."""
        n, z = self.accepted, _ONE_SIDED_95
        spread = z * math.sqrt(self.right * (n - self.right) / max(n, 1) + z**2 / 4)
        return (self.right + z**2 / 2 - spread) / (n + z**2)


def choose_cut_off(graded: Sequence[tuple[float, bool]], precision: float) -> CutOff:
    """Return the lowest score from which that share of the (score, is right) pairs is right."""
    chosen, accepted, right = CutOff(math.inf, len(graded), 0, 0), 0, 0
    for score, tied in itertools.groupby(sorted(graded, reverse=True), key=lambda pair: pair[0]):
        marks = [is_right for _, is_right in tied]
        accepted, right = accepted + len(marks), right + sum(marks)
        if right / accepted >= precision:
            chosen = CutOff(score, len(graded), accepted, right)
    return chosen
