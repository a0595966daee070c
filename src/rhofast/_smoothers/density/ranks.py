"""The few order statistics that describe a column. A long one is not sorted for them."""

from math import isqrt
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats, Indices
from rhofast._dispatch import core

_LEVELS = np.array([0.1, 0.25, 0.5, 0.75, 0.9])
_LONG = 20_000  # rows; a shorter column is sorted sooner than its buckets are counted
_RUN = np.arange(8)  # neighbours after each quantile, among which ties show
_FEWEST_IN_END = 8  # rows whose spacing says anything about an edge


class Outline(NamedTuple):
    quantiles: list[float]  # at 10%, 25%, 50%, 75% and 90%
    ends: list[list[float]]  # for each side, the extreme and the values `depth` and 4 `depth` in
    depth: int  # in rows; 0 if they are too few


def order_statistics(x: Floats, ranks: Indices) -> Floats:
    """Return `np.sort(x)[ranks]`."""
    if len(x) < _LONG:
        return np.sort(x)[ranks]
    low, centre, high = np.sort(x[:: len(x) // 256])[[64, 128, 192]].tolist()
    rising, places = np.unique(ranks, return_inverse=True)
    some, within = core.gather_ranks(x, centre, 1 / max(high - low, 1e-300), rising)
    return np.sort(some)[within[places]]


def outline(x: Floats, weights: Floats | None, size: float) -> tuple[Outline, bool]:
    """Describe a column that is worth `size` rows, and say whether it may have ties that matter."""
    depth = max(isqrt(int(size)), _FEWEST_IN_END)
    depth *= size >= 8 * depth
    inward = np.array([0, depth, 4 * depth]) / size
    levels = np.concatenate([_LEVELS, inward, 1 - inward])
    if weights is None:
        ranks = (levels * (len(x) - 1) + 0.499).astype(np.intp)
        # A heap of 2% of the rows may lie anywhere, but all of a short column can be looked at.
        runs = np.arange(len(x)) if len(x) < _LONG else (ranks[:, None] + _RUN).ravel()
        values = order_statistics(x, np.concatenate([ranks, runs[runs < len(x)]]))
        values, near = values[: len(ranks)], values[len(ranks) :]
        close = np.abs(near[1:] - near[:-1]) <= 1e-12 * (values[3] - values[1])
        tied = bool(close.mean() > 0.015)
    else:
        order = x.argsort()
        below = weights[order].cumsum()
        # Just past each level, so that rounding does not decide between two equal choices.
        values = x[order[below.searchsorted((levels + 1e-11) * below[-1]).clip(max=len(x) - 1)]]
        values[5], tied = x[order[0]], True
    found = values.tolist()
    return Outline(found[:5], [found[5:8], found[8:]], depth), tied
