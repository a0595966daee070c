"""Stand a few weighted values in for a sample that lies in chunks.

Each chunk is sorted and counted, and the counts are merged in a tree. Where the different values
are too many to bring back, runs of them give way to nodes with the same first three moments, as
in a fit in memory. Values stay exact at the ends, beside gaps, and where they are heaped.
"""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.chunks import aligned, pieces_of
from rhofast._data.validation import Floats, real_array, refuse, require_finite
from rhofast._densities import tuning
from rhofast._densities.sample import sort_values
from rhofast._dispatch import core
from rhofast._split import merged, task

_HEAVY = 1e-3  # the share of a chunk from which a value may be part of a heap


class Summary(NamedTuple):
    values: Floats  # rising
    weights: Floats
    pieces: list[Any]  # a task for each chunk of x
    lengths: list[int]

    @property
    def grain(self) -> float:
        """How many different observations a typical value stands for."""
        merged = len(self.values) > tuning.EXACT_VALUES
        return max(sum(self.lengths) / len(self.values), 1.0) if merged else 1.0


def read_piece(x: Any, name: str = "x") -> Floats:
    values = real_array(x, name, (1, 2))
    if values.ndim == 2 and values.shape[1] != 1:
        raise ValueError(f"{name} has {values.shape[1]} columns; pass a 1-D array.")
    return values.reshape(-1)


def _merge(exact: bool, *tables: Floats) -> Floats:
    x, weights = np.concatenate(tables, axis=1)
    if not weights.any():
        return np.empty((2, 0))
    sample = sort_values(x, None if (weights == 1).all() else weights)
    if exact or len(sample.x) <= 2 * tuning.EXACT_VALUES:
        return np.array([sample.x, sample.weights])
    heaps = np.flatnonzero(sample.weights > _HEAVY * sample.total).tolist()
    sample = sample._replace(grain=sample.total / len(sample.x))
    foci = [*heaps, *sample.cliffs(0), *sample.cliffs(1), sample.middle]
    longest = 2 * len(sample.x) // tuning.EXACT_VALUES
    return core.compress(sample.x, sample.weights, foci, longest)


def _tally(exact: bool, start: int, x: Any, weights: Any) -> Floats:
    values = read_piece(x)
    counts = np.ones(len(values)) if weights is None else read_piece(weights, "weights")
    try:
        require_finite(values, "x")
        require_finite(counts, "weights")
        refuse(counts < 0, "weights", "negative", "pass how many times each value was seen")
    except ValueError as error:
        raise ValueError(f"in the chunk that starts at row {start}, {error}") from None
    return _merge(exact, np.array([values, counts]))


def summarise(x: Any, weights: Any, exact: bool) -> Summary:
    """If `exact`, as for a discrete family, every different value is kept."""
    pieces, lengths = pieces_of(x)
    counts = [None] * len(pieces) if weights is None else aligned(weights, "weights", lengths)
    starts = np.cumsum([0, *lengths]).tolist()
    parts = [task(_tally, exact, *own) for own in zip(starts, pieces, counts, strict=False)]
    values, totals = merged(parts, partial(_merge, exact))
    return Summary(values, totals, pieces, lengths)
