"""Which of some values are detached from the rest. `_loops/gaps.pxd` has the rule.

Real models are always a little wrong, so a small p-value under the fitted law is no evidence of a
gross error. A gap is. The more rows lie beyond it, the wider it must be: a large group is more
often a part of the population than a mistake.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import TINY, Flags, Floats
from rhofast._dispatch import core
from rhofast._engine import tuning


def beyond(values: Floats, cut: float) -> Flags:
    return np.zeros(len(values), bool) if cut == inf else (values >= cut) | (values <= -cut)


class Gap(NamedTuple):
    """How wide a gap must be: `least`, and up to `crowding` more if many rows lie beyond it."""

    least: float
    crowding: float
    evidence: float

    @classmethod
    def usual(cls) -> Gap:
        return cls(tuning.LEAST_GAP, tuning.CROWDING, tuning.GAP_EVIDENCE)

    def uncrowded(self) -> Gap:
        return Gap(self.least, 0.0, self.evidence)

    @property
    def rule(self) -> tuple[float, ...]:
        return (*self, tuning.LIGHTEST_TAIL, tuning.STRAGGLERS)

    def cut(self, values: Floats, side: float = 0.0, floor: float = 0.0) -> float:
        """Return the size from which values are detached, or infinity: see `core.tally_sizes`."""
        return core.least_detached(values, self.rule, side, floor)

    def detached(self, values: Floats) -> Flags:
        """Return the values whose sizes are detached. Typical sizes must be near 1.

        Zeros do not count, so that the events of a sparse column are judged among themselves.
        """
        return beyond(values, self.cut(values))

    def detached_misfits(self, misfits: Floats, floor: float, heap: Flags | None) -> Flags:
        """As `detached`, but it is the rows of the `heap` that do not count, and sizes under
        `floor` are raised to it."""
        counted = misfits if heap is None else misfits.compress(~heap)
        n_heaped = len(misfits) - len(counted)
        result = beyond(
            misfits, core.least_detached(counted, self.rule, 0.0, floor or TINY, n_heaped)
        )
        return result if heap is None else result & ~heap


def bump_limits(values: Floats, floor: float) -> tuple[float, float]:
    """Return the values from which a mere dip in the density parts rows from the rest of their
    side.

    A heavy tail has dips by chance, so the other side must have far fewer rows that far out.
    """
    limits = []
    for side in (-1, 1):
        cut = Gap(*tuning.BUMP).cut(values, side, floor)
        if cut < inf:
            own, mirrored = (np.count_nonzero(one * values >= cut) for one in (side, -side))
            cut = cut if own > 3 * mirrored else inf
        limits.append(side * cut)
    return limits[0], limits[1]
