"""Find the values that have a mass of their own, with no family to judge them by."""

import numpy as np

from rhofast._data.validation import Floats, Indices

_LEAST_SHARE = 0.02  # a smaller heap hardly shows in a histogram
_EXCESS = 5.0  # over its neighbours; the mode of a power law x⁻² has 4 times the next value's rows
_CHANCE = 2.0  # standard deviations by which a neighbour's count may have fallen short
_FEWEST_VALUES = 10  # with fewer, the sample is discrete, and no value is different in kind


def find_heaps(counts: Floats, on_lattice: bool) -> tuple[Indices, Floats]:
    """Take the count of each rising value. Return where heaps are, and the usual count there."""
    places = (counts >= max(_LEAST_SHARE * counts.sum(), _EXCESS)).nonzero()[0]
    if not len(places) or len(counts) < _FEWEST_VALUES:
        return places[:0], counts[:0]
    # Off a lattice, the nearest value may be far away, and a heap too.
    reach = 1 if on_lattice else 3
    padded, steps = np.pad(counts, reach), np.arange(1, reach + 1)
    sides = padded[reach + places[:, None, None] + np.array([-steps, steps])]
    usual = np.median(sides, axis=2).max(axis=1)
    heaped = counts[places] > _EXCESS * (usual + _CHANCE * np.sqrt(usual) * on_lattice)
    return places[heaped], usual[heaped]
