"""An error law that the caller gives by its log density, tabulated once and then blurred.

It may have poles, jumps and a bounded support, where Newton's method has nothing to hold on to. Its
convolution with a narrow Gaussian is smooth, and a sample cannot tell that from the law itself.
"""

from collections.abc import Callable
from functools import cache
from math import inf
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.interpolate import CubicHermiteSpline, CubicSpline

from rhofast._data.validation import ANY_SHAPE, TINY, Floats, real_array
from rhofast.families._laws import ErrorLaw, special
from rhofast.families._reference import GAUSSIAN_MAD

_SIZES = np.geomspace(1e-30, 1e30, 2401)  # where a density of any units is first looked for
_NEGLIGIBLE = 1e-11  # a share of the mass that no sample can see
_CELL_CHANGE = 0.05  # a cell is halved if the density changes across it by more than this share
_THINNEST = 1e-60  # the least width of a cell; at a pole, a thinner one would overflow the spline
_MOST_CELLS = 200_000
_WINDOW = np.linspace(-7, 7, 57)  # the blur's pieces, in standard deviations
_SAG = 0.002  # a knot is added wherever the log density is this far from its chord
FINEST = 36  # halvings of the law's width, past which differences of its cdf are rounding errors


class GivenLaw(ErrorLaw):
    """The density ∝ exp(log_density(z)). `landmarks` are points in and around its support."""

    def __init__(
        self, log_density: Callable[[Floats], Any], name: str, landmarks: ArrayLike = ()
    ) -> None:
        self._name = name
        points = np.concatenate([-_SIZES, [0.0], _SIZES, np.asarray(landmarks, float)])
        edges, heights, masses = _tabulate(log_density, np.unique(points[np.isfinite(points)]))
        self._edges, self._below = edges, np.append(0.0, masses.cumsum())
        # Each tail is summed from its own end, or its small masses would be lost beside 1.
        above = np.append(masses[::-1].cumsum()[::-1], 0.0)
        means = np.pad(masses / np.diff(edges), 1, mode="edge")
        heights = np.minimum(heights, 3 * np.minimum(means[1:], means[:-1]))  # keeps it monotone
        self._lower = CubicHermiteSpline(edges, self._below, heights)
        self._upper = CubicHermiteSpline(edges, -above, heights)
        low, self.median, high = self.ppf([0.25, 0.5, 0.75]).tolist()
        self.width = (high - low) / (2 * GAUSSIAN_MAD)
        shares = np.linspace(0.02, 0.48, 24)
        self.symmetric = bool(
            np.abs(self.ppf(shares) + self.ppf(1 - shares)).max() < 0.01 * self.width
        )
        self._blurs: dict[int, CubicSpline] = {}
        self._shifts: dict[int, float] = {}

    @property
    def name(self) -> str:
        return self._name

    def __repr__(self) -> str:
        return f"GivenLaw({self._name})"

    def cdf(self, z: ArrayLike) -> Floats:
        return np.asarray(self._lower(np.clip(np.asarray(z, float), *self._edges[[0, -1]])))

    def ppf(self, probability: ArrayLike) -> Floats:
        return np.asarray(np.interp(np.asarray(probability, float), self._below, self._edges))

    def location_and_width(self) -> tuple[float, float]:
        return self.median, self.width

    def blur(self, level: int) -> float:
        """Return the width of a blur. Each level has half the last one's."""
        return self.width * 0.5**level

    def _masses(self, cuts: Floats) -> Floats:
        """Return the masses between the successive cuts in each row."""
        cuts = cuts.clip(*self._edges[[0, -1]])
        left = cuts[:, 0] < self.median
        totals = np.empty_like(cuts)
        totals[left], totals[~left] = self._lower(cuts[left]), self._upper(cuts[~left])
        return np.maximum(np.diff(totals), 0)

    def shift_distance(self, level: int) -> float:
        """Return the squared Hellinger distance from the law to itself, moved by a blur's width."""
        if level not in self._shifts:
            shift = self.blur(level)
            cuts = np.union1d(self._edges, self._edges + shift)[None]
            gaps = np.sqrt(self._masses(cuts)) - np.sqrt(self._masses(cuts - shift))
            self._shifts[level] = float((gaps**2).sum()) / 2
        return self._shifts[level]

    def blurred(self, level: int) -> CubicSpline:
        """Return the log density of the blurred law, with knots wherever it bends."""
        if level not in self._blurs:
            self._blurs[level] = self._log_convolution(self.blur(level))
        return self._blurs[level]

    def _log_convolution(self, blur: float) -> CubicSpline:
        def logs(z: Floats) -> Floats:
            heights = self._masses(z[:, None] + blur * _WINDOW) @ _window_heights() / blur
            return np.log(heights + 1e-30 / self.width)

        rim = blur * np.arange(-4.0, 5)
        knots = self.ppf(special().expit(np.linspace(-20, 20, 81)))
        knots = np.concatenate([knots, knots[0] + rim, knots[-1] + rim])
        knots = np.unique(np.round(knots / blur)) * blur
        values, unsettled = logs(knots), np.arange(len(knots) - 1)
        while len(unsettled):
            middles = (knots[unsettled] + knots[unsettled + 1]) / 2
            found = logs(middles)
            bent = np.abs(found - (values[unsettled] + values[unsettled + 1]) / 2) > _SAG
            bent &= middles - knots[unsettled] > 0.6 * blur
            placed = (unsettled + 1 + np.arange(len(unsettled)))[bent]
            knots = np.insert(knots, unsettled + 1, middles)
            values = np.insert(values, unsettled + 1, found)
            unsettled = np.union1d(placed - 1, placed)
        return CubicSpline(knots, values)


@cache
def _window_heights() -> Floats:
    return np.asarray(np.diff(special().ndtr(_WINDOW)) / np.diff(_WINDOW))


def _evaluate(log_density: Callable[[Floats], Any], z: Floats) -> Floats:
    """A NaN is outside the support, and a pole has no mass at the point itself."""
    with np.errstate(all="ignore"):
        try:
            values = log_density(z.copy())
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"errors failed on an array ({error}); pass a log density that takes an array "
                "of errors and nothing else."
            ) from error
    values = real_array(values, "the value of errors", ANY_SHAPE)
    if values.shape != z.shape:
        raise ValueError("errors must return a log density for each value of its argument.")
    return np.where(np.isfinite(values), values, -inf)


def _tabulate(log_density: Callable[[Floats], Any], edges: Floats) -> tuple[Floats, Floats, Floats]:
    """Halve cells until the density is nearly constant on each. Return their edges, the normalised
    density there, and their masses by Simpson's rule."""
    logs = _evaluate(log_density, edges)
    while True:
        middles, widths = edges[:-1] / 2 + edges[1:] / 2, np.diff(edges)
        inner = _evaluate(log_density, middles)
        top = max(logs.max(), inner.max())
        if top == -inf:
            raise ValueError(
                "errors is -inf or NaN wherever it was tried; pass a log density whose support "
                "is near 0."
            )
        heights = np.exp(logs - top)
        trio = np.array([heights[:-1], np.exp(inner - top), heights[1:]])
        masses, highest = widths * (np.array([1, 4, 1]) / 6 @ trio), trio.max(axis=0)
        total = masses.sum() + TINY
        split = np.ptp(trio, axis=0) > _CELL_CHANGE * highest
        split &= (widths * highest > _NEGLIGIBLE * total) & (
            widths > 1e-14 * np.abs(middles) + _THINNEST
        )
        if not split.any() or len(edges) > _MOST_CELLS:
            break
        places = np.flatnonzero(split) + 1
        edges, logs = (
            np.insert(edges, places, middles[split]),
            np.insert(logs, places, inner[split]),
        )
    if masses[np.abs(middles) > _SIZES[-1] / 10].sum() > 1e-3 * total:
        raise ValueError(
            "errors has no finite integral; pass the log of a density, not the density or a loss, "
            "and return -inf outside its support."
        )
    if masses[widths < 1e5 * _THINNEST].sum() > 0.01 * total:
        raise ValueError("errors has a pole with no finite integral; pass the log of a density.")
    first, last = (masses.cumsum() / total).searchsorted([_NEGLIGIBLE, 1 - _NEGLIGIBLE])
    cells, ends = slice(first, last + 1), slice(first, last + 2)
    return edges[ends], heights[ends] / total, masses[cells] / total
