"""The size of a curve's noise at each row, and which rows are far off for that size."""

import numpy as np

from rhofast._data.validation import HUGE, TINY, Flags, Floats
from rhofast._engine.curves.descent import Curve
from rhofast._engine.curves.neighbours import in_gradual_runs

WILD = 6.0  # median residuals, which are four standard deviations of a Gaussian
_POWERS = (0.0, 0.5, 1.0)  # of the mean, for even noise, counts and relative errors
_DOUBT = 2.0  # the log-likelihood within which a power is still plausible


def finest_size(curve: Curve, mean: Floats) -> float:
    """Return the least error that can be told from rounding."""
    return max(curve.least_size, 1e-14 * np.abs(mean * curve.roots).max(), TINY)


def median_size(curve: Curve, residuals: Floats, least: float) -> float:
    """Return the median size of the residuals, among those that a fit cannot make zero."""
    middle = min((len(residuals) + len(curve.low)) // 2, len(residuals) - 1)
    return max(np.partition(np.abs(residuals), middle)[middle], least)


def row_sizes(curve: Curve, mean: Floats, residuals: Floats, size: float) -> Floats:
    """Return each row's median error, under the most lenient growth with the mean that fits.

    A few rows at the top of a curve often set its parameters, and are often the noisiest.
    """
    levels = np.abs(mean * curve.roots) / size
    logs = np.log(levels + levels.min() + 1)
    logs -= logs.mean()
    telling = np.ones(len(mean))  # a fit can pass through some rows, which then say nothing
    telling[np.abs(residuals).argpartition(len(curve.low) - 1)[: len(curve.low)]] = 0
    sizes, costs = [], []
    for power in _POWERS:
        shape = np.exp(power * logs)
        unit = median_size(curve, residuals / shape, TINY) if power else size
        z = (residuals / (shape * unit)).clip(-HUGE, HUGE)
        sizes.append(shape * unit)
        # Student's law with 4 degrees of freedom, and a flat floor for gross errors.
        density = (1 + z * z / 7.3) ** -2.5 / sizes[-1] * size
        costs.append(-np.log(density + 0.01 / (np.abs(residuals) / size + 10)) @ telling)
    plausible = [one for one, cost in zip(sizes, costs, strict=True) if cost <= min(costs) + _DOUBT]
    return np.max(plausible or sizes, axis=0).clip(finest_size(curve, mean))


def wild_rows(curve: Curve, mean: Floats, reach: float = WILD) -> Flags:
    """Return the rows that are off by more than noise or a misfit of the shape can explain."""
    residuals = curve.misfit(mean)
    size = median_size(curve, residuals, finest_size(curve, mean))
    far = np.abs(residuals) > reach * size
    if not far.any():
        return far
    far &= np.abs(residuals) > reach * row_sizes(curve, mean, residuals, size)
    return far & ~in_gradual_runs(curve, residuals, size)
