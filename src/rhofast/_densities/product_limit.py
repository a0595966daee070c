"""The law of a censored sample, with no family assumed: Kaplan and Meier's, or Turnbull's."""

import numpy as np

from rhofast._data.validation import Floats

_ROUNDS = 500
_SETTLED = 0.01  # the change in the distribution function, in units of one row's share


def product_limit(points: Floats, low: Floats, high: Floats, weights: Floats) -> Floats:
    """Share the weight of rows in (low, high), or at low = high, among some rising points.

    The result has two more entries, first and last: the weight under and above all the points.
    """
    above, under = np.isposinf(high), np.isneginf(low)
    if weights @ under > weights @ above:  # the side that is solved exactly should be the larger
        return product_limit(-points[::-1], -high, -low, weights)[::-1]
    size, exact = len(points) + 2, low == high
    # Each row allows the entries from `start` up to, but not including, `stop`.
    start = np.where(under, 0, 1 + points.searchsorted(low, "right") - exact)
    stop = np.where(above, size, 1 + points.searchsorted(high) + exact)
    events = np.bincount(start[exact], weights[exact], size)
    leaving = np.bincount(start[above], weights[above], size)
    events[-1] = leaving[-1]  # those who outlast every point
    vague = ~(exact | above)
    spans, rows = np.unique(start[vague] * (size + 1) + stop[vague], return_inverse=True)
    (start, stop), counts = np.divmod(spans, size + 1), np.bincount(rows, weights[vague])
    masses = np.ones(size)
    masses[0], masses[-1] = (stop == 1).any(), 0
    for _ in range(_ROUNDS):
        # Spread the other rows as the present law would, and then censoring is on one side only.
        cumulative = np.append(0, masses.cumsum())
        pulls = counts / (cumulative[stop] - cumulative[start])
        changes = np.bincount(start, pulls, size + 1) - np.bincount(stop, pulls, size + 1)
        filled = events + masses * changes.cumsum()[:-1].clip(0)
        masses = _kaplan_meier(filled, leaving[:-1]) * weights.sum()
        if not len(spans) or np.abs(masses.cumsum() - cumulative[1:]).max() < _SETTLED:
            break
    return masses


def _kaplan_meier(events: Floats, leaving: Floats) -> Floats:
    """`leaving` counts the rows that are censored just before each entry but the last."""
    later = np.append(leaving[:0:-1].cumsum()[::-1], [0, 0])
    at_risk = events[::-1].cumsum()[::-1] + later
    hazards = np.divide(events, at_risk, out=np.zeros(len(events)), where=at_risk > 0)
    return hazards * np.append(1, (1 - hazards[:-1]).cumprod())
