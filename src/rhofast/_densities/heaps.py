"""Set apart the heaps that a family cannot explain.

The family is fitted to the other values, given that they avoid the heaps' cells. That is the
maximum likelihood of the model in which each heap has an extra mass of its own.
"""

from math import tau
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._densities import tuning
from rhofast._densities.atoms import find_heaps
from rhofast._densities.law import RecordedLaw
from rhofast._densities.sample import Sample
from rhofast._densities.search import FamilySolution
from rhofast.families._scipy import CircularFamily

_FEWEST_LEFT = 3  # different values, for a family to be fitted to
_OVER_REPEATS = 8.0  # times the upper quartile, which 1 in 65,000 exponential counts passes
_CHANCE = 3.0  # standard deviations by which a heap tops its neighbours
_NEIGHBOURS = 40  # values next to an end of the sample, which show how often values repeat there
_RARE_TIE = 1e-3  # the chance of so many repeats at an end, under which they are a heap


class Heaps(NamedTuple):
    """The whole sample, and which of its values are heaps."""

    whole: Sample
    at: Flags

    @property
    def values(self) -> Floats:
        return self.whole.x[self.at]

    @property
    def counts(self) -> Floats:
        return self.whole.weights[self.at]

    def rest(self) -> Sample:
        return self.whole.take(~self.at)._replace(holes=tuple(self.values.tolist()))

    def atoms(self, solution: FamilySolution, rest: Sample) -> dict[float, float]:
        """Return each heap's own mass: its share, less what the family puts in its cell."""
        masses = self.counts / self.whole.total
        if rest.resolution:
            window = rest.truncation
            if isinstance(solution.setting.family, CircularFamily):
                window = (
                    self.whole.x[0] - rest.resolution / 2,
                    self.whole.x[0] - rest.resolution / 2 + tau * solution.parameters[-1],
                )
            cells = RecordedLaw(solution, window, {}).cells(self.values, rest.resolution)
            masses = np.fmax(masses - cells * (1 - masses.sum()) / (1 - cells.sum()), 0)
        return dict(zip(self.values.tolist(), masses.tolist(), strict=True))

    def log_likelihood(self) -> float:
        """Return that of the division of the rows among the heaps and the rest."""
        counts = np.append(self.counts, self.whole.total - self.counts.sum())
        return float(counts @ np.log(counts / self.whole.total))

    def gross(self, rest: Sample, held_loc: float) -> Flags:
        """Return which heaps are a minority far from the rest, as codes for "missing" are."""
        ranks = rest.weights.cumsum().searchsorted(np.array([0.05, 0.95]) * rest.total)
        beyond = np.abs(self.values - self.values.clip(*rest.x[ranks]))
        few = self.counts < tuning.SUSPECT_SHARE * self.whole.total
        return few & (beyond > tuning.GROSS_HEAP * rest.spread) & (self.values != held_loc)


def _tied_ends(sample: Sample, counts: Floats) -> list[int]:
    """Return the lowest and the highest value, if they repeat far more than those next to them.

    However few its rows, such a heap would drag a free endpoint out to it, as a code of -1 among
    amounts does. Distant values are passed over, since the outlier component takes them.
    """
    reach = tuning.GROSS_HEAP * sample.spread
    first, stop = sample.x.searchsorted([sample.centre - reach, sample.centre + reach]).tolist()
    found = []
    for inward in (range(first, stop), range(stop - 1, first - 1, -1)):
        if len(inward) > _FEWEST_LEFT and counts[inward[0]] > 1:
            others = counts[inward[1 : 1 + _NEIGHBOURS]]
            # Take counts to be geometric, with the chance of a repeat from Laplace's rule.
            repeat = ((others - 1).clip(0).sum() + 1) / (others.sum() + 2)
            if repeat ** (counts[inward[0]] - 1) < _RARE_TIE:
                found.append(inward[0])
    return found


def suspect_heaps(sample: Sample, step: float, counts: Floats) -> Heaps | None:
    """Return the values that stand out from their neighbours. `counts` has each one's rows."""
    ends = _tied_ends(sample, counts)
    if not ends and counts.max() < tuning.HEAP_SHARE * counts.sum():
        return None
    low, high = sample.intervals or (sample.x, sample.x)
    exact = np.flatnonzero(low == high)
    if len(exact) <= _FEWEST_LEFT:
        return None
    counts = counts[exact]
    padded = np.pad(counts, 1)
    beside = np.maximum(padded[:-2], padded[2:])
    # Looser than the histogram's test: on a lattice, a heap that the family explains is given back.
    heaped = counts > np.maximum(
        tuning.HEAP_EXCESS * beside, beside + _CHANCE * np.sqrt(counts + beside)
    )
    heaped &= counts >= (tuning.HEAP_SHARE if step else 0.5) * counts.sum()
    heaped[find_heaps(counts, step > 0)[0]] = True
    if not step:  # among weighted or resampled rows, many values repeat
        heaped &= counts > _OVER_REPEATS * np.quantile(counts, 0.75, method="lower")
    heaped |= np.isin(exact, ends)
    at = np.zeros(len(sample.x), bool)
    for place in exact[heaped]:  # a heap that a censored row may belong to has no known size
        at[place] = not ((low < sample.x[place]) & (sample.x[place] < high)).any()
    return Heaps(sample, at) if 0 < at.sum() <= len(exact) - _FEWEST_LEFT else None
