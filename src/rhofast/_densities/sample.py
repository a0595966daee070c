"""A sample in sorted form: distinct values or intervals, with their counts."""

from math import inf, log
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.validation import (
    Flags,
    Floats,
    Indices,
    is_mapped,
    real_array,
    require_between,
    require_finite,
    weight_array,
)
from rhofast._densities import tuning
from rhofast._dispatch import core
from rhofast._threads import spans
from rhofast.families._reference import GAUSSIAN_MAD

_LEVELS = (np.arange(101) + 0.5) / 101
_BLOCK = 2**16
_LARGEST = 4e307  # differences stay finite


class Sample(NamedTuple):
    """`x` rises. It holds a point of each interval, or the distance of each row from the middle."""

    x: Floats
    weights: Floats
    total: float
    middle: int  # the index of the median
    centre: float
    spread: float
    observed: Floats  # each input row's x, or its index in x if `indexed`
    resolution: float = 0.0
    intervals: tuple[Floats, Floats] | None = None  # the ends are equal for an exact value
    rows: Floats | None = None  # multivariate observations, in their units
    indexed: bool = False
    truncation: tuple[float, float] = (-inf, inf)  # of the values before rounding
    holes: tuple[float, ...] = ()  # values whose cells were left out, because they are atoms
    grain: float = 1.0  # the different observations that a value stands for, if they were merged

    @property
    def truncated(self) -> bool:
        return self.truncation != (-inf, inf)

    @property
    def measured(self) -> float:
        """The weight of the rows that are bounded on both sides."""
        if self.intervals is None or not self.indexed:
            return self.total
        return float(self.weights @ np.isfinite(np.array(self.intervals)).all(axis=0)) or self.total

    def take(self, kept: Flags) -> Sample:
        """Return some of the values, as a sample whose input rows they are."""
        x, weights = self.x[kept], self.weights[kept]
        if self.intervals is None:
            part = _summarise(x, weights, x)
        else:
            low, high = (end[kept] for end in self.intervals)
            part = sort_intervals(low, high, weights)
        return part._replace(truncation=self.truncation, grain=self.grain)

    @property
    def censored(self) -> bool:
        return self.indexed and self.intervals is not None

    def exact(self) -> Sample:
        """Return the values that are not censored."""
        if self.intervals is None:
            return self
        kept = self.intervals[0] == self.intervals[1]
        return self._replace(x=self.x[kept], weights=self.weights[kept], total=self.weights @ kept)

    def by_row(self, x: Floats, flags: Flags) -> Flags:
        """Give each input row the flag of the nearest of some rising points, such as self.x."""
        if self.indexed:
            return flags[self.observed.astype(np.intp)]
        return nearest_flags(self.observed, x, flags)

    def cliffs(self, side: int) -> list[int]:
        """Return where the bulk may end, on the low (0) or high (1) side, from the middle out."""
        level, surprise = tuning.CLIFF_LEVEL * self.measured / self.spread, 25 + log(len(self.x))
        return core.find_cliffs(
            self.x, self.weights, self.middle, side, level, self.resolution, surprise * self.grain
        )

    def rounded(self, resolution: float) -> Sample:
        """Return the sample with each exact value widened to a cell, if that can matter."""
        step = resolution / self.spread
        sparse = step * self.total < tuning.CELL_COUNT and max(self.weights[[0, -1]]) < 3
        if sparse:
            return self._replace(resolution=resolution)
        low, high = self.intervals or (self.x, self.x)
        half = (low == high) * (resolution / 2)
        spread = max(self.spread, resolution)
        return self._replace(
            resolution=resolution, intervals=(low - half, high + half), spread=spread
        )


def nearest_flags(observed: Floats, x: Floats, flags: Flags) -> Flags:
    """Give each observation the flag of the nearest of some rising points."""
    changes = np.flatnonzero(flags[1:] != flags[:-1])
    middles = x[changes] / 2 + x[changes + 1] / 2
    edges = np.maximum(middles, np.nextafter(x[changes], np.inf))
    result, runs = np.empty(len(observed), bool), flags[np.append(0, changes + 1)]
    for span in spans(len(result), _BLOCK):
        result[span] = runs[edges.searchsorted(observed[span], "right")]
    return result


def centre_and_spread(quantiles: Floats) -> tuple[float, float]:
    """Return the median and the scaled MAD of a law, from an odd number of its quantiles."""
    middle = len(quantiles) // 2
    distances = np.abs(quantiles - quantiles[middle])
    distances.sort()
    return float(quantiles[middle]), float(distances[middle]) / GAUSSIAN_MAD


def _ranks(weights: Floats, targets: Floats) -> Indices:
    """Return where the running total of the weights passes each of some rising targets."""
    found, before = [], 0.0
    for span in spans(len(weights), _BLOCK):
        cumulative = before + weights[span].cumsum()
        inside = targets[(targets >= before) & (targets < cumulative[-1])]
        found.append(span.start + cumulative.searchsorted(inside, "right"))
        before = cumulative[-1]
    return np.concatenate(found)


def _summarise(x: Floats, weights: Floats, observed: Floats, plain: bool = False) -> Sample:
    if plain:
        total, ranks = float(len(x)), (_LEVELS * len(x)).astype(np.intp)
    else:
        total = float(weights.sum())
        ranks = _ranks(weights, _LEVELS * total)
    centre, spread = centre_and_spread(x[ranks])
    if not spread:
        distances = np.abs(x - centre)
        distances = np.sort(distances[distances > 0])
        if not len(distances):
            return Sample(x, weights, total, 0, centre, 0.0, observed)
        spread = float(distances[len(distances) // 8])
    return Sample(x, weights, total, int(ranks[50]), centre, spread, observed)


def sort_values(x: Floats, weights: Floats | None) -> Sample:
    """Sort and count finite values. Memory-mapped ones are copied only once, to be sorted."""
    observed = (
        x if is_mapped(x) and weights is None else np.asarray(x, float).clip(-_LARGEST, _LARGEST)
    )
    if weights is not None:
        order = np.flatnonzero(weights)
        order = order[observed[order].argsort(kind="stable")]
        values, weights = observed[order], weights[order]
    elif observed is x:
        values = np.clip(x, -_LARGEST, _LARGEST, out=np.empty(len(x)), dtype=float)
        values.sort()
    else:
        values = np.sort(observed)
    size = 1 + int(np.count_nonzero(values[1:] != values[:-1]))
    if weights is None and size == len(x):
        return _summarise(values, np.broadcast_to(1.0, size), observed, True)
    counts = np.empty(size)
    core.merge_ties(values, weights, counts)
    return _summarise(values[:size], counts, observed)


def find_lattice(sample: Sample) -> float:
    """Return the step to which the values were rounded, or 0 if they do not seem to be."""
    x, weights = sample.x, sample.weights
    if len(x) < 3 or sample.total < 1.1 * len(x):
        return 0.0
    gaps, shares = np.diff(x), np.minimum(weights[1:], weights[:-1])
    ordered = np.sort(gaps)
    for step in ordered[[(len(gaps) - 1) // 2, len(gaps) // 10, 0]].tolist():
        # A gap too wide to count steps in is an outlier's, and says nothing.
        ratios = np.minimum(gaps, 1e4 * step) / step
        whole = (np.abs(ratios - np.rint(ratios)) < 0.01) & (ratios > 0.5)
        if shares @ whole >= 0.9 * shares.sum() and step > 1e-6 * sample.spread:
            single = whole & (ratios < 1.5)
            return float(gaps[single].mean())
    return 0.0


def read_weights(weights: Any, n_rows: int) -> Floats | None:
    if not n_rows:
        raise ValueError("x is empty; pass some observations.")
    return None if weights is None else weight_array(weights, "weights", n_rows, "observation")


def read_values(x: Any, weights: Any) -> Sample:
    values = x if is_mapped(x) else real_array(x, "x", (1, 2))
    if values.ndim == 2 and values.shape[1] != 1:
        raise ValueError(f"x has shape {values.shape}; pass a 1-D array.")
    require_finite(values, "x")
    return sort_values(values.reshape(-1), read_weights(weights, len(values)))


def read_resolution(resolution: Any) -> float:
    return require_between(resolution, "resolution", 0, 1e300, "the step of x, or 0 for none")


def sort_intervals(low: Floats, high: Floats, weights: Floats | None) -> Sample:
    """Sort and count rows that lie in (low, high), or at low = high."""
    positions = np.where(np.isinf(low), high, low) / 2 + np.where(np.isinf(high), low, high) / 2
    table, places = np.unique(np.column_stack([positions, low, high]), axis=0, return_inverse=True)
    counts = np.bincount(places.ravel(), weights).astype(float)
    positions, low, high = table[counts > 0].T.copy()
    places = ((counts > 0).cumsum() - 1).clip(0)[places.ravel()]
    counts, open_ended = counts[counts > 0], np.isinf(low) | np.isinf(high)
    # Where a test was stopped says little about the law, so such rows get at most a third of the
    # say in the centre and the spread.
    say = min(counts @ ~open_ended / (2 * counts @ open_ended or 1), 1) or 1
    sample = _summarise(positions, np.where(open_ended, say * counts, counts), places.astype(float))
    return sample._replace(
        weights=counts, total=float(counts.sum()), indexed=True,
        intervals=None if (low == high).all() else (low, high),
    )  # fmt: skip


def column_units(rows: Floats) -> tuple[Floats, Floats]:
    """Return each column's centre and spread."""
    columns = [sort_values(column, None) for column in rows.T]
    return np.array([one.centre for one in columns]), np.array([one.spread or 1 for one in columns])


def read_rows(rows: Floats, weights: Any) -> Sample:
    """Order multivariate observations by their distance from the columns' medians."""
    require_finite(rows, "x")
    counts = read_weights(weights, len(rows))
    counts = np.ones(len(rows)) if counts is None else counts
    centres, spreads = column_units(rows[counts > 0])
    distances = np.linalg.norm(((rows - centres) / spreads).clip(-1e100, 1e100), axis=1)
    order = np.flatnonzero(counts)
    order = order[distances[order].argsort(kind="stable")]
    places = np.zeros(len(rows))
    places[order] = np.arange(len(order))
    return Sample(
        distances[order], counts[order], float(counts.sum()), 0, 0.0, float(distances.any()),
        places, rows=rows[order], indexed=True,
    )  # fmt: skip
