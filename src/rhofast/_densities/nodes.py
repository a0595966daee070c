"""The weighted points at which a likelihood is evaluated, and the outlier bins that hold them.

A large sample is replaced by a few thousand nodes that sum any smooth function as it does. They
stay exact near each focus, where a density may have an edge or a pole.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from math import isqrt, lgamma, log, pi

import numpy as np
lazy from scipy.special import ndtr

from rhofast._data.validation import Floats
from rhofast._densities import tuning
from rhofast._densities.sample import Sample, column_units
from rhofast._dispatch import core
from rhofast.families._catalogue import scipy_twin
from rhofast.families._reference import log_broad_density

Pair = tuple[float, float]
Triple = tuple[float, float, float]
Cells = Callable[[Sequence[float], Triple, Pair, Floats], None]


class Nodes:
    """With `foci=None`, every value of the sample is a node."""

    def __init__(self, sample: Sample, foci: Iterable[int] | None) -> None:
        self.centre, self.spread, self.total = sample.centre, sample.spread, sample.total
        self.x, self.weights, self.intervals = sample.x, sample.weights, sample.intervals
        self.truncation = sample.truncation
        self.holes = np.add.outer(sample.holes, np.array([-0.5, 0.5]) * sample.resolution)
        self.conditional = sample.truncated or bool(sample.holes and sample.resolution)
        size = len(self.x)
        most = min(size // 24, max(isqrt(size) // 2, 24))
        # Only whole numbers keep cells this fine, and their compiled laws are smooth between them.
        fine = not sample.indexed and sample.resolution < tuning.FINEST_CELL * sample.spread
        if (
            foci is not None
            and most > 3
            and (fine or self.intervals is None)
            and sample.rows is None
        ):
            self.x, self.weights = core.compress(self.x, self.weights, foci, most)
            self.intervals = self.intervals and (self.x - 0.5, self.x + 0.5)
        self.weights = np.ascontiguousarray(self.weights)
        z = self.x - self.centre
        stretched = np.arcsinh((z / self.spread).clip(-1e300, 1e300))
        self.bins = np.floor(stretched * (1 / tuning.BIN_WIDTH) + 1e-7)
        self.log_heights = -np.log(tuning.BIN_WIDTH * np.hypot(z, self.spread))
        if sample.rows is not None:
            self.log_heights -= _log_shells(sample.rows, self.x)
            self.x = np.arange(float(size))
        elif self.intervals is not None:
            widths = self.intervals[1] - self.intervals[0]
            masses = np.minimum(self.log_heights + np.log(widths), 0)
            if not sample.censored:  # a bin's cells may overhang it
                members = (self.bins - self.bins[0]).astype(np.intp)
                masses -= np.log(np.maximum(np.bincount(members, np.exp(masses)), 1))[members]
            self.log_heights = np.where(widths > 0, masses, self.log_heights)
            if sample.censored:
                self.log_heights += np.where(np.isfinite(widths), _log_exposed(sample), 0)
        self.univariate = sample.rows is None
        # The pilot's outliers have very heavy tails. Next to none lie in the middle, which
        # therefore pulls on the worst of starts.
        distances = np.abs(stretched)
        level = log(tuning.PILOT_CHANCE * tuning.BIN_WIDTH)
        self.broad = self.log_heights + log_broad_density(distances) + level
        self.pilot = self.broad - 1000 * (distances < 0.6)

    @cached_property
    def caps(self) -> Floats:
        """The most log density that each node can give credit for, whatever a pole promises."""
        if len(self.x) < 2 or not self.univariate:
            return np.full(len(self.x), np.inf)
        gaps = np.empty(len(self.x) + 1)
        gaps[0] = gaps[-1] = np.inf
        np.subtract(self.x[1:], self.x[:-1], out=gaps[1:-1])
        weights = np.maximum(self.weights, self.total / len(self.x))
        caps = np.log(weights * (tuning.CAP / self.total) / np.minimum(gaps[1:], gaps[:-1]))
        if self.intervals is not None:
            caps[self.intervals[1] > self.intervals[0]] = np.inf
        return caps

    def cells_of(self, family: core.DensityFamily) -> tuple[Cells | None, bool]:
        """Return a function for the nodes that are intervals, and whether any node is a point.

        The function also divides every node by the chance that a value is observed at all.
        """
        low, high = self.intervals or (self.x, self.x)
        index = np.flatnonzero((high > low) & (not family.discrete))
        if not len(index) and not self.conditional:
            return None, True
        spans = np.column_stack([low[index], high[index]])
        if self.conditional:
            spans = np.vstack([spans, self.truncation, self.holes]).clip(*self.truncation)
        edges, places = np.unique(spans, return_inverse=True)
        (left, right), tail = places.reshape(-1, 2).T, _tail_function(family)
        edges = np.floor(edges) if family.discrete else edges

        def write(shapes: Sequence[float], place: Triple, ends: Pair, out: Floats) -> None:
            z = (edges - place[0] - place[1]) / place[2]
            first = z.searchsorted(ends[0] - family.discrete, "right")
            last = z.searchsorted(ends[1])
            below = np.ones(len(z))
            below[:first] = 0
            below[first:last] = tail(z[first:last], shapes, False)
            masses, sizes = below[right] - below[left], below[right]
            # Differences of the distribution function have no digits left in the upper tail.
            far = max(first, below.searchsorted(1 - 1e-6))
            if far < last:
                below[far:last], below[last:] = tail(z[far:last], shapes, True), 0
                masses = np.where(left >= far, below[left] - below[right], masses)
                sizes = np.where(left >= far, below[left], sizes)
            out[index] = np.log(np.fmax(masses[: len(index)], 0))
            if self.conditional:
                seen = masses[len(index)] - masses[len(index) + 1 :].sum()
                # A climb would exploit a chance that is mostly rounding error.
                out -= log(seen) if seen > max(1e-7 * sizes[len(index)], 1e-280) else np.inf

        return write, len(index) < len(low)


def _log_exposed(sample: Sample) -> Floats:
    """Return the log share of the rows that were not censored further out than each value.

    It scales the outliers' density. The few failures of a life test are under all other rows, and
    would otherwise come as cheaply as the same few strays from a complete sample.
    """
    assert sample.intervals is not None
    low, high = sample.intervals
    outlasting = (sample.weights * np.isinf(high))[::-1].cumsum()[::-1]
    undercutting = (sample.weights * np.isinf(low)).cumsum()
    return np.log(np.maximum(1 - (outlasting + undercutting) / sample.total, 1e-12))


def _tail_function(family: core.DensityFamily) -> Callable[[Floats, Sequence[float], bool], Floats]:
    if not isinstance(family, core.NormalMixture):
        return scipy_twin(family).tail

    def tail(z: Floats, shapes: Sequence[float], upper: bool) -> Floats:
        weights, locs, scales = components(shapes).T
        return ndtr((z[:, None] - locs) / (-scales if upper else scales)) @ weights

    return tail


def components(shapes: Sequence[float]) -> Floats:
    """Return a mixture's rows of weight, loc and scale."""
    last = len(shapes) // 3
    table = np.array([*shapes[:last], 0.0, *shapes[last:]]).reshape(3, -1)
    table[0] = np.exp(table[0] - table[0].max())
    table[0] /= table[0].sum()
    table[2] = np.exp(table[2])
    return table.T


def _log_shells(rows: Floats, radii: Floats) -> Floats:
    """Return the log area of the spheres of some radii, in the units of the rows."""
    size = rows.shape[1]
    sphere = log(2) + size / 2 * log(pi) - lgamma(size / 2) + np.log(column_units(rows)[1]).sum()
    return sphere + (size - 1) * np.log(np.maximum(radii, 0.5))
