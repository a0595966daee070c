"""Nets of directions."""

from math import ceil, pi

import numpy as np

from rhofast._data.validation import Floats


def half_sphere(ndim: int, step: float) -> Floats:
    """Return unit rows about `step` radians apart, with one of each pair of opposites."""
    return _rings(ndim, step, pi)


def _rings(ndim: int, step: float, turn: float) -> Floats:
    if ndim == 1:
        return np.ones((1, 1))
    if ndim == 2:
        count = 2 * ceil(turn / 2 / step - 1e-9)
        angles = np.arange(count) * (turn / count)
        return np.column_stack([np.cos(angles), np.sin(angles)])
    # Rings of latitude from the last axis. Only on the equator does a ring hold opposites.
    n_rings = ceil(pi / 2 / step - 1e-9)
    last = n_rings if turn == pi else 2 * n_rings - 1
    poles = np.eye(ndim)[-1:] * np.array([[1.0]] if turn == pi else [[1.0], [-1.0]])
    rings = [poles]
    for ring in range(1, last + 1):
        angle = ring * pi / 2 / n_rings
        around = _rings(ndim - 1, step / np.sin(angle), turn if ring == n_rings else 2 * pi)
        rings.append(np.column_stack([np.sin(angle) * around, np.full(len(around), np.cos(angle))]))
    return np.concatenate(rings)


def complement(directions: Floats) -> Floats:
    """Return orthonormal rows that span what is perpendicular to the given rows."""
    return np.linalg.svd(directions)[2][len(directions) :]
