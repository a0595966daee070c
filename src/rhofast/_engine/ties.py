"""Tell a response that is recorded on a few levels from one that is fitted exactly.

Both put many rows on one plane. Left alone, a robust fit takes that plane and flags the rest, and
a law with an edge lays it along the highest or lowest level.
"""

from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._dispatch import core
from rhofast._engine.design import Design

_PROBES = 500
_TIED = 0.04  # share of the commonest level from which laws with an edge are left out
_COARSE = 0.3  # and from which heavy laws are too, since their peak would sit on it
_BINARY_SHARE = 0.12  # share of rows on a second level from which y is binary, not constant
_MANY_ROWS = 7
_AMOUNTS, _NEAREST = 20, 0.15  # rows beside a constant, and their least size over their median
_HEAP = 2.0  # the commonest level's rows over the next one's, from which it is no mere rounding


class Levels(NamedTuple):
    """The commonest value of y, and the share of rows at it (0 if ties are only chance).

    `step` is the gap between neighbouring values if many are tied, and else 0.
    """

    mode: float
    share: float
    step: float
    heaped: bool = False

    @property
    def tied(self) -> bool:
        return self.share >= _TIED

    @property
    def coarse(self) -> bool:
        return self.share >= _COARSE


def find_levels(y: Floats) -> Levels:
    probes = np.sort(y if len(y) <= 2 * _PROBES else y[:: len(y) // _PROBES | 1])
    if np.count_nonzero(probes[1:] == probes[:-1]) < 3:
        return Levels(0.0, 0.0, 0.0)
    values, counts = np.unique(probes, return_counts=True)
    gaps = np.sort(values[1:] / 2 - values[:-1] / 2)
    step = 2 * float(gaps[len(gaps) // 10]) if len(gaps) else 0.0
    if counts.max() < 4:
        return Levels(0.0, 0.0, step)
    heaped = len(counts) < 2 or counts.max() > _HEAP * np.sort(counts)[-2]
    return Levels(float(values[counts.argmax()]), counts.max() / len(probes), step, heaped)


def level_gap(y: Floats, misfit: Floats, levels: Levels) -> float:
    """Return the typical residual of the rows that are off the commonest level, outliers aside."""
    others = y != levels.mode
    if not others.any():
        return 0.0
    near, middle = np.quantile(np.abs(misfit[others]), [0.25, 0.5])
    return float(min(middle, 3 * near))


def rounding_step(
    rows: "core.Rows", y: Floats, misfit: Floats, levels: Levels, design: Design
) -> float:
    """Return the size of the errors if the rows off an exact fit are its noise, else 0.

    `misfit` is the residual, and zero for the rows on the fit.
    """
    off = misfit != 0
    count, share = np.count_nonzero(off), off.mean()
    if count < 2:
        return 0.0
    flat = levels.coarse and np.mean(y[~off] == levels.mode) > 0.95
    with np.errstate(over="ignore"):
        step = float(np.diff(np.unique(y)).min() / design.spreads[-1])
    plain = misfit / design.roots
    steps = plain[off & (np.abs(plain) < 2.5 * step)] / step
    neighbours = np.round(steps[np.abs(steps - np.round(steps)) < 1e-6])
    # One other level beside a constant is no lattice: it is what outliers of one value look like.
    if len(neighbours) >= max(2 + flat, count / 4) and (not flat or len(set(neighbours)) > 1):
        return step
    if not flat or count < 3:
        return 0.0
    if ((y == 0) | (y == 1)).all():  # codes of an event, however rare, and no measurements
        return step
    plenty = count >= _MANY_ROWS
    common = share > (_BINARY_SHARE if plenty and len(neighbours) == count else _COARSE)
    if (
        common
        or _adjoins(plain[off])
        or ((plenty or share > _BINARY_SHARE) and _has_trend(rows, off))
    ):
        return level_gap(y, misfit, levels)
    return 0.0


def atom_gap(y: Floats) -> float:
    """Return how far y typically is from a value that it mostly has, if that is noise; else 0."""
    levels = find_levels(y)
    gaps = y[y != levels.mode] - levels.mode if levels.coarse else y[:0]
    sound = len(gaps) > _COARSE * len(y) or _adjoins(gaps)
    return level_gap(y, y - levels.mode, levels) if sound else 0.0


def _adjoins(values: Floats) -> bool:
    """Return whether many values lie on one side of zero and reach down to it, as amounts do."""
    if len(values) < _AMOUNTS or values.min() < 0 < values.max():
        return False
    return bool(np.abs(values).min() < _NEAREST * np.median(np.abs(values)))


def _has_trend(rows: "core.Rows", off: Flags) -> bool:
    """Return whether the design predicts which rows are off the commonest level."""
    size = rows.n_params
    return rows.explained((off - off.mean()) / off.std()) > size + 2 * np.sqrt(size) + 1
