"""Propose partitions for a histogram: regular, regular on a warped scale, and irregular."""

from collections.abc import Iterator
from math import ceil, inf, isfinite, log
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._densities import tuning
from rhofast._densities.sample import Sample
from rhofast._dispatch import core

Ends = tuple[float, float]
NO_LIMITS = (-inf, inf)

_ATOM_WIDTH = 0.25  # of an ordinary bin: narrow enough to stand out, and wide enough to be seen
_CHANCE_GAP = 5.0  # a stretch where so many values are due is empty less than 1% of the time


_SIZE_POWERS = np.linspace(0, 1, 40)  # the numbers of bins that are tried, as powers of the most


class Scale(NamedTuple):
    """Edges from `first` to `last`, at origin + unit sinh(t^power) for evenly spaced t.

    The power is 1, 2 or 4, and keeps the sign of t. With 0, the edges are evenly spaced.
    """

    first: float
    last: float
    origin: float = 0.0
    unit: float = 1.0
    power: int = 0


class Partition(NamedTuple):
    edges: Floats
    cost: float  # in log-likelihood


class Proposer:
    """`step` is that of the sample's lattice, or 0. `detect` looks for uneven rounding too."""

    def __init__(
        self, sample: Sample, step: float, limits: Ends, reach: Ends, detect: bool
    ) -> None:
        x, self.cuts = sample.x, None
        low, high = x[0] - step / 2, x[-1] + step / 2
        if detect and sample.total > 3 * len(x) and np.median(gaps := np.diff(x)) > 1.5 * step:
            # Most of any lattice is empty, so edges go between the values that do occur.
            halves = np.append(gaps[:1], gaps) / 2, np.append(gaps, gaps[-1]) / 2
            above = np.minimum(halves[1], 3 * halves[0])
            under = np.minimum(halves[0], 3 * halves[1])
            inner = np.where(
                np.arange(len(gaps)) < sample.middle, (x - under)[1:], (x + above)[:-1]
            )
            low, high, step = x[0] - under[0], x[-1] + above[-1], 0.0
            self.cuts = np.concatenate([[low], inner, [high]])
        self.sample = sample = sample._replace(resolution=step)
        low, high = min(low, reach[0] - step / 2), max(high, reach[1] + step / 2)
        self.low = float(limits[0] if isfinite(limits[0]) else low)
        self.high = float(limits[1] if isfinite(limits[1]) else high)
        cumulative = np.empty(len(x) + 1)
        cumulative[0] = 0
        sample.weights.cumsum(out=cumulative[1:])
        self.binner = core.Binner(
            x, cumulative, self.cuts, sample.centre, step, self.low, self.high
        )
        self.cliffs = [sample.cliffs(0), sample.cliffs(1)]

    def counts(self, edges: Floats) -> Floats:
        below = self.binner.below(edges)
        return below[1:] - below[:-1]

    def completed(self, edges: Floats) -> Floats:
        return self.binner.completed(np.sort(edges))

    def trimmed(self, edges: Floats) -> Floats:
        """Merge an end bin that is tall by the luck of a few values, or empty by chance."""
        counts, widths = self.counts(edges), edges[1:] - edges[:-1]
        for own, next_one in ((0, 1), (-1, -2)):
            while len(edges) > 2:
                expected = counts[next_one] * widths[own] / widths[next_one]
                lucky = 3 * expected < counts[own] < 4
                if not (lucky or (counts[own] == 0 and expected < _CHANCE_GAP)):
                    break
                edges = np.delete(edges, next_one)
                counts, widths = self.counts(edges), edges[1:] - edges[:-1]
        return edges

    def with_own_bin(self, edges: Floats, atom: float) -> Floats:
        """Give a value its cell of the lattice, or else a narrow bin."""
        if self.cuts is not None:
            low, high = self.cuts[self.sample.x.searchsorted(atom) + np.arange(2)]
        else:
            own = np.diff(edges)[edges[1:-1].searchsorted(atom, "right")]
            width = self.sample.resolution or _ATOM_WIDTH * min(own, self.sample.spread)
            low, high = atom - width / 2, atom + width / 2
        margin = (high - low) / 2  # an edge nearer than this would leave a sliver
        kept = edges[(edges < low - margin) | (edges > high + margin)]
        ends = np.array([low, high])
        inside = (ends > self.low + margin / 100) & (ends < self.high - margin / 100)
        return self.completed(np.append(kept, ends[inside]))

    def warped(self, scales: tuple[Scale, ...]) -> Iterator[Partition]:
        """Yield the best partition that is regular on each scale."""
        most = min(self.sample.total / 2, 6 * self.sample.total ** (1 / 3), 5000) + 1
        sizes = distinct(np.rint(most**_SIZE_POWERS))
        likelihoods = self.binner.warped_likelihoods(scales, sizes)
        best = core.best_sizes(likelihoods, sizes, tuning.REGULAR_COST)
        for scale, place in zip(scales, best, strict=True):
            edges = self.binner.completed(self.binner.warped(scale, int(sizes[place])))
            cost = tuning.REGULAR_COST * (len(edges) - 1) + tuning.WARP_COST * (scale.power > 0)
            yield Partition(edges, cost)

    def on_lattice(self, first: float, last: float) -> Partition:
        """Return the best partition whose bins each hold the same number of possible values."""
        step = self.sample.resolution
        count = round((last - first) / step) + 1
        sizes = distinct(np.ceil(count / np.arange(1.0, count + 1)))
        layouts = [
            first + step * (np.arange(size + 1) * ceil(count / size) - 0.5)
            for size in sizes.tolist()
        ]
        likelihoods = np.array([[*map(self.binner.likelihood, layouts)]])
        best = core.best_sizes(likelihoods, sizes, tuning.REGULAR_COST)[0]
        edges = self.binner.completed(np.minimum(layouts[best], last + step / 2))
        return Partition(edges, tuning.REGULAR_COST * (len(edges) - 1))

    def irregular(self) -> Partition:
        """Choose by dynamic programming among cuts at quantiles, crowded toward the ends."""
        x, size = self.sample.x, len(self.sample.x)
        count = int(min(40 + 4 * size ** (1 / 3), 500))
        at_cliffs: list[float] = []
        for side, sign in enumerate((-1, 1)):  # a cliff gets a cut on each side of its gap
            for at in self.cliffs[side][:-1]:
                margin = sign * abs(x[at] - x[min(max(at - 2 * sign, 0), size - 1)]) / 2
                at_cliffs += x[at] + margin, x[at + sign] - margin
        cuts = core.quantile_cuts(x, count - 2, int(2 * log(size)) + 2), at_cliffs
        edges = self.completed(self.binner.snapped(np.concatenate(cuts)))
        chosen = core.best_partition(edges, self.binner.below(edges), tuning.IRREGULAR_COST)
        edges = edges.take(chosen)
        return Partition(edges, tuning.IRREGULAR_COST * (len(edges) - 2) + tuning.REGULAR_COST)

    def _bulk(self, side: int) -> float:
        """Return the last value before a gap beyond which the sample is far from the rest."""
        x, sign = self.sample.x, 2 * side - 1
        for index in self.cliffs[side][:-1]:
            reach = max(abs(x[index] - self.sample.centre), self.sample.spread)
            if abs(x[index + sign] - x[index]) > reach:
                return float(x[index])
        return float(x[self.cliffs[side][-1]])

    def proposals(self) -> Iterator[Partition]:
        sample, first, last = self.sample, self._bulk(0), self._bulk(1)
        if first < last:
            # The bins hold their lower edges, and the last value must stay in the bulk.
            last += 1e-9 * (last - first) * (not sample.resolution and last < self.high)
            scales = _stretched(sample.centre, sample.spread, first, last)
            if last - first <= 300 * sample.resolution:
                yield self.on_lattice(first, last)
            else:
                scales = (Scale(first, last), *scales)
            yield from self.warped(scales)
        yield self.irregular()


def distinct(values: Floats) -> Floats:
    """Return what `np.unique` does, whose overhead is many times the work on so few values."""
    values = np.sort(values)
    new = np.empty(len(values), bool)
    new[0], new[1:] = True, values[1:] != values[:-1]
    return values[new]


def _stretched(centre: float, spread: float, first: float, last: float) -> tuple[Scale, ...]:
    """Return scales whose bins widen away from the middle, or from either end."""
    end = first if centre - first < last - centre else last
    shapes = (centre, 1, 1), (centre, 3, 1), (end, 0.5, 1), (end, 3, 1), (end, 3, 2), (end, 3, 4)
    return tuple(Scale(first, last, origin, unit * spread, power) for origin, unit, power in shapes)
