"""Recognise noise with heavy tails, and draw its far values in."""

from typing import NamedTuple

import numpy as np
lazy from scipy import special

from rhofast._data.validation import Floats
from rhofast._smoothers.noise import neighbours
from rhofast.families._reference import GAUSSIAN_MAD

# In deviations. Heavy tails fill the shoulder between these; spikes lie mostly beyond it.
_SHOULDER = (2.7, 5.5)
_EXCESS = 2.0  # the least factor by which a shoulder must be fuller than a Gaussian's
_CHANCE = 1e-3  # of taking Gaussian noise for heavy-tailed
_SKEW = 0.1  # Bowley's skewness of the deciles, past which one full shoulder is enough
_SPIKY = 5e-4  # the share of cells beyond the shoulder from which the summary mentions them
_HUBER = 1.5  # deviations; nearly efficient from Gaussian noise to Student's with 3 degrees


class Tails(NamedTuple):
    heavy: bool
    spiky: bool
    deviation: float  # of the law's Gaussian core


def read_tails(values: Floats) -> Tails:
    """Judge the noise by the cells whose neighbours agree best, where edges do not interfere."""
    own, median, spread = neighbours.sample(values)
    lively = spread > 0  # elsewhere the array is flat or saturated
    if lively.sum() < 50:
        return Tails(False, False, 0.0)
    calm = lively & (spread <= np.quantile(spread[lively], 0.75))
    errors = (own - median)[calm]
    low, centre, high = np.quantile(errors, [0.1, 0.5, 0.9])
    deviation = float(high - low) / (2 * special.ndtri(0.9))
    if not deviation:
        return Tails(False, False, 0.0)
    scores = (errors - centre) / deviation
    near, far = _SHOULDER
    counts = np.array([np.sum((side > near) & (side < far)) for side in (scores, -scores)])
    expected = len(scores) * special.ndtr(-near)
    skewed = abs(high + low - 2 * centre) / (high - low) > _SKEW + 2 / np.sqrt(len(scores))
    # Peaks one cell wide fill one shoulder too, but they leave the core symmetric.
    full = counts.max() if skewed else min(counts.mean(), 2 * counts.min())
    heavy = full > _EXCESS * expected and special.pdtrc(counts.sum() - 1, 2 * expected) < _CHANCE
    spiky = np.mean(np.abs(scores) > far) > _SPIKY
    return Tails(bool(heavy), bool(spiky), float(np.median(np.abs(errors))) / GAUSSIAN_MAD)


def winsorise(values: Floats, pilot: Floats, deviations: Floats | float) -> Floats:
    """Return Huber's pseudo-observations about a pilot estimate."""
    return np.clip(values, pilot - _HUBER * deviations, pilot + _HUBER * deviations)


def lost_mean(removed: Floats) -> float:
    """Return the mean of what was cut off, shrunk by its own sampling error.

    Under skewed noise it belongs to the signal's mean. Under symmetric noise it is only error.
    """
    removed = removed[~np.isnan(removed)]
    mean, variance = float(removed.mean()), float(removed.var()) / len(removed)
    return mean * max(1 - 4 * variance / mean**2, 0) ** 0.25 if mean else 0.0
