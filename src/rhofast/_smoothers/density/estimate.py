"""Estimate a density: undo ties, warp the axes, bin, and smooth."""

from math import ceil, inf, log2
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._smoothers.density.local import FINEST, smooth_counts
from rhofast._smoothers.density.ranks import outline
from rhofast._smoothers.density.rounding import RoundedRows, untie
from rhofast._smoothers.density.surface import DensitySurface
from rhofast._smoothers.density.warp import REACH, Ends, Warp, choose_warp

# For one and two dimensions.
_CELLS_PER_UNIT = {1: 14.0, 2: 5.0}  # of a warped axis, times the fifth root of the rows
_MOST_CELLS = {1: 2**15, 2: 192}
_REFINEMENT = {1: 4, 2: 2}
_UNRESOLVED = 0.05  # of the mass at the finest bandwidths, past which the grid is refined
_LEAST_WIDTH = 0.6  # lattice steps; a narrower kernel would show the steps


class Estimate(NamedTuple):
    surface: DensitySurface
    widths: Floats  # the bandwidth at each node, in cells
    size: float
    steps: list[float]
    atoms: dict[float, float]
    resolved: bool  # whether the grid is fine enough for every feature


def estimate(columns: Floats, weights: Floats | None, bounds: list[Ends]) -> Estimate:
    """Take a row for each axis, and weights that count rows. A bounded axis comes first."""
    d, size = len(columns), columns.shape[1] if weights is None else float(weights.sum())
    rows = RoundedRows(columns, weights, size, [0.0] * d, {})
    outlines = [outline(x, None, columns.shape[1]) for x in columns] if weights is None else []
    if weights is not None or any(tied for _, tied in outlines):
        rows = untie(columns, weights, bounds)
        # A heap at an end of the sample, such as dry days, shows that nothing lies beyond it.
        ends = zip((columns[0].min(), columns[0].max()), bounds[0], strict=True)
        low, high = (float(end) if end in rows.atoms else given for end, given in ends)
        if (low, high) != bounds[0]:
            return estimate(columns, weights, [(low, high)])
        outlines = [outline(x, rows.weights, rows.size) for x in rows.columns]
    warps = [choose_warp(one, ends) for (one, _), ends in zip(outlines, bounds, strict=True)]
    slope = 0.0
    # A shear would blur an edge of the second column, or the short end on which its warp centres.
    is_open = bounds[-1] == (-inf, inf) and warps[-1].edges == (None, None)
    if d == 2 and is_open and warps[1].centre == outlines[1][0].quantiles[2]:
        slope, rows, warps[1] = _sheared(rows, warps)
    axes = np.array([(warp.centre, warp.scale, REACH, *warp.span) for warp in warps])
    per_unit = _CELLS_PER_UNIT[d] * rows.size**0.2
    total = rows.columns.shape[1] if rows.weights is None else rows.weights.sum()
    while True:
        cells = tuple(_cells(per_unit * max(stop - start, 1), d) for *_, start, stop in axes)
        counts = core.bin_warped(rows.columns, rows.weights, axes, cells)
        least = _least_widths(DensitySurface(warps, slope, counts), rows.steps)
        heights, widths = smooth_counts(counts * (rows.size / total), least)
        resolved = bool(heights[widths < 2 * FINEST].sum() < _UNRESOLVED)
        if resolved or max(cells) == _MOST_CELLS[d]:
            break
        per_unit *= _REFINEMENT[d]
    if rows.atoms:
        values, shares = np.array(list(rows.atoms.items())).T.copy()
        spikes = core.bin_warped(values[None], shares, axes, cells)
        spikes[[0, -1]] *= 2  # an end node stands for half a cell
        heights = heights * (1 - shares.sum()) + spikes
    return Estimate(
        DensitySurface(warps, slope, heights), widths, rows.size, rows.steps, rows.atoms, resolved
    )


def _cells(wanted: float, d: int) -> int:
    """Round up to 2 or 3 times a power of two, for which transforms are quick."""
    power = 2 ** ceil(log2(max(wanted, 16)))
    return int(min(3 * power // 4 if 3 * power >= 4 * wanted else power, _MOST_CELLS[d]))


def _least_widths(grid: DensitySurface, steps: list[float]) -> Floats | None:
    """Return the bandwidth in cells, at each node, that hides the lattice."""
    if not any(steps):
        return None
    sides = []
    for axis, step in enumerate(steps):
        nodes = np.arange(grid.heights.shape[axis]).clip(1, grid.heights.shape[axis] - 2)
        with np.errstate(all="ignore"):
            lengths = grid.values_at(axis, nodes + 0.5) - grid.values_at(axis, nodes - 0.5)
            sides.append(np.nan_to_num(_LEAST_WIDTH * step / lengths).clip(0, len(nodes)))
    return sides[0] if len(sides) == 1 else np.maximum.outer(*sides)


def _sheared(rows: RoundedRows, warps: list[Warp]) -> tuple[float, RoundedRows, Warp]:
    """Take the first column's trend out of the second, so that a thin cloud fills the grid."""
    x, y = (column - warp.centre for column, warp in zip(rows.columns, warps, strict=True))
    u, v = (x / warps[0].scale).clip(-1e100, 1e100), (y / warps[1].scale).clip(-1e100, 1e100)
    # Weighted least squares, in which a far row has almost no weight.
    trust = (1 if rows.weights is None else rows.weights) * (1 / (1 + u * u + v * v)) ** 2
    u, v = u - np.average(u, weights=trust), v - np.average(v, weights=trust)
    slope = float((trust * u) @ v / ((trust * u) @ u)) * warps[1].scale / warps[0].scale
    rest = rows.columns[1] - slope * x
    shape = outline(rest, rows.weights, rows.size)[0]
    if shape.ends[1][0] - shape.ends[0][0] < 1e-9 * warps[1].scale:
        raise ValueError("x's rows lie on a line, so they have no density; pass one column.")
    sheared = rows._replace(columns=np.array([rows.columns[0], rest]))
    return slope, sheared, choose_warp(shape, (-inf, inf))
