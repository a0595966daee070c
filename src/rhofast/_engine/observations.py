"""A response, with the one exact count of its ties and of the lattice that it was rounded to."""

from typing import NamedTuple

import numpy as np

from rhofast._data.ties import merge_near_ties
from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core

_APART = 1e-7  # of the range: no rounding error parts two values by so much
FEWEST_OFF = 2  # so few rows off a heap have no law of their own to be judged by


class Ties(NamedTuple):
    """The commonest value, how many rows have it, and the step between tied values (0 if none)."""

    mode: float
    n_tied: int
    step: float


def count_ties(y: Floats) -> Ties:
    ordered = np.sort(y)
    if core.least_gap(ordered) > _APART:
        return Ties(float(ordered[0]), 1, 0.0)
    ordered = merge_near_ties(ordered)
    rises = ordered[1:] != ordered[:-1]
    if np.count_nonzero(rises) > 0.9 * len(y):  # the few ties are chance, or copies of rows
        return Ties(float(ordered[0]), 1, 0.0)
    starts = np.flatnonzero(np.concatenate([[True], rises]))
    values, counts = ordered[starts], np.diff(starts, append=len(y))
    # A step counts as often as the rarer of its two ends is repeated. A heap among distinct
    # values, such as zeros among amounts, is then no lattice.
    steps, repeats = values[1:] / 2 - values[:-1] / 2, np.minimum(counts[1:], counts[:-1]) - 1
    order = steps.argsort(kind="stable")
    totals = repeats[order].cumsum()
    step = 2 * steps[order[totals.searchsorted(totals[-1] / 2)]] if repeats.any() else 0.0
    return Ties(float(values[counts.argmax()]), int(counts.max()), float(step))


class Observations(NamedTuple):
    """What the engine knows of y beyond its values."""

    at_mode: Flags  # the rows with the commonest value
    step: float  # of the lattice, in working units

    @classmethod
    def of(cls, y: Floats, unit: float, sample: Indices) -> Observations:
        """A long table is sorted only if a `sample` of its rows has ties."""
        ties = count_ties(y[sample])
        if ties.n_tied == 1:
            return cls(np.zeros(len(y), bool), 0.0)
        ties = ties if len(sample) == len(y) else count_ties(y)
        at_mode = y == ties.mode
        if np.count_nonzero(at_mode) < ties.n_tied:  # the others differ in their last bits
            distances = np.abs(y / 2 - ties.mode / 2)
            at_mode = distances <= np.partition(distances, ties.n_tied - 1)[ties.n_tied - 1]
        return cls(at_mode & (len(y) - ties.n_tied > FEWEST_OFF), ties.step / unit)

    @property
    def heaped(self) -> bool:
        """Whether most rows have one value, so that the median says nothing."""
        return 2 * int(np.count_nonzero(self.at_mode)) > len(self.at_mode)

    @property
    def has_atom(self) -> bool:
        """Whether so many rows have one value that a density would do best to sit on it."""
        return 4 * int(np.count_nonzero(self.at_mode)) > len(self.at_mode)

    def take(self, index: Indices) -> Observations:
        return self._replace(at_mode=self.at_mode[index])
