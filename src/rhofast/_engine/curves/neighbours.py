"""Tell a curve's misfit from its noise and its gross errors, by what neighbouring rows share."""

from math import sqrt

import numpy as np

from rhofast._data.validation import SEED, TINY, Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.curves.descent import Curve

_MOST_ORDERS = 4
_ALIKE = 0.2  # the correlation of neighbours from which misfit is half as large as the noise
_SURE = 2.3  # standard errors of that correlation, which noise passes once in 100 fits


def orders_of(places: Floats, y: Floats) -> tuple[Indices | slice, ...]:
    """Return the rows in order along each coordinate. With none, they are in order as they come."""
    if not len(places) or (len(places) == 1 and (places[0, 1:] > places[0, :-1]).all()):
        return (slice(None),)
    # Replicates are shuffled by the rank of y: neither sorted by it, nor left in the input's order.
    shuffle = np.empty(len(y))
    shuffle[y.argsort()] = np.random.default_rng(SEED).random(len(y))
    turns = range(min(len(places), _MOST_ORDERS))
    return tuple(np.lexsort((shuffle, *np.roll(places, k, axis=0))) for k in turns)


def in_gradual_runs(curve: Curve, residuals: Floats, size: float) -> Flags:
    """Return the rows of each stretch that leaves the curve by degrees, and by far.

    That is how a feature looks that the curve has missed. A burst of gross errors jumps.
    """
    result = np.zeros(len(residuals), bool)
    for order in curve.orders:
        ordered = np.ascontiguousarray(residuals[order])
        heights = core.gradual_runs(core.running_median(ordered), size)
        result[order] |= (heights > tuning.CLIP * size) & (np.abs(ordered) < 2 * heights)
    return result


def are_alike(curve: Curve, residuals: Floats, size: float) -> bool:
    """Return whether neighbours' residuals are alike, so that they are more than noise."""
    z, n_rows = (residuals / (size + TINY)).clip(-tuning.CLIP, tuning.CLIP), len(residuals)
    z -= z.sum() / n_rows
    # Fitting makes neighbours a little unlike. Rounding errors are far under `size`.
    bar = max(_ALIKE, _SURE / sqrt(n_rows) - len(curve.low) / n_rows) * max(z @ z, n_rows / 4)
    return any((ordered := z[order])[1:] @ ordered[:-1] > bar for order in curve.orders)


def trust_of(curve: Curve) -> Floats:
    """Return a factor for each row's residual: near 1, unless y stands out from its neighbours."""
    order, result = curve.orders[0], np.empty(len(curve.y))
    y, roots = np.ascontiguousarray(curve.y[order]) / 2, np.full(len(result), curve.roots)[order]
    # A steep stretch is rough too, so a row is held against the steps near it as well.
    steps = np.abs(np.diff(y, prepend=y[min(1, len(y) - 1)])) * roots
    smooth = core.running_median(y)
    slopes = np.abs(np.gradient(smooth)) * roots if len(y) > 1 else steps
    slopes[:2], slopes[-2:] = slopes[:4].max() * 2, slopes[-4:].max() * 2
    usual = tuning.CLIP * (np.median(steps) + slopes + curve.least_size) + TINY
    result[order] = 1 / (1 + (np.abs(y - smooth) * roots / usual).clip(0, 1e100) ** 2)
    return result
