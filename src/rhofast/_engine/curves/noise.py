"""The size of a curve's noise at each row, and which rows are far off for that size."""

from functools import reduce

import numpy as np

from rhofast._data.validation import TINY, Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine.curves.descent import Curve
from rhofast._engine.curves.neighbours import in_gradual_runs

WILD = 6.0  # median residuals, which are four standard deviations of a Gaussian
_DOUBT = 2.0  # the log-likelihood within which a growth is still plausible


def finest_size(curve: Curve, mean: Floats) -> float:
    """Return the least error that can be told from rounding."""
    return max(curve.least_size, 1e-14 * np.abs(mean * curve.roots).max(), TINY)


def median_size(curve: Curve, residuals: Floats, least: float) -> float:
    """Return the median size of the residuals, among those that a fit cannot make zero."""
    middle = min((len(residuals) + len(curve.low)) // 2, len(residuals) - 1)
    return max(np.partition(np.abs(residuals), middle)[middle], least)


def _row_sizes(curve: Curve, mean: Floats, residuals: Floats, size: float, rows: Indices) -> Floats:
    """Return some rows' median errors, under the most lenient growth with the mean that fits.

    The noise may be even, or grow as the root of the mean, as counts do, or as the mean. A few
    rows at the top of a curve often set its parameters, and are often the noisiest.
    """
    levels = np.abs(mean * curve.roots) / size
    levels += levels.min() + 1
    telling = np.ones(len(mean))  # a fit can pass through some rows, which then say nothing
    telling[np.abs(residuals).argpartition(len(curve.low) - 1)[: len(curve.low)]] = 0
    sizes = [np.full(len(mean), size), np.sqrt(levels), levels]
    for shape in sizes[1:]:
        shape *= median_size(curve, residuals / shape, TINY)
    costs = [core.noise_cost(residuals, one, telling, size) for one in sizes]
    bar = min(costs) + _DOUBT
    return reduce(
        np.maximum, (one[rows] for one, cost in zip(sizes, costs, strict=True) if not cost > bar)
    )


def wild_rows(curve: Curve, mean: Floats, reach: float = WILD) -> Flags:
    """Return the rows that are off by more than noise or a misfit of the shape can explain."""
    residuals, finest = curve.misfit(mean), finest_size(curve, mean)
    size = median_size(curve, residuals, finest)
    far = np.abs(residuals) > reach * size
    if not len(rows := far.nonzero()[0]):
        return far
    sizes = np.maximum(_row_sizes(curve, mean, residuals, size, rows), finest)
    far[rows] = np.abs(residuals[rows]) > reach * sizes
    return far & ~in_gradual_runs(curve, residuals, size)
