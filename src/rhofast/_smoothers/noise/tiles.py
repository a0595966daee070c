"""Cut an array into tiles of place and frequency, and find those that hold only noise.

The transform is orthonormal, so white Gaussian noise is independent from tile to tile. A tile that
is chosen because the tiles around it are quiet is then a fair sample of the noise, and since a
signal's power comes in clusters, it has little of the signal.
"""

from math import prod

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from rhofast._data.validation import Floats

_MOST_CELLS = 2**16  # a sample of this many reads the noise to within a percent
_REACH = {1: 5, 2: 2, 3: 1, 4: 1}  # in frequencies, by dimension: some tens of tiles in all


def windows(values: Floats, shape: tuple[int, ...], steps: tuple[int, ...]) -> Floats:
    """Return a view of windows `steps` apart, or further if that would be more than is needed.

    The first axes are of places, and the last as many are of the cells in a window.
    """
    view = sliding_window_view(values, shape)[tuple(slice(None, None, step) for step in steps)]
    while prod(view.shape[: values.ndim]) * prod(steps) > 2 * _MOST_CELLS:
        longest = int(np.argmax(view.shape[: values.ndim]))
        if view.shape[longest] == 1:
            break
        view = view[(slice(None),) * longest + (slice(None, None, 2),)]
    return view


def transform(cells: Floats, bases: list[Floats]) -> Floats:
    """Multiply each of the last axes by its basis, which has a function in each column."""
    for basis in bases:
        cells = np.tensordot(cells, basis, (cells.ndim - len(bases), 0))
    return cells


def lapped_powers(values: Floats, sides: tuple[int, ...]) -> Floats:
    """Return the squares of the modified cosine transform, by place and then by frequency.

    Its windows are tapered, so that a strong wave does not leak into other frequencies.
    """
    bases = []
    for side in sides:
        cells = np.arange(2 * side)[:, None] + 0.5
        waves = np.cos(np.pi / side * (cells + side / 2) * (np.arange(side) + 0.5))
        taper = np.sin(np.pi / 2 * np.sin(np.pi * cells / (2 * side)) ** 2)
        bases.append(np.sqrt(2 / side) * taper * waves if side > 1 else np.ones((1, 1)))
    return transform(windows(values, tuple(map(len, bases)), sides), bases) ** 2


def surroundings(powers: Floats) -> Floats:
    """Return how loud it is around each tile, from the other tiles alone. Places are rows."""
    bands = [
        1.0 * (np.abs(np.subtract.outer(range(side), range(side))) <= _REACH[powers.ndim - 1])
        for side in powers.shape[1:]
    ]
    near, count = transform(powers, bands), transform(np.ones(powers.shape[1:]), bands)
    here = (near - powers) / (count - 1)
    elsewhere = (near.sum(axis=0) - near) / count
    return here * np.sqrt(np.abs(elsewhere))
