"""From a table to the points that the search takes: standardised, shuffled, and without copies."""

from typing import NamedTuple

import numpy as np

from rhofast._data import Table
from rhofast._data.validation import SEED, Flags, Floats, Indices
from rhofast._densities.sample import column_units
from rhofast._engine.observations import count_ties
from rhofast._smoothers.scattered.model import Points
from rhofast._threads import ordered_map

_LEAST_NOISE = 2e-4  # of the spread of y: under it, the splines' own error would pass for structure
_REACH = 4.0  # a column's tail ends at a gap of this ratio, and values past it are clipped
_FARTHEST = 1e5  # spreads


class Units(NamedTuple):
    """The centres, spreads and limits of the columns that vary, then y's, and a typical weight."""

    varies: Flags
    centres: Floats
    spreads: Floats
    limits: Floats
    level: float
    size: float
    weight: float

    @classmethod
    def of(cls, table: Table) -> Units:
        varies = np.any(table.X[0] != table.X, axis=0)
        varies[0] |= not varies.any()
        X = table.X[:, varies]
        centres, spreads = column_units(X)
        ranks = np.array([1 + len(X) // 100, len(X) // 20])
        ordered = np.partition(X, [*ranks, *(len(X) - 1 - ranks)], axis=0)
        low, high = ordered[ranks] / 2 - centres / 2, ordered[-1 - ranks] / 2 - centres / 2
        # A column that is mostly one value, or skewed, has a MAD far under its useful range.
        spreads = np.maximum(spreads, (high[1] - low[1]) / 1.65)
        tails = np.vstack([ordered[: ranks[0] + 1], ordered[-1 - ranks[0] :]])
        sizes = np.sort(np.abs(tails / 2 - centres / 2) / (spreads / 2), axis=0)
        # From the 99th percentile, follow the tail for as long as it has no gap.
        sizes = np.maximum(sizes, np.maximum(2 * np.maximum(high[0], -low[0]) / spreads, 1))
        gaps = np.vstack([sizes[1:] > _REACH * sizes[:-1], np.ones(len(spreads), bool)])
        ends = sizes[gaps.argmax(axis=0), np.arange(len(spreads))]
        limits = np.maximum(np.minimum(_REACH * ends, _FARTHEST), _REACH * sizes[0])
        (level,), (size,) = column_units(table.y[:, None])
        weight = 1.0 if table.weights is None else float(np.median(table.weights))
        return cls(varies, centres, spreads, limits, level, size, weight)

    def columns(self, X: Floats) -> Floats:
        with np.errstate(over="ignore"):
            standard = (X[:, self.varies] - self.centres) / self.spreads
        return np.ascontiguousarray(standard.clip(-self.limits, self.limits).T)


def _ranks(column: Floats) -> Indices:
    return np.unique(column, return_inverse=True)[1]


def arranged(table: Table, offset: Floats, workers: int = 1) -> tuple[Indices, Indices]:
    """Return the rows to fit, and each row's place among them. Their order looks random, and
    follows from their values alone.

    If rows that share their x nearly always share their y, far more than by chance, they are
    copies, as in a bootstrap sample. Counting them twice would make their noise look like signal.
    """
    rng, y, keys = np.random.default_rng(SEED), table.y, np.zeros(len(offset))
    for ranks in ordered_map(_ranks, (*table.X.T, offset), workers):
        if ranks.any():  # a constant column must not use up a draw, and so change the order
            keys += (1 + rng.random()) * ranks
    rows = keys.argsort()
    if not np.diff(keys[rows]).all():  # only ties need the slower sort
        rows = np.lexsort((y, keys) if table.weights is None else (table.weights, y, keys))
    new_site = np.append(True, np.diff(keys[rows]) != 0)
    new = new_site | np.append(True, y[rows][1:] != y[rows][:-1])
    visits = np.diff(np.flatnonzero(new_site), append=len(y))
    alike = np.sum((np.unique(y, return_counts=True)[1] / len(y)) ** 2)
    by_chance = (1 - alike) * np.count_nonzero(visits > 1)  # sites that would have several y
    if len(visits) <= 8 or new.sum() - len(visits) >= 0.1 * by_chance - 0.5:
        new[:] = True
    order, places = rng.permutation(np.count_nonzero(new)), np.empty(len(y), np.intp)
    inverse = np.empty_like(order)
    inverse[order] = np.arange(len(order))
    places[rows] = inverse[new.cumsum() - 1]
    return rows[new][order], places


def points_of(table: Table, units: Units) -> Points:
    y = ((table.y - units.level) / units.size).clip(-1e60, 1e60)
    weights = np.ones(len(y)) if table.weights is None else table.weights / units.weight
    least_scale, (mode, count, _) = _LEAST_NOISE, count_ties(y)
    # A robust fit would sit on a common value, and call every other level outliers.
    if 0.3 * len(y) <= count < len(y) and abs(mode) < 5:
        near, middle = np.quantile(np.abs(y[y != mode] - mode), [0.25, 0.5])
        least_scale = max(least_scale, 0.7 * min(middle, 3 * near))
    columns, weights = units.columns(table.X), weights.clip(1e-9, 1e9)
    return Points(columns, y, weights, float(len(y)), _LEAST_NOISE**2, least_scale)
