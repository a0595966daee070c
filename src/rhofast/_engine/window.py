"""The window around the pilot: the outlier density within it, and the rows beyond it."""

from itertools import pairwise
from math import exp, log
from typing import NamedTuple

from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._engine import tuning

_EDGES = tuple(sorted(sign * edge for edge in tuning.WINDOW + tuning.FAR_EDGES for sign in (-1, 1)))
_N_FAR = len(tuning.FAR_EDGES) + 1


class Window(NamedTuple):
    chance: float  # a first guess at the share of outliers inside
    n_inside: int
    far_counts: list[tuple[int, int]]  # left and right, for each bin outside, nearest first

    def tail_evidence(self, df: float, log_mass: float, precision: float) -> float:
        """Return how much better Student's law explains the far rows than outliers alone do.

        Far rows never move the coefficients, but they tell a heavy tail, which fills every bin
        in proportion, from a light one with outliers. Counts are Poisson, and outliers may top up
        a bin at a fixed cost, so that no number of them adds more than that cost to the evidence.
        """
        beyond = []
        for edge in (tuning.WINDOW[-1], *tuning.FAR_EDGES):
            z = edge * precision
            density = exp(-0.5 * (df + 1) * log(1 + z * z / df) - log_mass)
            beyond.append(min(0.4, density * (z / df + 1 / z)))
        size, evidence = self.n_inside / (1 - 2 * beyond[0]), 0.0
        for (near, far), counts in zip(pairwise([*beyond, 0.0]), self.far_counts, strict=True):
            mean = max(size * (near - far), 1e-300)
            for count in counts:
                gain = -mean
                if count:
                    gain += count * (log(mean / count) + 1) + tuning.BIN_COST
                evidence += max(gain, 0.0) if count > mean else gain
        return evidence


def open_window(rows: "core.Rows", coefficients: Floats, scale: float) -> Window:
    """Overwrite the response with the pilot's residuals, and fix the outlier density on them."""
    rows.residuals(coefficients / scale, 1 / scale, 0, rows.response)
    inner, middle, outer = tuning.WINDOW
    counts = [high - low for low, high in pairwise([0, *rows.count_below(_EDGES), rows.n_rows])]
    inside = counts[_N_FAR:-_N_FAR]
    tails = inside[:2] + inside[3:]
    core_density = 1 / (2 * outer)
    unit = (1 - 2 * inner * core_density) / (middle - inner) / (sum(tails) + 8)
    rows.set_window(inner, middle, outer, core_density, [unit * (count + 2) for count in tails])
    n_inside = max(1, sum(inside))
    chance = min(0.4, max(sum(tails) - 0.003 * n_inside, 0.7) / n_inside)
    far_counts = list(zip(counts[_N_FAR - 1 :: -1], counts[-_N_FAR:], strict=True))
    return Window(chance, n_inside, far_counts)
