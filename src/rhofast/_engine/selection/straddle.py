"""Starts for a search under a unimodal link.

Where the index straddles the link's mode, y rises and falls with it and no column need be
correlated with y. Their squares and products are: these are Li's principal Hessian directions.
"""

from collections.abc import Iterator

import numpy as np

from rhofast._data.validation import Floats
from rhofast._engine.curves.links import IndexLink

_MOST_COLUMNS = 8  # in a start; the search adds others once it has a slope to follow
_SPREADS = np.geomspace(0.25, 8, 6)  # of the index, in half-widths of the link's peak
_CENTRES = np.linspace(-2, 2, 9)  # where the mode falls, in deviations of the index
_ROWS = 1000  # on which starts are compared


def promising_columns(values: Floats, y: Floats) -> Iterator[list[int]]:
    """Yield ever more columns. Each goes with the centred y by itself, squared, or multiplied by
    the index of those before it."""
    squares = values**2
    alone = (values @ y) ** 2 + (squares @ y) ** 2 / np.maximum(squares.var(axis=1), 1)
    chosen: list[int] = []
    evidence = alone.copy()
    for _ in range(min(_MOST_COLUMNS, len(values))):
        evidence[chosen] = -1
        chosen.append(int(evidence.argmax()))
        yield sorted(chosen)
        index = _curved_direction(values[chosen], y) @ values[chosen]
        evidence = alone + (values @ (index * y)) ** 2


def _curved_direction(values: Floats, y: Floats) -> Floats:
    sizes, directions = np.linalg.eigh(values * y @ values.T)
    return np.asarray(directions[:, np.abs(sizes).argmax()])


def best_start(link: IndexLink, values: Floats, centred: Floats, y: Floats) -> Floats:
    """Return the intercept and slopes, on a grid around the mode, of least absolute misfit."""
    mode, width = link.peak()
    starts = []
    for direction in (_curved_direction(values, centred), values @ centred):
        unit = direction / ((direction @ values).std() or 1.0)
        for spread in (*_SPREADS * width, *-_SPREADS * width):
            starts += [np.append(mode + spread * centre, spread * unit) for centre in _CENTRES]
    grid = np.array(starts)
    # Evenly through the ranks of y, so that the order of the rows does not matter.
    rows = y.argsort(kind="stable")[:: max(len(y) // _ROWS, 1)]
    eta = grid[:, :1] + grid[:, 1:] @ values[:, rows]
    misfits = np.abs(link(eta.ravel()).reshape(eta.shape) - y[rows]).sum(axis=1)
    return np.asarray(grid[np.nan_to_num(misfits, nan=np.inf).argmin()])
