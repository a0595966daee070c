"""Errors whose scale varies with X.

Left alone, a robust fit takes the noisier rows for outliers and settles on a chance clump of them.
So when the pilot's residuals grow with X on both sides of the fit, their log scale is modelled and
the rows are weighted. A cluster of outliers lies on one side only, and does not count.
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import Design
from rhofast._engine.residuals import BLOCK_ROWS, residuals
from rhofast._threads import spans

_CLIP = 3.0  # a residual's size counts up to this many scales
_MEAN_SIZE = 0.797  # of a Gaussian, under that clip
_MAX_TERMS = 12


class VarianceModel(NamedTuple):
    """Log scale as a sum of clipped features of the standardised columns."""

    centres: Floats
    spreads: Floats
    chosen: Indices
    low: Floats
    high: Floats
    slopes: Floats
    level: float

    def weights(self, X: Floats) -> Floats:
        """Return the precision of each row, which is 1 at a typical one."""
        result = np.empty(len(X))
        for span in spans(len(X), BLOCK_ROWS):
            features = _features(X[span], self.centres, self.spreads, self.chosen)
            result[span] = features.clip(self.low, self.high) @ self.slopes - self.level
        return np.exp(-2 * result.clip(-10, 10))


def _features(X: Floats, centres: Floats, spreads: Floats, chosen: Indices) -> Floats:
    """Feature j is a compressed column j, and feature width + j is its size."""
    columns = chosen % X.shape[1]
    with np.errstate(over="ignore"):
        result = np.arcsinh(((X[:, columns] - centres[columns]) / spreads[columns]).clip(-1e9, 1e9))
    return np.where(chosen < X.shape[1], result, np.abs(result))


def scale_varies(sample: "core.Rows", coefficients: Floats, scale: float, n_rows: int) -> bool:
    """Test the residuals of a sample of the rows, with a false alarm about once in n_rows."""
    n_slopes = sample.n_params - 1
    if not n_slopes:
        return False
    z = residuals(sample, coefficients)
    sizes = np.abs(z)
    inside = sizes < tuning.WINDOW[-1] * scale
    np.minimum(sizes, _CLIP * scale, out=sizes)
    count = np.count_nonzero(inside)
    sizes -= sizes.dot(inside) / count
    sizes *= inside
    variance = sizes.dot(sizes) / count + 1e-300
    # Distance from the centre of X shows a scale that grows in every direction.
    remoteness = np.log1p(sample.remoteness())
    remoteness -= remoteness.dot(inside) / count
    remoteness *= inside / sqrt(remoteness.dot(remoteness * inside) + 1e-300)
    rarity = sqrt(2 * log(max(n_rows, 100))) - 0.75  # in standard deviations

    def shows(size: float, freedom: int) -> bool:
        """Compare a chi-squared with its quantile, by Wilson and Hilferty's approximation."""
        ninth = 2 / (9 * freedom)
        return size > variance * freedom * (1 - ninth + rarity * sqrt(ninth)) ** 3

    linear, radial = sample.explained(sizes), remoteness.dot(sizes) ** 2
    if not (shows(linear, n_slopes) or shows(radial / 1.5, 1)):
        return False
    for side in (z > 0, z <= 0):
        side &= inside
        sizes[side] -= sizes[side].mean() if side.any() else 0.0
    sizes *= np.sign(z)
    one_sided = sample.explained(sizes) + remoteness.dot(sizes) ** 2 - variance * (n_slopes + 1)
    return linear + radial - variance * (n_slopes + 1) > tuning.TWO_SIDED * one_sided


def fit_variance(
    X: Floats, design: Design, rows: "core.Rows", coefficients: Floats, scale: float
) -> VarianceModel | None:
    """Choose features forwards, and fit them by scoring steps with a bounded score."""
    step = 1 + rows.n_rows // max(tuning.VARIANCE_ROWS, int(40 * rows.n_rows / design.support)) | 1
    sizes = np.abs(residuals(rows, coefficients)[::step]) / scale
    centres, spreads = design.centres[:-1], design.spreads[:-1]
    features = _features(X[::step], centres, spreads, np.arange(2 * X.shape[1]))
    seen = features[sizes < 4 * tuning.WINDOW[-1]]
    low, high = seen.min(axis=0), seen.max(axis=0)
    features = features.clip(low, high)
    chosen: list[int] = []
    slopes = np.zeros(1)
    while True:
        basis = np.column_stack([np.ones(len(sizes)), features[:, chosen]])
        for _ in range(8 if chosen else 2):
            relative = sizes / np.exp(basis @ slopes)
            inside = relative < tuning.WINDOW[-1]
            score = (np.minimum(relative[inside], _CLIP) - _MEAN_SIZE) / _MEAN_SIZE
            inverse = np.linalg.pinv(basis[inside].T @ basis[inside], 1e-10, hermitian=True)
            change = inverse @ (score @ basis[inside])
            slopes += change / max(1.0, np.abs(basis @ change).max() / 1.5)
        others = features[inside] - basis[inside] @ (inverse @ (basis[inside].T @ features[inside]))
        gains = (score @ others) ** 2 / ((others**2).sum(axis=0) + 1e-6) / (score.var() + 1e-300)
        if len(chosen) == _MAX_TERMS or gains.max() < 3 + 2 * log(len(gains)):
            break
        chosen.append(int(gains.argmax()))
        slopes = np.append(slopes, 0.0)
    if not chosen:
        return None
    level = float(np.median(features[:, chosen] @ slopes[1:]))
    return VarianceModel(
        centres, spreads, np.array(chosen), low[chosen], high[chosen], slopes[1:], level
    )
