"""Noise that grows with the signal: learn how, and transform it to a constant variance."""

from dataclasses import dataclass
from math import prod, sqrt

import numpy as np
lazy from scipy import fft, special

from rhofast._data.validation import Floats, Indices
from rhofast._smoothers.bounded import bounded_least_squares
from rhofast._smoothers.noise.tiles import transform, windows

_SIDE = {1: 8, 2: 4, 3: 3}  # of the boxes whose means and variances are compared, by dimension
_MOST_BINS = 12
_LEAST_BOXES = 8  # in a bin
_EVIDENCE = 16.0  # the fall in deviance that shows growth: four standard errors
_EXPLAINED = 0.7  # the least share of the deviance; texture that varies with brightness has less
_LEAST_GROWTH = 1.6  # of the variance over the signal's range; less is not worth a transform
_MOST_GROWTH = 1e3  # keeps the transform from magnifying what lies at the foot of the range
_EXACT_COUNTS = 30.0  # past this mean, Anscombe's transform has its limiting bias and variance


@dataclass(frozen=True)
class NoiseGrowth:
    """The variance is a + bt + ct² at a height t = (mean - origin) / step, and a below 0.

    For counts, `step` is the size of one event and `origin` the value of none.
    """

    origin: float
    step: float
    a: float
    b: float
    c: float
    counts: bool = False

    def stabilise(self, values: Floats) -> Floats:
        """Return the integral of 1 / deviation, which for counts is Anscombe's transform."""
        return self._forward((values - self.origin) / self.step)

    def restore(self, estimate: Floats, values: Floats) -> Floats:
        """Return the signal whose stabilised values have `estimate` for their mean.

        The plain inverse would be biased, since the transform is concave.
        """
        heights = (values - self.origin) / self.step
        top = max(float(np.nanmax(heights)), 1.0)
        means = np.linspace(0, 1, 1025) ** 3 * 2 * top
        if not self.counts:
            means = np.append(min(float(np.nanmin(heights)), 0) - top, means)
        result = np.interp(estimate, self._moments(means)[0], means)
        # What bias is left comes from the law's shape and from smoothing, and grows with the noise.
        shares = np.where(np.isnan(heights), 0, result) if self.counts else self._deviation(result)
        if shares.any():
            bias = np.nansum(heights - result) / shares[~np.isnan(heights)].sum()
            result += bias * (result if self.counts else shares)
        return self.origin + self.step * result

    def invert(self, stable: Floats) -> Floats:
        """Return the values that are stabilised to these; for counts, the nearest whole ones."""
        above, foot, root = np.maximum(stable, 0), sqrt(self.a), sqrt(self.c)
        half = np.tanh(root * above / 2) / root if root else above / 2
        heights = half * (2 * foot + self.b * half) / np.maximum(1 - self.c * half**2, 1e-16)
        heights += np.minimum(stable, 0) * foot
        return self.origin + self.step * (np.rint(heights.clip(0)) if self.counts else heights)

    def mean_deviation(self, means: Floats) -> float:
        """Return the root of the noise's mean variance."""
        heights = (means - self.origin) / self.step
        variances = heights if self.counts else self._deviation(heights) ** 2
        return abs(self.step) * sqrt(max(variances.mean(), 0))

    def stabilised_deviation(self, values: Floats) -> float:
        """Return the deviation of stabilised counts where most of their noise is.

        It is 1 but for means under about 3, where no transform can stabilise the variance.
        """
        means = box_moments(values)[0]
        table = np.linspace(0, 1, 100) ** 2 * _EXACT_COUNTS
        variances = np.interp((means - self.origin) / self.step, table, self._moments(table)[1])
        return sqrt(np.nansum(variances**2) / np.nansum(variances))

    def _deviation(self, heights: Floats) -> Floats:
        above = np.maximum(heights, 0)
        return np.sqrt(self.a + above * (self.b + self.c * above))

    def _forward(self, heights: Floats) -> Floats:
        above, foot, root = np.maximum(heights, 0), sqrt(self.a), sqrt(self.c)
        result = 2 * above / (self._deviation(above) + foot)
        if root:
            result = 2 / root * np.arctanh(np.minimum(root * result / 2, 1 - 1e-16))
        return result + np.minimum(heights, 0) / foot

    def _moments(self, means: Floats) -> tuple[Floats, Floats]:
        """Return the mean and variance of the stabilised values, at each mean height."""
        if not self.counts:
            nodes = special.ndtri((np.arange(64) + 0.5) / 64)
            draws = self._forward(means[:, None] + self._deviation(means)[:, None] * nodes)
            return np.maximum.accumulate(draws.mean(axis=1)), draws.var(axis=1)
        events, small = np.arange(3 * _EXACT_COUNTS), np.minimum(means, _EXACT_COUNTS)[:, None]
        chances = np.exp(special.xlogy(events, small) - small - special.gammaln(events + 1))
        draws = self._forward(events)
        exact = chances @ draws
        limit = self._forward(np.maximum(means - 0.25, 0))
        return np.where(means <= _EXACT_COUNTS, exact, limit), chances @ draws**2 - exact**2


def _boxes(values: Floats) -> Floats:
    """Return the small boxes that have no missing cell, along the first axis."""
    sides = tuple(min(_SIDE[values.ndim], length) for length in values.shape)
    boxes = windows(values, sides, sides).reshape(-1, *sides)
    return boxes[~np.isnan(boxes).reshape(len(boxes), -1).any(axis=1)]


def box_moments(values: Floats) -> tuple[Floats, Floats, Floats]:
    """Return the mean of each small box, and the power of its coarser and its finer detail."""
    boxes = _boxes(values)
    sides = boxes.shape[1:]
    bases = [fft.dct(np.eye(side), norm="ortho") for side in sides]
    spectra = transform(boxes, bases).reshape(-1, prod(sides))
    order = np.argsort(np.indices(sides).sum(axis=0), axis=None, kind="stable")
    coarse, fine = np.array_split(spectra[:, order[1:]] ** 2, [max(len(order) // 2, 1)], axis=1)
    return spectra[:, 0] / sqrt(prod(sides)), coarse, fine


def read_growth(values: Floats, deviation: float) -> NoiseGrowth | None:
    """Return how the noise's variance depends on the signal, or None if it does not.

    `deviation` is the noise's overall level, which the quietest quarter cannot much exceed.
    """
    means, coarse, fine = box_moments(values)
    if len(means) < 2 * _LEAST_BOXES or not fine.size:
        return None
    if counts := _read_counts(values, means, coarse, fine):
        return counts
    # A lone peak raises a box's mean and its variance together, but not its median.
    medians = np.median(_boxes(values).reshape(len(means), -1), axis=1)
    up = 1 if np.median(medians) < medians.mean() else -1  # so that y and -y get the same bins
    levels, variances, freedoms = _bins(up * medians, coarse, fine)
    levels *= up
    if len(levels) < 3 or levels[0] == levels[-1]:
        return None
    flat = _deviance(variances, np.average(variances, weights=freedoms), freedoms)
    fits = []
    for origin, end in (levels[[0, -1]], levels[[-1, 0]]):  # the noise may grow downward
        powers = np.vander((levels - origin) / (end - origin), 3, increasing=True)
        fitted = variances
        for _ in range(4):  # a gamma regression, by reweighted least squares
            weights = np.sqrt(freedoms) / fitted
            terms = bounded_least_squares(powers * weights[:, None], variances * weights)
            terms[0] = max(terms[0], terms.sum() / _MOST_GROWTH)
            fitted = powers @ terms
        fits.append((_deviance(variances, fitted, freedoms), origin, end - origin, *terms))
    left, origin, step, a, b, c = min(fits)
    if flat - left < max(_EVIDENCE, _EXPLAINED * flat) or a + b + c < _LEAST_GROWTH * a:
        return None
    growth = NoiseGrowth(origin, step, a / step**2, b / step**2, c / step**2)
    if growth.mean_deviation(np.quantile(medians, [0.25 if step > 0 else 0.75])) > 2 * deviation:
        return None  # even the calmest boxes hold signal, as under a fast wave
    return growth


def _calm(coarse: Floats, scales: Floats | float = 1.0) -> Indices:
    """Return the half of the boxes with the least coarse detail, which hold few edges."""
    return np.argsort(coarse.mean(axis=1) / scales, kind="stable")[: (len(coarse) + 1) // 2]


def _bins(medians: Floats, coarse: Floats, fine: Floats) -> Floats:
    """Return the level, the noise's variance and its degrees of freedom in bins of the level."""
    lively = np.flatnonzero(fine.min(axis=1) > 1e-24)  # the others are flat or saturated
    lively = lively[np.argsort(medians[lively], kind="stable")]
    if len(lively) < 2 * _LEAST_BOXES:
        return np.empty((3, 0))
    # Edges by both rank and value, so that a few bright boxes have bins of their own.
    even = np.linspace(0, 1, _MOST_BINS + 1)[1:-1]
    by_value = np.searchsorted(medians[lively], np.interp(even, [0, 1], medians[lively[[0, -1]]]))
    rows, start = [], 0
    for stop in [*np.sort(np.append(by_value, even * len(lively)).astype(int)), len(lively)]:
        if stop - start >= max(_LEAST_BOXES, len(lively) // 50):
            boxes, start = lively[start:stop], stop
            boxes = boxes[_calm(coarse[boxes])]
            if _is_white(coarse[boxes], fine[boxes]):
                # Heavy tails scatter the powers, which then count for fewer degrees of freedom.
                powers = fine[boxes].mean(axis=1)
                scatter = max(powers.var(ddof=1) / powers.mean() ** 2, 2 / fine.shape[1])
                rows.append((medians[boxes].mean(), powers.mean(), 2 * len(boxes) / scatter))
    return np.reshape(rows, (-1, 3)).T


def _is_white(coarse: Floats, fine: Floats) -> bool:
    """Return whether calm boxes hold noise. In a texture, even their coarse detail is stronger."""
    return bool(coarse[:, coarse.shape[1] // 2 :].mean() < 1.3 * fine.mean())


def _deviance(variances: Floats, fitted: Floats | float, freedoms: Floats) -> float:
    ratios = variances / fitted
    return float(freedoms @ (ratios - 1 - np.log(ratios)))


def _read_counts(values: Floats, means: Floats, coarse: Floats, fine: Floats) -> NoiseGrowth | None:
    """Recognise low Poisson counts: a lattice, with a variance equal to the height on it.

    High counts need no such care, since their least value is not zero and their noise is Gaussian.
    """
    some = values.ravel()[:: 1 + values.size // 2**16]
    levels = np.unique(some[~np.isnan(some)])
    if len(levels) < 2 or 2 * len(levels) > len(some):
        return None
    gaps = np.diff(levels)
    gap = float(gaps[gaps > 1e-6 * gaps.max()].min())  # smaller ones are rounding
    steps = (levels - levels[0]) / gap
    if np.abs(steps - np.rint(steps)).max() > 0.01:
        return None
    for origin, step in ((np.nanmin(values), gap), (np.nanmax(values), -gap)):
        heights = np.maximum((means - origin) / step, 0)
        # The fine detail over the height is the index of dispersion, in dim and bright boxes alike.
        order = np.argsort(heights, kind="stable")
        order = order[heights[order] > 1e-6]
        if len(order) < 4:
            continue
        for boxes in np.array_split(order, 2):
            # Choosing calm boxes would bias sparse counts, whose coarse and fine detail both come
            # from the same few events.
            if np.median(heights[boxes]) > 2:
                boxes = boxes[_calm(coarse[boxes], heights[boxes])]
            index = np.mean(fine[boxes] / heights[boxes, None]) / gap**2
            if abs(index - 1) > 0.2 + 3 * sqrt(2 / fine[boxes].size):
                break
        else:
            return NoiseGrowth(float(origin), step, 3 / 8, 1.0, 0.0, counts=True)
    return None
