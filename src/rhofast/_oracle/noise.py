"""Estimate the deviation of white noise on an array, from its highest frequencies."""

from collections.abc import Iterator
from functools import reduce
from math import comb, log, prod, sqrt

import numpy as np

from rhofast._densities import GAUSSIAN_MAD
from rhofast._validation import Floats

_ORDERS = {1: 5, 2: 3, 3: 2, 4: 2}  # of the difference along each axis, by dimension
_PATCH = {1: 100, 2: 10, 3: 6, 4: 4}  # cells along each axis
_CROP = {1: 8192, 2: 128, 3: 32, 4: 16}  # cells along each axis, for the spectrum
_ENOUGH = 30
_CUT = 3.5  # differences past this many deviations are taken for jumps in the signal
_KEPT_VARIANCE = 0.9939  # of a Gaussian, inside that cut
_MEDIAN_SQUARE = GAUSSIAN_MAD**2
_UNEVEN = 1.25  # the mean square over the trimmed one, from which the noise may be uneven
_MOST_ERROR = 0.1  # of that mean square; with more, it rests on a few spikes, which may be signal
_GROWTH = 2.5  # the least factor by which a signal's differences grow as the resolution halves


def estimate_noise(values: Floats) -> float:
    """Return the trimmed root mean square of tensor differences. NaN marks a missing cell."""
    squares, orders = _squared_differences(values)
    everything, patches = squares, _patches(squares)
    # A flat background or a saturated part has lost its noise, and says nothing of the rest.
    lively = (patches > 0).mean(axis=1) > 0.6
    if lively.sum() > 0.15 * len(patches):
        patches = patches[lively]
        squares = squares if lively.all() else patches
    squares = squares[~np.isnan(squares)]
    variance = float(np.median(squares[:: 1 + len(squares) // 20_000])) / _MEDIAN_SQUARE
    for _ in range(3):
        kept = squares <= _CUT**2 * variance
        variance = float(squares @ kept) / max(int(kept.sum()), 1) / _KEPT_VARIANCE
    if len(patches) >= _ENOUGH:
        # Texture inflates the mean but spares the quietest patches. Their mean squares are about
        # chi-squared, with fewer degrees of freedom than cells since differences overlap.
        overlap = prod(comb(4 * k, 2 * k) / comb(2 * k, k) ** 2 for k in orders)
        ninth = 2 / 9 * overlap / patches.shape[1]
        quartile = (1 - ninth - GAUSSIAN_MAD * sqrt(ninth)) ** 3
        quiet = float(np.quantile(patches.mean(axis=1), 0.25)) / quartile
        variance = min(variance, quiet * (1 + 10 * sqrt(ninth / len(patches))))
    variance = max(variance, _uneven_variance(values, everything, variance))
    return sqrt(min(variance, _spectral_floor(values)))


def _uneven_variance(values: Floats, squares: Floats, trimmed: float) -> float:
    """Return the variance of noise that trimming would miss, such as that of sparse counts, or 0.

    Noise of any law, and of any variance from cell to cell, is as strong on a copy with half the
    resolution. Edges and texture are several times stronger there.
    """
    fine, error = _mean_and_error(squares)
    if not (fine > _UNEVEN * trimmed and error < _MOST_ERROR * fine):
        return 0.0
    halved = values
    for axis in (axis for axis, length in enumerate(values.shape) if length >= 16):
        pairs = np.moveaxis(halved, axis, 0)
        halved = np.moveaxis((pairs[:-1:2] + pairs[1::2]) * sqrt(0.5), 0, axis)
    if halved is values or np.isnan(halved).mean() > 0.5:
        return 0.0
    coarse = _mean_and_error(_squared_differences(halved)[0])[0]
    white = min(fine - (coarse - fine) / (_GROWTH - 1), fine, 1.5 * coarse)
    return white if white > max(_UNEVEN * trimmed, fine / 2) else 0.0


def _mean_and_error(squares: Floats) -> tuple[float, float]:
    known = squares[~np.isnan(squares)]
    return float(known.mean()), sqrt(known @ known) / len(known)


def _spectral_floor(values: Floats) -> float:
    """Return the variance under the peaks of a fine, regular texture; inf if there is none."""
    part = values[tuple(slice(_CROP[values.ndim]) for _ in values.shape)]
    if min(part.shape) < 16 or np.isnan(part).any():
        return np.inf
    window = reduce(np.multiply.outer, [np.hanning(length + 2)[1:-1] for length in part.shape])
    powers = np.abs(np.fft.rfftn((part - part.mean()) * window)) ** 2 / (window**2).sum()
    powers = powers[..., powers.shape[-1] // 2 :]
    floor = float(np.median(powers)) / log(2)
    return floor if floor < 0.3 * powers.mean() and powers.max() > 0.02 * powers.sum() else np.inf


def _squared_differences(values: Floats) -> tuple[Floats, list[int]]:
    """Return them for the best stencil that fits between the gaps, and that stencil's orders."""
    wanted, most = max(_ENOUGH, int(np.count_nonzero(~np.isnan(values))) // 20), 1
    best = None
    for orders in _stencils(values.shape):
        differences = values
        for axis, order in enumerate(orders):
            differences = np.diff(differences, order, axis)
        count = int(np.count_nonzero(~np.isnan(differences)))
        if count > most:
            most, best = count, (differences**2 / prod(comb(2 * k, k) for k in orders), orders)
        if most >= wanted:
            break
    if best is None:
        raise ValueError("y has too few neighbouring cells to show its noise; pass noise.")
    return best


def _stencils(shape: tuple[int, ...]) -> Iterator[list[int]]:
    """Yield difference orders, from those that best cancel a signal to those that gaps allow."""
    for order in range(_ORDERS[len(shape)], 0, -1):
        yield [min(order, (length - 1) // 2 or length - 1) for length in shape]
    for order in (2, 1):
        for axis in range(len(shape)):
            yield [order * (other == axis) for other in range(len(shape))]


def _patches(squares: Floats) -> Floats:
    """Return the complete boxes of an array, one to a row."""
    side = _PATCH[squares.ndim]
    counts = [length // side for length in squares.shape]
    boxes = squares[tuple(slice(count * side) for count in counts)]
    boxes = boxes.reshape([size for count in counts for size in (count, side)])
    order = [*range(0, boxes.ndim, 2), *range(1, boxes.ndim, 2)]
    rows = boxes.transpose(order).reshape(prod(counts), side**squares.ndim)
    return rows[~np.isnan(rows).any(axis=1)]
