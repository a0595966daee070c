"""Fit apart the clusters that are too far from each other to share a grid."""

from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._smoothers.density.estimate import Estimate, estimate
from rhofast._smoothers.density.warp import Ends

_FEWEST = 10  # rows on an island
_GAP = 10.0  # times the narrower side's interquartile range, which no kernel of it would cross


class Islands(NamedTuple):
    """A mixture of estimates, in one dimension from left to right. Most samples need only one."""

    parts: list[Estimate]
    shares: Floats

    def logpdf(self, points: Floats) -> Floats:
        if len(self.parts) == 1:
            return self.parts[0].surface.logpdf(points)
        return np.asarray(np.logaddexp.reduce(self._weighted_logs(points)))

    def _weighted_logs(self, points: Floats) -> Floats:
        return np.c_[np.log(self.shares)] + [one.surface.logpdf(points) for one in self.parts]

    def cdf(self, points: Floats) -> Floats:
        return np.minimum(self.shares @ [one.surface.cdf(points) for one in self.parts], 1.0)

    def ppf(self, levels: Floats) -> Floats:
        starts, result = self.shares.cumsum() - self.shares, np.empty(len(levels))
        owners = (starts.searchsorted(levels) - 1).clip(0)
        for k, one in enumerate(self.parts):
            within = (levels[owners == k] - starts[k]) / self.shares[k]
            result[owners == k] = one.surface.ppf(within.clip(0, 1))
        return result

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        sizes = zip(self.parts, rng.multinomial(count, self.shares), strict=True)
        return rng.permutation(np.hstack([one.surface.draw(n, rng) for one, n in sizes]), axis=1)

    def bandwidths(self, x: Floats) -> Floats:
        """Return the bandwidth at some places of one dimension."""
        found = []
        for one in self.parts:
            ends = one.surface.values_at(0, np.arange(len(one.widths) - 1) + 0.5)
            found.append(
                np.interp(x, ends[1:] / 2 + ends[:-1] / 2, np.diff(ends) * one.widths[1:-1])
            )
        return np.array(found)[self._weighted_logs(x[None]).argmax(axis=0), np.arange(len(x))]


def _one_side(columns: Floats) -> Flags | None:
    """Return the rows under a gap that is wide for those on either side of it, if there is one."""
    for column in columns:
        values = np.unique(column)
        if len(values) >= 2 * _FEWEST:
            last = _FEWEST + np.diff(values[_FEWEST - 1 : 1 - _FEWEST]).argmax()
            spreads = [np.ptp(np.quantile(side, [0.25, 0.75])) for side in np.split(values, [last])]
            if values[last] - values[last - 1] > _GAP * min(spreads):
                return np.asarray(column < values[last])
    return None


def islands(
    whole: Estimate, columns: Floats, weights: Floats | None, bounds: list[Ends]
) -> Islands:
    """Split a sample for as long as its estimate needs more cells than a grid has."""
    under = None if whole.resolved else _one_side(columns)
    if under is None or any(not np.ptp(columns[:, side], axis=1).all() for side in (under, ~under)):
        return Islands([whole], np.ones(1))
    parts, shares = list[Estimate](), list[float]()
    for side in (under, ~under):
        rows = columns.compress(side, axis=1), None if weights is None else weights[side], bounds
        found = islands(estimate(*rows), *rows)
        parts += found.parts
        shares += list(found.shares * np.average(side, weights=weights))
    return Islands(parts, np.array(shares))
