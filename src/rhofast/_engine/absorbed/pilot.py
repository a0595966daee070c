"""A robust start: slopes from differences within levels, and then each level's median."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import SEED, Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.absorbed.levels import stable_order
from rhofast._engine.absorbed.within import Point, Within
from rhofast._engine.design import Design, make_design
from rhofast._engine.objective import residuals
from rhofast._engine.pilot import sample_for

Estimator = Callable[[core.Rows, Design], Floats]


class LevelPilot(NamedTuple):
    point: Point
    residuals: Floats
    pivots: Flags  # the one row of each level that the pilot passes through
    excuses: Floats  # what each residual is multiplied by, since its level's effect is in doubt


def shared_sample(rows: core.Rows, sizes: Indices, count: int) -> Indices:
    """Return about so many of the rows that are not alone in their level, in canonical order."""
    shared = (sizes > 1).repeat(sizes)
    sample = rows.spread(count * len(shared) / np.count_nonzero(shared))
    return sample[shared[sample]]


def _slopes(
    rows: core.Rows, within: Within, count: int, members: Indices, estimator: Estimator
) -> Floats:
    """Fit the differences between some rows and others, drawn at random, of the same levels."""
    levels, slopes = within.levels, np.zeros(len(within.free))
    first = shared_sample(rows, levels.sizes, count)
    codes = levels.bounds.searchsorted(first, "right") - 1
    starts, sizes = levels.bounds[codes], levels.sizes[codes]
    second = members[starts + np.random.default_rng(SEED).integers(sizes - 1)]
    second = np.where(second == first, members[starts + sizes - 1], second)
    own, other = levels.loadings[first], levels.loadings[second]

    def differences(values: Floats) -> Floats:
        return (values[..., first] * other - values[..., second] * own) / np.hypot(own, other)

    X = differences(within.columns)
    varying = X.any(axis=1)
    if 0 < np.count_nonzero(varying) < len(first):
        design, table = make_design(X[varying].T, differences(rows.response), False, None)
        slopes[varying] = np.nan_to_num(design.parameters(estimator(table.sample(count), design)))
    return slopes


def level_pilot(
    rows: core.Rows, design: Design, within: Within, estimator: Estimator
) -> LevelPilot:
    """`estimator` gives robust coefficients for a small table."""
    levels, order, sizes = within.levels, rows.spread(rows.n_rows), within.levels.sizes
    # Each level's rows in canonical order, so that no choice depends on that of the caller.
    codes = np.arange(levels.n_levels, dtype=np.min_scalar_type(levels.n_levels)).repeat(sizes)
    members = order.take(stable_order(codes.take(order)))
    count = len(sample_for(rows, design, tuning.PILOT_ROWS))
    point = within.origin()._replace(slopes=_slopes(rows, within, count, members, estimator))
    left = residuals(rows, within.coefficients(point))
    left /= levels.loadings
    low, high = core.level_middles(left, levels.bounds)
    # Of two middle rows, that nearer to the other levels is the less likely to be wrong.
    usual = np.median(low / 2 + high / 2)
    effects = np.where(np.abs(low - usual) <= np.abs(high - usual), low, high)
    left -= levels.each_row(effects)
    zeros, pivots = np.flatnonzero((left == 0).take(members)), np.zeros(rows.n_rows, bool)
    pivots[members[zeros[zeros.searchsorted(levels.bounds[:-1])]]] = True
    excuses = levels.each_row(np.sqrt(1 - 1 / np.maximum(sizes, 2)))
    left *= levels.loadings
    return LevelPilot(point._replace(effects=effects), left, pivots, excuses)


def spare_a_row(gross: Flags, pivots: Flags, within: Within) -> Flags:
    """Keep one row of any level that would have none. Alone, it can move no slope."""
    if not gross.any():
        return gross
    sizes = within.levels.sizes
    return gross & ~(pivots & (within.levels.totals(gross) == sizes).repeat(sizes))
