"""Compare each cell with the cells around it, which under white noise are independent of it."""

from itertools import product
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats, Indices

_REACH = {1: 3, 2: 1, 3: 1}  # by dimension; in 1-D a median of six survives two spikes
_SAMPLE = 2**14  # cells, enough to tell the shape of a law's tails
_BLOCK = 2**16  # cells at a time, which bounds the memory


class Neighbours(NamedTuple):
    """For some cells: their values, and their neighbours' median and interquartile range."""

    own: Floats
    median: Floats
    spread: Floats


def sample(values: Floats) -> Neighbours:
    """Describe cells spread evenly over the array, of those that have no missing neighbour."""
    # Multiples of the golden ratio fall in step with no period of the array.
    cells = np.arange(min(values.size, _SAMPLE))
    if values.size > _SAMPLE:
        cells = np.unique((cells * (np.sqrt(5) - 1) / 2 % 1 * values.size).astype(np.intp))
    found = _describe(*_padded(values), values.shape, cells)
    complete = ~np.isnan(found.own + found.spread)
    return Neighbours(*(part[complete] for part in found))


def survey(values: Floats) -> Neighbours:
    """Describe every cell of an array that has none missing."""
    padded, offsets = _padded(values)
    found = np.empty((3, values.size))
    for start in range(0, values.size, _BLOCK):
        cells = np.arange(start, min(start + _BLOCK, values.size))
        found[:, start : start + _BLOCK] = _describe(padded, offsets, values.shape, cells)
    return Neighbours(*found.reshape(3, *values.shape))


def _padded(values: Floats) -> tuple[Floats, Indices]:
    """Return the array mirrored at its edges, and the flat offsets of a cell's neighbours."""
    reach = _REACH[values.ndim]
    padded = np.ascontiguousarray(np.pad(values, reach, "reflect"))
    moves = [move for move in product(range(-reach, reach + 1), repeat=values.ndim) if any(move)]
    return padded, np.array(moves) @ padded.strides // padded.itemsize


def _describe(
    padded: Floats, offsets: Indices, shape: tuple[int, ...], cells: Indices
) -> Neighbours:
    places = tuple(index + _REACH[padded.ndim] for index in np.unravel_index(cells, shape))
    centres, flat = np.ravel_multi_index(places, padded.shape), padded.ravel()
    around = np.sort(flat[centres[:, None] + offsets], axis=1)
    half, quarter = len(offsets) // 2, len(offsets) // 4
    spread = around[:, -1 - quarter] - around[:, quarter]
    spread[np.isnan(around[:, -1])] = np.nan
    return Neighbours(flat[centres], (around[:, half - 1] + around[:, half]) / 2, spread)
