"""Propose partitions for a histogram: regular, regular on a warped scale, and irregular."""

from collections.abc import Callable, Iterator
from math import inf, isfinite, log
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._densities import tuning
from rhofast._densities.sample import Sample
from rhofast._dispatch import core

Warp = Callable[[Floats], Floats]
"""A rising map from [0, 1] to the edges."""

Ends = tuple[float, float]
NO_LIMITS = (-inf, inf)

_ATOM_WIDTH = 0.25  # of an ordinary bin: narrow enough to stand out, and wide enough to be seen
_CHANCE_GAP = 5.0  # a stretch where so many values are due is empty less than 1% of the time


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
        self.cumulative = np.empty(len(sample.x) + 1)
        self.cumulative[0] = 0
        sample.weights.cumsum(out=self.cumulative[1:])
        self.cliffs = [sample.cliffs(0), sample.cliffs(1)]

    def below(self, edges: Floats) -> Floats:
        """Return the weight under each edge. As in NumPy, the last bin holds its upper edge."""
        places = self.sample.x.searchsorted(edges)
        return np.where(edges < self.high, self.cumulative[places], self.cumulative[-1])

    def snapped(self, edges: Floats) -> Floats:
        """Move edges to halfway between the values that rounding allows."""
        if self.cuts is not None:
            return self.cuts[self.sample.x.searchsorted(edges)]
        step, origin = self.sample.resolution, self.sample.centre
        return origin + (np.floor((edges - origin) / step + 1e-6) + 0.5) * step if step else edges

    def completed(self, edges: Floats) -> Floats:
        inner = edges[(self.low < edges) & (edges < self.high)]
        return np.unique(np.concatenate([[self.low, self.high], inner]))

    def trimmed(self, edges: Floats) -> Floats:
        """Merge an end bin that is tall by the luck of a few values, or empty by chance."""
        for own, next_one in ((0, 1), (-1, -2)):
            while len(edges) > 2:
                counts, widths = np.diff(self.below(edges)), np.diff(edges)
                expected = counts[next_one] * widths[own] / widths[next_one]
                lucky = 3 * expected < counts[own] < 4
                if not (lucky or (counts[own] == 0 and expected < _CHANCE_GAP)):
                    break
                edges = np.delete(edges, next_one)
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

    def _likelihoods(self, edges: Floats, sizes: Floats) -> Floats:
        """Return the log-likelihood of each of several partitions that are laid end to end."""
        counts, widths = np.diff(self.below(edges)), np.diff(edges)
        terms = counts * (np.log(counts.clip(1e-300)) - np.log(widths.clip(1e-300)))
        terms[(counts <= 0) | (widths <= 0)] = 0
        return np.add.reduceat(terms, np.append(0, (sizes + 1).cumsum()[:-1]).astype(np.intp))

    def _best_size(self, layout: Callable[[Floats, Floats], Floats], sizes: Floats) -> Floats:
        """Return the edges for the size that a smoothed penalised likelihood prefers."""
        repeated = np.repeat(sizes, (sizes + 1).astype(np.intp))
        starts = np.repeat((sizes + 1).cumsum() - sizes - 1, (sizes + 1).astype(np.intp))
        edges = layout(np.arange(len(repeated)) - starts, repeated)
        scores = self._likelihoods(edges, sizes) - tuning.REGULAR_COST * sizes
        # The score of one size is mostly luck in where its edges fall, unless it is far ahead.
        gaps = np.log(sizes)[:, None] - np.log(sizes)
        kernel = np.exp(-0.5 * (gaps / 0.2) ** 2)
        smoothed = kernel @ scores / kernel.sum(axis=1)
        best = np.maximum(smoothed, scores - 3 - sizes**0.5).argmax()
        return edges[repeated == sizes[best]]

    def warped(self, warp: Warp, cost: float) -> Partition:
        most = min(self.sample.total / 2, 6 * self.sample.total ** (1 / 3), 5000) + 1
        sizes = np.unique(np.rint(np.geomspace(1, most, 40)))
        half = self.sample.resolution / 2

        def layout(k: Floats, size: Floats) -> Floats:
            ends = np.where(k == 0, -half, half) * ((k == 0) | (k == size))
            return self.snapped(warp(k / size) + ends)

        edges = self.completed(self._best_size(layout, sizes))
        return Partition(edges, tuning.REGULAR_COST * (len(edges) - 1) + cost)

    def regular(self, first: float, last: float) -> Partition:
        step = self.sample.resolution
        if not step or last - first > 300 * step:
            return self.warped(lambda u: first * (1 - u) + last * u, 0.0)
        # Each bin must hold the same number of possible values.
        count = round((last - first) / step) + 1
        sizes = np.unique(np.ceil(count / np.arange(1.0, count + 1)))
        edges = self._best_size(
            lambda k, size: first + step * (k * np.ceil(count / size) - 0.5), sizes
        )
        edges = self.completed(np.minimum(edges, last + step / 2))
        return Partition(edges, tuning.REGULAR_COST * (len(edges) - 1))

    def irregular(self) -> Partition:
        """Choose by dynamic programming among cuts at quantiles, crowded toward the ends."""
        x, size = self.sample.x, len(self.sample.x)
        count = int(min(40 + 4 * size ** (1 / 3), 500))
        ends = np.geomspace(2, max(size / 8, 2), int(2 * log(size)) + 2)
        places = np.concatenate([np.linspace(0, size, count)[1:-1], ends, size - ends])
        ranks = np.unique(places.clip(1, size - 1).astype(np.intp))
        cuts = [x[ranks - 1] / 2 + x[ranks] / 2]
        for side, sign in enumerate((-1, 1)):  # a cliff gets a cut on each side of its gap
            at = np.array(self.cliffs[side][:-1], np.intp)
            margins = np.abs(x[at] - x[(at - 2 * sign).clip(0, size - 1)]) / 2
            cuts += [x[at] + sign * margins, x[at + sign] - sign * margins]
        edges = self.completed(self.snapped(np.concatenate(cuts)))
        edges = edges[core.best_partition(edges, self.below(edges), tuning.IRREGULAR_COST)]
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
            yield self.regular(first, last)
            for warp in _warps(sample.centre, sample.spread, first, last):
                yield self.warped(warp, tuning.WARP_COST)
        yield self.irregular()


def _warps(centre: float, spread: float, first: float, last: float) -> Iterator[Warp]:
    """Yield scales whose bins widen away from the middle, or from either end."""

    def stretched(origin: float, unit: float, power: float) -> Warp:
        ends = np.arcsinh((np.array([first, last]) - origin) / unit)
        low, high = np.sign(ends) * np.abs(ends) ** (1 / power)

        def warp(u: Floats) -> Floats:
            t = low + u * (high - low)
            inner = origin + unit * np.sinh(np.sign(t) * np.abs(t) ** power)
            return np.where(u == 0, first, np.where(u == 1, last, inner))

        return warp

    yield stretched(centre, spread, 1)
    yield stretched(centre, 3 * spread, 1)
    end = first if centre - first < last - centre else last
    for unit, power in ((0.5, 1), (3, 1), (3, 2), (3, 4)):
        yield stretched(end, unit * spread, power)
