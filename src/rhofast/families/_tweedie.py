"""Tweedie's law for a power between 1 and 2: a Poisson number of gamma amounts, added up.

`_loops/tweedie.pxd` sums the series of its density.
"""

from math import dist, exp, log
from typing import NamedTuple

import numpy as np
lazy from scipy.optimize import elementwise

from rhofast._data.validation import TINY, Floats
from rhofast._dispatch import core
from rhofast.families._laws import special

POWERS = (1.05, 1.99)  # nearer to 1, the density is a comb and the likelihood has many peaks
_CDF_ARM = 24  # terms on each side of the likeliest number, at most a third of a deviation apart
_MOST_EVENTS = 1e9  # past which rounding in the log-gamma function swamps the terms
_GAIN = 0.02  # the climb ends after a step that gains less log-likelihood than this
_LONGEST_STEP = (0.2, 1.0)  # in the power, and in the log of the dispersion


def likelihood(y: Floats, mean: Floats, dispersion: Floats, power: float) -> tuple[Floats, Floats]:
    """Return the log of each row's density or, at 0, of its mass, and the derivatives of that in
    the power and in the log of the dispersion."""
    y, mean, dispersion = (np.ascontiguousarray(one, float) for one in (y, mean, dispersion))
    terms = core.tweedie_likelihood(y, mean, dispersion, power, _MOST_EVENTS)
    return terms[0], terms[1:]


def likeliest(y: Floats, mean: Floats, weights: Floats, power: float) -> tuple[float, float]:
    """Return the power and the dispersion of greatest likelihood, starting from a power."""

    # Absolute residuals are a steadier start than squares, under a heavy tail.
    start = 2 * log(np.mean(np.sqrt(weights / mean**power) * np.abs(y - mean)) + TINY) + 1
    if start < -log(_MOST_EVENTS) / 2:  # so little noise that every power fits alike
        return power, float(np.mean(weights * (y - mean) ** 2 / mean**power))
    point = last = (power, start)
    best = -np.inf
    for _ in range(40):
        densities, scores = likelihood(y, mean, exp(point[1]) / weights, point[0])
        if not (value := densities.sum()) > best or not np.isfinite(scores).all():
            point = ((point[0] + last[0]) / 2, (point[1] + last[1]) / 2)
            if dist(point, last) < 1e-3:
                break
            continue
        best, last = value, point
        point, gain = _stepped(point, scores)
        if gain < _GAIN:
            break
    return round(point[0], 3), exp(point[1])  # the climb stops too early to settle more digits


def _stepped(point: tuple[float, float], scores: Floats) -> tuple[tuple[float, float], float]:
    """Return the next power and log dispersion, and the gain that is expected there.

    The scores' covariance stands in for the curvature, after Berndt, Hall, Hall and Hausman.
    """
    gradient = scores.sum(axis=1)
    centred = scores - gradient[:, None] / scores.shape[1]
    (own, cross), (_, other) = (centred @ centred.T + np.eye(2)).tolist()
    first, second = gradient.tolist()
    rise = (first - cross * second / other) / max(own - cross * cross / other, 1.0)
    rise = min(max(point[0] + rise, POWERS[0]), POWERS[1]) - point[0]
    growth = (second - cross * rise) / other
    length = 1 / max(1.0, abs(rise) / _LONGEST_STEP[0], abs(growth) / _LONGEST_STEP[1])
    moved = (point[0] + length * rise, point[1] + length * growth)
    return moved, length * (rise * first + growth * second) / 2


class CompoundPoisson(NamedTuple):
    """The law of some rows, with the methods of a frozen SciPy distribution that `glm` needs."""

    mean: Floats
    dispersion: Floats | float
    power: float

    def _cdf(self, y: Floats, mean: Floats, dispersion: Floats | float) -> Floats:
        above, below = self.power - 1, 2 - self.power
        rate = np.minimum(mean**below / (dispersion * below), _MOST_EVENTS)
        scaled = y * rate * below / (above * mean)
        stride = np.maximum(np.floor(np.sqrt(rate) / 3), 1)
        first, total, mass = np.maximum(np.rint(rate) - _CDF_ARM * stride, 0), 0 * scaled, 0 * rate
        for k in range(2 * _CDF_ARM + 1):
            events = first + k * stride
            chance = np.exp(events * np.log(rate) - rate - special().gammaln(events + 1))
            under = np.where(events > 0, special().gammainc(events * below / above, scaled), 1)
            total, mass = total + chance * under, mass + chance
        return total / mass

    def cdf(self, y: Floats) -> Floats:
        return self._cdf(y, self.mean, self.dispersion)

    def pmf(self, y: Floats) -> Floats:
        below = 2 - self.power
        return (y == 0) * np.exp(-(self.mean**below) / (self.dispersion * below))

    def ppf(self, levels: Floats) -> Floats:
        # Cantelli's inequality bounds the quantile.
        high = self.mean + np.sqrt(self.dispersion * self.mean**self.power / (1 - levels))
        root = elementwise.find_root(
            lambda y, level, *law: self._cdf(y, *law) - level, (0.0, high),
            args=(levels, self.mean, self.dispersion), tolerances={"xrtol": 1e-8},
        )  # fmt: skip
        return np.where(levels <= self.pmf(np.zeros(1)), 0.0, root.x)
