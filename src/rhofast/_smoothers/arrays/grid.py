"""An array on the unit cube, in units of its noise."""

from functools import cached_property

import numpy as np

from rhofast._data.validation import Floats


class Grid:
    """`values` is 3-D, with leading axes of length 1 if need be, and NaN on missing cells."""

    def __init__(self, values: Floats, ndim: int, steps: Floats | None = None) -> None:
        self.values, self.ndim, self.shape = values, ndim, values.shape
        self.axes = range(3 - ndim, 3)
        self.cells = np.array(values.shape) - 1.0
        self.steps = 1 / np.maximum(self.cells, 1) if steps is None else steps
        missing = np.isnan(values)
        self.missing = missing if missing.any() else None
        self.count = values.size - int(np.count_nonzero(missing))
        self.filled = values if self.missing is None else np.where(missing, 0.0, values)

    @cached_property
    def energy(self) -> float:
        return float(np.vdot(self.filled, self.filled))

    def residual(self, fit: Floats) -> Floats:
        """Return the values less a fit, with zero on the missing cells."""
        result = self.filled - fit
        if self.missing is not None:
            result[self.missing] = 0
        return result

    def forms(self, directions: Floats, lengths: Floats | float) -> Floats:
        """Return the forms that take each direction's range on the data to [0, length]."""
        slopes = directions * self.steps
        ends = slopes @ self._outline.T
        low = ends.min(axis=1)
        factors = lengths / np.maximum(ends.max(axis=1) - low, 1e-9)
        return np.column_stack([-low, slopes]) * factors[:, None]

    @cached_property
    def _outline(self) -> Floats:
        """Cells among which every linear index has its extremes over the observed ones."""
        if self.missing is None:
            return np.indices((2, 2, 2)).reshape(3, -1).T * self.cells
        i, j = np.nonzero(~self.missing.all(axis=2))
        first = self.missing.argmin(axis=2)[i, j]
        last = self.cells[2] - self.missing[..., ::-1].argmin(axis=2)[i, j]
        return np.concatenate([np.column_stack([i, j, first]), np.column_stack([i, j, last])])

    def coordinate(self, direction: Floats) -> Floats:
        """Return direction . x on every cell, with x = 0 at the centre."""
        i, j, k = (
            (np.arange(length) - (length - 1) / 2) * slope
            for length, slope in zip(self.shape, direction * self.steps, strict=True)
        )
        return (i[:, None] + j)[:, :, None] + k

    def coarsened(self, factors: list[int], pilot: Floats) -> Grid:
        """Average over boxes, which leaves a function of some indices a function of the same."""
        if max(factors) == 1:
            return self
        shape = [n for length, f in zip(self.shape, factors, strict=True) for n in (length // f, f)]
        part = tuple(slice(shape[2 * axis] * shape[2 * axis + 1]) for axis in range(3))

        def mean(array: Floats) -> Floats:
            return array[part].reshape(shape).sum(1).sum(2).sum(3) / np.prod(factors)

        steps = self.steps * factors
        if self.missing is None:
            return Grid(mean(self.values) * np.sqrt(np.prod(factors)), self.ndim, steps)
        shares = mean(1.0 - self.missing)
        typical = shares[shares > 0].mean()
        values = mean(pilot) + mean(self.residual(pilot)) / typical
        values[shares < typical / 3] = np.nan
        return Grid(values * np.sqrt(np.prod(factors) * typical), self.ndim, steps)
