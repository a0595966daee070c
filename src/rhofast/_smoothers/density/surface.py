"""A fitted density: linear between the nodes of a grid, on warped axes."""

from functools import cached_property
from math import log

import numpy as np

from rhofast._data.validation import Floats, Indices
from rhofast._smoothers.density.warp import Warp


class DensitySurface:
    """`heights` are masses per cell. Points come as one row for each axis.

    The second axis is that of `x[1] - slope * (x[0] - warps[0].centre)`.
    """

    def __init__(self, warps: list[Warp], slope: float, heights: Floats) -> None:
        self.warps, self.slope, self.heights = warps, slope, heights

    def _locate(self, axis: int, x: Floats) -> tuple[Indices, Floats, Floats]:
        """Return each value's cell, its share of the way across, and the log of cells per unit."""
        warp, cells = self.warps[axis], self.heights.shape[axis] - 1
        (start, stop), (u, slope) = warp.span, warp.forward(x)
        places = ((u - start) * (cells / (stop - start))).clip(0, cells)
        cell = np.minimum(places.astype(np.intp), cells - 1)
        inside = (x >= warp.bounds[0]) & (x <= warp.bounds[1]) & np.isfinite(x)
        return cell, places - cell, np.where(inside, slope + log(cells / (stop - start)), -np.inf)

    def values_at(self, axis: int, places: Floats) -> Floats:
        """Return the values at some places, which are counted in cells."""
        start, stop = self.warps[axis].span
        cells = self.heights.shape[axis] - 1
        return self.warps[axis].backward(start + places * ((stop - start) / cells))

    def _shift(self, first: Floats) -> Floats:
        return self.slope * (first.clip(-1e300, 1e300) - self.warps[0].centre)

    def logpdf(self, points: Floats) -> Floats:
        heights, (i, a, slope) = self.heights, self._locate(0, points[0])
        if heights.ndim == 1:
            return np.log(heights[i] * (1 - a) + heights[i + 1] * a) + slope
        j, b, other = self._locate(1, points[1] - self._shift(points[0]))
        near, far = (heights[k, j] * (1 - b) + heights[k, j + 1] * b for k in (i, i + 1))
        return np.log(near * (1 - a) + far * a) + slope + other

    @cached_property
    def _below(self) -> Floats:
        """The integral along the last axis, up to each node."""
        sums = self.heights.cumsum(axis=-1)
        return sums - (self.heights + self.heights[..., :1]) / 2

    def _integral(self, rows: tuple[Indices, ...], cell: Indices, share: Floats) -> Floats:
        left, right = self.heights[*rows, cell], self.heights[*rows, cell + 1]
        return self._below[*rows, cell] + share * (left + share * (right - left) / 2)

    def cdf(self, points: Floats) -> Floats:
        cell, share, _ = self._locate(0, points[0])
        if self.heights.ndim == 1:
            return np.asarray(self._integral((), cell, share) / self._below[-1]).clip(0, 1)
        # The midpoint rule over strips of the first axis, each integrated exactly along the second.
        result = np.zeros(len(cell))
        for strip in range(int(cell.max(initial=0)) + 1):
            width = (cell + share - strip).clip(0, 1)
            shift = self._shift(self.values_at(0, strip + width / 2))
            j, b, _ = self._locate(1, points[1] - shift)
            near, far = (self._integral((np.array(k),), j, b) for k in (strip, strip + 1))
            result += width * (near + width * (far - near) / 2)
        return result.clip(0, 1)

    def ppf(self, levels: Floats) -> Floats:
        below, heights = self._below, self.heights
        cell = (below.searchsorted(levels, "right") - 1).clip(0, len(below) - 2)
        rest, left, right = levels - below[cell], heights[cell], heights[cell + 1]
        root = np.sqrt(np.maximum(left * left + 2 * (right - left) * rest, 0))
        values = self.values_at(0, cell + (2 * rest / (left + root)).clip(0, 1))
        low, high = self.warps[0].bounds
        return np.where(levels == 0, low, np.where(levels == 1, high, values))

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """The surface is a mixture of tents, one on each node, folded back at the ends."""
        masses = self.heights.copy()
        for axis in range(masses.ndim):
            masses.swapaxes(0, axis)[[0, -1]] /= 2
        nodes = rng.choice(masses.size, count, p=masses.ravel() / masses.sum())
        points = np.empty((masses.ndim, count))
        for axis, node in enumerate(np.unravel_index(nodes, masses.shape)):
            last, places = masses.shape[axis] - 1, np.abs(node + rng.triangular(-1, 0, 1, count))
            points[axis] = self.values_at(axis, last - np.abs(last - places))
        points[1:] += self._shift(points[0])
        return points
