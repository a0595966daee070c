"""Levenberg-Marquardt descents on a curve: under Cauchy's loss for a pilot, and by least
squares."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import HUGE, TINY, Flags, Floats
from rhofast._engine import tuning
from rhofast._engine.observations import count_ties


class Curve(NamedTuple):
    """A mean at the fitted rows, with its data. `jacobian` takes the parameters and their mean."""

    mean: Callable[[Floats], Floats]
    jacobian: Callable[[Floats, Floats], Floats]
    y: Floats
    weights: Floats | None
    low: Floats
    high: Floats
    least_size: float = 0.0  # of an error that can be told from the rounding of y

    def misfit(self, mean: Floats) -> Floats:
        residuals = (self.y - mean).clip(-1e150, 1e150)
        return residuals if self.weights is None else residuals * np.sqrt(self.weights)


def least_size(y: Floats, weights: Floats | None) -> float:
    return (
        tuning.BLUR * count_ties(y).step * (1.0 if weights is None else np.median(weights) ** 0.5)
    )


def length(values: Floats) -> Floats:
    """Return the Euclidean length along the last axis, whatever the units."""
    squares = np.einsum("...i,...i", values, values)
    if np.all((squares > 1e-250) & (squares < 1e300)):
        return np.sqrt(squares)
    return np.asarray(np.hypot.reduce(values, axis=-1))


def _error_size(curve: Curve, mean: Floats, residuals: Floats, jacobian: Floats) -> float:
    """Return a robust size of the residuals, of more rows than a fit can pass through.

    Rows where the curve is flat and quiet, however many, must not set the scale for the rest. So
    each row counts by its leverage, up to the average one.
    """
    n_rows, size = jacobian.shape
    basis = jacobian / (np.abs(jacobian).max(axis=0) + TINY)
    inverse = np.linalg.inv(basis.T @ basis + 1e-13 * n_rows * np.eye(size))
    shares = np.einsum("ij,ij->i", basis @ inverse, basis).clip(TINY, size / n_rows)
    sizes = np.abs(residuals)
    order = sizes.argsort()
    totals = shares[order].cumsum()
    middle = max(totals.searchsorted(totals[-1] / 2), min((n_rows + size) // 2, n_rows - 1))
    return max(sizes[order[middle]], curve.least_size, 1e-14 * np.abs(mean).max())


def blocked_by_bounds(curve: Curve, params: Floats, step: Floats) -> Flags:
    return ((params <= curve.low) & (step < 0)) | ((params >= curve.high) & (step > 0))


def _marquardt(
    curve: Curve, params: Floats, width: float, kept: Flags | None, patience: float
) -> tuple[Floats, float]:
    """Lower the squares of the `kept` rows or, without those, Cauchy's loss at `width` times the
    residuals' present size. Stop when less than `patience` times their variance is left to gain."""
    mean, size = curve.mean(params), len(params)
    residuals, damping, lengths = curve.misfit(mean), 1e-3, np.zeros(size)
    if not np.abs(mean).max() < 1e300:
        return params, np.inf
    roots = 1.0 if curve.weights is None else np.sqrt(curve.weights)

    def loss(residuals: Floats) -> float:
        z = (residuals / scale).clip(-HUGE, HUGE)
        return float(np.log1p(z * z).sum() if kept is None else (z * z) @ kept)

    for _ in range(100 * (size + 1)):
        jacobian = curve.jacobian(params, mean)
        if kept is None:
            typical = _error_size(curve, mean, residuals, jacobian)
        else:
            typical = max(length(residuals * kept) / len(mean) ** 0.5, 1e-14 * np.abs(mean).max())
        scale = width * typical
        if not scale > TINY:
            break
        z = (residuals / scale).clip(-HUGE, HUGE)
        keep, current = 1 / np.sqrt(1 + z * z) if kept is None else kept, loss(residuals)
        matrix = jacobian.T * (keep * roots / scale)
        gradient = matrix @ (z * keep)
        lengths = np.maximum(lengths / 2, length(matrix) * scale)
        units = np.where(blocked_by_bounds(curve, params, gradient), 0, scale / (lengths + TINY))
        units[lengths < 1e-200 * scale] = 0
        matrix *= units[:, None]
        values, vectors = np.linalg.eigh(matrix @ matrix.T)
        values, pulls = np.maximum(values, 0), (gradient * units) @ vectors
        if (pulls**2 / (values + 1e-13)).sum() * width**2 < patience:
            break
        for _ in range(30):
            step = vectors @ (pulls / (values + damping)) * units
            trial = (params + step).clip(curve.low, curve.high)
            new = curve.mean(trial)
            if np.isfinite(new).all() and loss(misfit := curve.misfit(new)) < current:
                params, mean, residuals, damping = trial, new, misfit, max(damping / 10, 1e-14)
                break
            damping *= 5
        else:
            break
    return params, typical


def descend(
    curve: Curve, start: Floats, width: float, patience: float = 0.1
) -> tuple[Floats, float]:
    """Return a local minimum of Cauchy's loss, and the size of its residuals."""
    return _marquardt(curve, start, width, None, patience * max(1, len(curve.y) / 500))


def least_squares(curve: Curve, start: Floats, kept: Flags) -> Floats:
    return _marquardt(curve, start, 1.0, kept, 1e-8)[0]
