"""From slopes and effects to the parameters that a design of dummies would have had.

The effects have one level more than the dummies, and make some columns redundant. Of the many
equal fits, the dummies' is that in which each column that depends on earlier ones has no
coefficient.
"""

from typing import NamedTuple

import numpy as np

from rhofast._data.columns import Coded
from rhofast._data.validation import Flags, Floats, Indices
from rhofast._engine.absorbed.within import Redundancy
from rhofast._engine.design import Design

NO_LEVEL = -1  # vectors by level end in a zero, which this picks
_DUST = 1e-8  # in the columns' spreads: what rounding leaves of a zero


class Contrasts(NamedTuple):
    """Linear functions of a fit, one to a row. Each has weights on the working coefficients and
    on a few `shared` effects, such as the first level's, and adds the effect of its `own` level."""

    coefficients: Floats
    shared: Floats
    own: Indices

    def take(self, index: Indices | Flags) -> Contrasts:
        return Contrasts(*(part[index] for part in self))  # type: ignore[arg-type]

    def values(self, coefficients: Floats, effects: Floats, shared: Indices) -> Floats:
        own = np.append(effects, 0)[self.own]
        return self.coefficients @ coefficients + self.shared @ effects[shared] + own


def _pivots(changes: Floats, absent: list[int], order: Indices) -> Indices:
    """Return a parameter for each redundant change to set to zero: those that are `absent`, and
    then the latest in `order`."""
    left, found = changes, list[int]()
    while len(left):
        sizes = np.abs(left).max(axis=0)
        latest = order[np.flatnonzero(sizes[order] > _DUST)[-1]]
        found.append(absent[len(found)] if len(found) < len(absent) else latest)
        row = np.abs(left[:, found[-1]]).argmax()
        left = np.delete(
            left - np.outer(left[:, found[-1]] / left[row, found[-1]], left[row]), row, 0
        )
    return np.array(found)


class Coding:
    """`present` has the codes of the levels with rows. `intercept` is the caller's own."""

    def __init__(
        self,
        design: Design,
        redundancy: Redundancy,
        coded: Coded,
        present: Indices,
        intercept: bool,
    ) -> None:
        size, n_levels, spreads = redundancy.coefficients.shape[1], len(present), design.spreads
        unitless = design._replace(centres=design.centres / spreads, spreads=np.ones(len(spreads)))
        weights = unitless.per_unit(np.eye(size)).T
        count, lead = len(weights), len(weights) + 1 - len(spreads)
        # The candidates are the design's parameters and then the levels.
        candidates = np.vstack([weights, np.zeros((n_levels, size))])
        own = np.append(np.full(count, NO_LEVEL), np.arange(n_levels))
        units = spreads[-1] / np.concatenate([np.ones(lead), spreads[:-1], np.ones(n_levels)])
        if design.constant is not None:
            units[design.constant[0]] = spreads[-1]
        changes = np.hstack([redundancy.coefficients @ weights.T, redundancy.effects])
        absent = [0] * (lead > intercept) + [count] * bool(not coded.full and present[0] == 0)
        first = lead + coded.position
        order = np.r_[:first, count : count + n_levels, first:count]
        pivots = _pivots(changes, absent, order)

        self.shared = own[pivots][pivots >= count]
        picks = np.hstack([candidates[pivots], own[pivots, None] == self.shared])
        self._amounts = np.linalg.solve(changes[:, pivots].T, picks)  # of each change, to undo
        self._redundancy = redundancy._replace(effects=np.pad(redundancy.effects, ((0, 0), (0, 1))))
        self._places = np.full(coded.n_levels, self.shared[0] if len(self.shared) else NO_LEVEL)
        self._places[present] = np.arange(n_levels)

        lost = np.append(design.aliased, np.zeros(n_levels, bool))
        lost[pivots] = True
        levels = np.where(
            np.isin(np.arange(coded.n_levels), present), count + self._places, pivots[0]
        )
        shown = np.r_[lead - intercept : first, levels[int(not coded.full) :], first:count]
        self.parameters = self.contrasts(candidates[shown], own[shown])
        self.units, self.aliased = units[shown], lost[shown]

    def levels(self, codes: Floats) -> Indices:
        """Return the level of each new row. One that had no rows has no effect of its own."""
        return self._places[np.nan_to_num(codes).astype(np.intp)]

    def contrasts(self, coefficients: Floats, own: Indices) -> Contrasts:
        """Return some sums of working coefficients and an effect, as the dummies' fit has them."""
        redundancy, size = self._redundancy, coefficients.shape[1]
        exposure = coefficients @ redundancy.coefficients.T + redundancy.effects.T[own]
        undone = np.where(np.abs(exposure) < _DUST, 0, exposure) @ self._amounts
        return Contrasts(coefficients - undone[:, :size], -undone[:, size:], own)
