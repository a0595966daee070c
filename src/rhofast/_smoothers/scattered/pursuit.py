"""Find directions along which residuals on scattered points have structure.

Moments find monotone and even links: least squares, principal Hessian directions, and sliced
inverse regression. They miss oscillating ones, which show as peaks of the Fourier transform.
"""

from math import pi

import numpy as np

from rhofast._data.validation import Floats
from rhofast._dispatch import core

_FAR = 5.0  # standardised values are clipped here
_BINS = (8, 24, 60, 150)  # over five deviations of an index
_FINE_BINS = (350, 800)  # for a column that shows little in those
_SLICES = 8
_FOURIER_ROWS = 2500


class Pursuit:
    """Some columns, whitened. Directions are found there, and returned on the columns."""

    def __init__(self, columns: Floats) -> None:
        clipped = columns.clip(-_FAR, _FAR)
        clipped -= clipped.mean(axis=1, keepdims=True)
        self.covariance = clipped @ clipped.T / clipped.shape[1]
        values, vectors = np.linalg.eigh(self.covariance)
        seen = values > 1e-8 * values[-1]
        # The symmetric root, as far as the rank allows, keeps each axis near its own column.
        self.whitener = vectors[:, seen] / np.sqrt(values[seen]) @ vectors[:, seen].T
        self.z = self.whitener @ clipped
        self.axes = vectors[:, seen] * np.sqrt(values[seen]) @ vectors[:, seen].T
        self.rng = np.random.default_rng(0)

    def cosines(self, first: Floats, second: Floats) -> Floats:
        """Return the correlations of two sets of indices."""
        a, b = (_unit(one @ self.axes) for one in (first, second))
        return a @ b.T

    def _moments(self, residuals: Floats, weights: Floats) -> Floats:
        z, pulls = self.z, weights * residuals
        sizes = residuals**2 - np.mean(residuals**2)
        found = [z @ pulls, z @ (weights * sizes)]
        for values in (pulls, weights * sizes):
            strengths, vectors = np.linalg.eigh(z * values @ z.T)
            found += list(vectors.T[np.abs(strengths).argsort()[-3:]])
        edges = np.sort(residuals)[len(residuals) * np.arange(1, _SLICES) // _SLICES]
        means = z @ (edges.searchsorted(residuals)[:, None] == np.arange(_SLICES))
        return np.vstack([*found, np.linalg.eigh(means @ means.T)[1].T[-2:]])

    def _peaks(self, pulls: Floats) -> Floats:
        """Climb the modulus of the transform from many frequencies, dropping the weakest.

        For Gaussian columns a peak is a unit Gaussian, so the gradient of its log leads to the top.
        """
        size = len(self.z)
        z = self.z[:, :_FOURIER_ROWS].astype(np.float32)
        table = np.vstack([np.ones(z.shape[1]), z]).T * pulls[:_FOURIER_ROWS, None]
        table = (table / (np.abs(table).max() + 1e-300)).astype(np.float32)
        count = int(min(10 * size**1.5, 500))
        radii = self.rng.uniform(1.2, 2.5 + 12 / size, (count, 1))
        waves = radii * _unit(self.rng.normal(size=(count, size)))
        for _ in range(6):
            phases = (waves / (2 * pi)).astype(np.float32) @ z
            both = np.empty((2, *phases.shape), np.float32)
            core.waves(phases, both)
            cosines, sines = both @ table
            powers = cosines[:, 0] ** 2 + sines[:, 0] ** 2 + 1e-30
            steps = (sines[:, :1] * cosines[:, 1:] - cosines[:, :1] * sines[:, 1:]) / powers[
                :, None
            ]
            lengths = np.linalg.norm(steps, axis=1)
            promise = powers * (1 + np.minimum(lengths, 2) ** 2)
            waves += steps / np.maximum(lengths / 1.5, 1)[:, None]
            waves = waves[np.argsort(-promise)[: max(len(waves) // 2, 6)]]
        return waves

    def _gains(
        self, found: Floats, residuals: Floats, weights: Floats, bins: tuple[int, ...] = _BINS
    ) -> tuple[Floats, Floats]:
        """Return what each direction explains at its best number of bins, and that number."""
        indices, counts = found @ self.z, [k for k in bins if k <= max(len(weights) / 2, bins[0])]
        gains = np.array([core.binned_gains(indices, residuals, weights, k) for k in counts])
        return gains.max(axis=0), np.array(counts, float)[gains.argmax(axis=0)]

    def fineness(self, residuals: Floats, weights: Floats) -> Floats:
        """Return the number of bins that best suits each column."""
        arguments = _unit(self.axes), _standardised(residuals, weights), weights
        gains, bins = self._gains(*arguments)
        if len(weights) < _FINE_BINS[0]:
            return bins
        finer, more = self._gains(*arguments, _FINE_BINS)
        return np.where(finer > 1.25 * np.maximum(gains, 20), more, bins)

    def directions(
        self, residuals: Floats, weights: Floats, count: int
    ) -> list[tuple[Floats, float, float]]:
        """Return some distinct directions, best first, each with its gain and number of bins."""
        residuals = _standardised(residuals, weights)
        trials = [self._moments(residuals, weights), self._peaks(weights * residuals), self.axes]
        found = _unit(np.vstack(trials))
        found = found[np.abs(found @ self.whitener).max(axis=1) > 1e-6]
        gains, bins = self._gains(found, residuals, weights)
        chosen: list[int] = []
        for k in np.argsort(-gains).tolist():
            if len(chosen) < count and not (np.abs(found[chosen] @ found[k]) > 0.85).any():
                chosen.append(k)
        return [(_unit(found[[k]] @ self.whitener), gains[k], bins[k]) for k in chosen]


def _standardised(residuals: Floats, weights: Floats) -> Floats:
    residuals = residuals - np.average(residuals, weights=weights)
    return residuals / (np.mean(weights * residuals**2) + 1e-300) ** 0.5


def _unit(rows: Floats) -> Floats:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-300)
