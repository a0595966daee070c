"""Tell a response that is recorded on a few levels from one that is fitted exactly.

Both put many rows on one plane. Left alone, a robust fit takes that plane and flags the rest, and
a law with an edge lays it along the highest or lowest level.
"""

from typing import NamedTuple

import numpy as np

from rhofast._dispatch import core
from rhofast._validation import Floats

_PROBES = 500
_TIED = 0.04  # share of the commonest level from which laws with an edge are left out
_COARSE = 0.3  # and from which heavy laws are too, since their peak would sit on it


class Levels(NamedTuple):
    """The commonest value of y, and the share of rows at it (0 if ties are only chance)."""

    mode: float
    share: float

    @property
    def tied(self) -> bool:
        return self.share >= _TIED

    @property
    def coarse(self) -> bool:
        return self.share >= _COARSE


def find_levels(y: Floats) -> Levels:
    probes = np.sort(y if len(y) <= 2 * _PROBES else y[:: len(y) // _PROBES | 1])
    if not (probes[3:] == probes[:-3]).any():
        return Levels(0.0, 0.0)
    values, counts = np.unique(probes, return_counts=True)
    return Levels(float(values[counts.argmax()]), counts.max() / len(probes))


def level_gap(y: Floats, levels: Levels) -> float:
    """Return the typical distance from the commonest level to the rows that are not on it."""
    return float(np.quantile(np.abs(y[y != levels.mode] / 2 - levels.mode / 2), 0.25)) * 2


def rounding_step(rows: "core.Rows", y: Floats, misfit: Floats, levels: Levels) -> float:
    """Return the size of the errors if the rows off an exact fit are its noise, else 0.

    `misfit` is the residual in the units of y, and zero for the rows on the fit.
    """
    off = misfit != 0
    count, share = np.count_nonzero(off), off.mean()
    if count < 3:
        return 0.0
    values, counts = np.unique(y, return_counts=True)
    if np.count_nonzero(counts > 1) > 1:
        step = float(np.diff(values[counts > 1] / 2).min()) * 2
        steps = misfit[np.abs(misfit) < 2.5 * step] / step
        whole = np.abs(steps - np.round(steps)) < 1e-6
        neighbours = np.round(steps[whole & (steps != 0)])
        if len(neighbours) >= max(3, count / 4) and len(np.unique(neighbours)) > 1:
            return step
    if levels.share > 0.5 and np.all(y[~off] == levels.mode):
        if share > 0.3 or (share > 0.12 and _has_trend(rows, off)):
            return level_gap(y, levels)
    return 0.0


def _has_trend(rows: "core.Rows", off: Floats) -> bool:
    """Return whether the design predicts which rows are off the commonest level."""
    design = rows.data[:-1].clip(-10, 10)
    design -= design.mean(axis=1, keepdims=True)
    score = design @ off
    statistic = score @ np.linalg.lstsq(design @ design.T, score, rcond=None)[0] / off.var()
    return statistic > len(design) + 3 * np.sqrt(len(design)) + 4
