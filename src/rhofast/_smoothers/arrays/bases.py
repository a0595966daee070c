"""Orthonormal tensor bases of a grid: spline modes for smooth arrays, cosines for rough ones."""

import numpy as np
lazy from scipy import fft

from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._smoothers.arrays.grid import Grid
from rhofast._smoothers.shrinkage import frequencies, spline_modes

_MODES = {1: 96, 2: 64, 3: 40}  # spline modes on an axis, by dimension


def _axis_modes(length: int, count: int) -> Floats:
    """Return the modes of an axis as columns."""
    if length == 1:
        return np.ones((1, 1))
    size = min(count, length) + 2
    splines = core.Splines([1], [size], np.array([[0, 0, 0, (size - 3) / (length - 1)]]))
    modes = spline_modes(splines.project(np.zeros((1, 1, 1, length)), True)[1])
    values = np.empty((min(count, length, modes.shape[1]), 1, 1, length))
    for mode, out in zip(modes.T, values, strict=False):
        splines.evaluate(np.ascontiguousarray(mode), -1, out)
    # Once more, since rounding leaves the roughest modes short of orthonormal.
    columns = values.reshape(-1, length).T
    return columns @ np.linalg.inv(np.linalg.cholesky(columns.T @ columns)).T


def _along_axes(array: Floats, matrices: list[Floats]) -> Floats:
    """Multiply each axis by a matrix on the right, the ones that shrink it most coming first."""
    for axis in sorted(range(3), key=lambda k: matrices[k].shape[1] / matrices[k].shape[0]):
        matrix, shape = matrices[axis], list(array.shape)
        shape[axis] = matrix.shape[1]
        if matrix.size == 1:
            continue
        if axis == 2:
            array = array.reshape(-1, array.shape[2]) @ matrix
        else:
            array = matrix.T @ (array if axis else array.reshape(len(array), -1))
        array = array.reshape(shape)
    return array


class SplineBasis:
    """Modes that follow a trend up to the edge, where cosines would flatten it."""

    def __init__(self, grid: Grid) -> None:
        count = min(_MODES[grid.ndim], max(2**22 // max(grid.shape), 8))
        modes = {length: _axis_modes(length, count) for length in set(grid.shape)}
        self.matrices = [modes[length] for length in grid.shape]
        self.frequencies = [frequencies(matrix.shape[1]) for matrix in self.matrices]

    def forward(self, values: Floats) -> Floats:
        return _along_axes(values, self.matrices)

    def inverse(self, coefficients: Floats) -> Floats:
        return _along_axes(coefficients, [matrix.T for matrix in self.matrices])

    def variances(self, squares: Floats) -> Floats:
        return _along_axes(squares, [matrix.T**2 for matrix in self.matrices])


class CosineBasis:
    """Every mode of the grid, at the cost of a fast transform."""

    def __init__(self, grid: Grid) -> None:
        self.fft, self.axes = fft, tuple(grid.axes)
        self.frequencies = [np.arange(length, dtype=float) for length in grid.shape]

    def forward(self, values: Floats) -> Floats:
        return self.fft.dctn(values, axes=self.axes, norm="ortho")

    def inverse(self, coefficients: Floats) -> Floats:
        return self.fft.idctn(coefficients, axes=self.axes, norm="ortho")

    def variances(self, squares: Floats) -> Floats:
        """A squared cosine is a constant plus the cosine of twice its frequency."""
        for axis in self.axes:
            length = squares.shape[axis]
            source = np.moveaxis(squares, axis, -1)
            waves = source * np.exp(1j * np.pi * np.arange(length) / length)
            waves = self.fft.ifft(waves, norm="forward").real - source[..., :1]
            squares = np.moveaxis((source.sum(axis=-1, keepdims=True) + waves) / length, -1, axis)
        return np.maximum(squares, 0)


Basis = SplineBasis | CosineBasis
