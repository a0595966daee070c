"""Estimate the deviation of white noise on an array, from its highest frequencies."""

from collections.abc import Iterator
from math import comb, exp, pi, prod, sqrt
from typing import NamedTuple

import numpy as np
lazy from scipy import fft

from rhofast._data.validation import Flags, Floats
from rhofast._smoothers.noise.tiles import lapped_powers, surroundings, windows
from rhofast.families._reference import GAUSSIAN_MAD

_ORDERS = {1: 5, 2: 3, 3: 2, 4: 2}  # of the difference along each axis, by dimension
_PATCH = {1: 100, 2: 10, 3: 6, 4: 4}  # cells along each axis
_TILE = {1: 32, 2: 8, 3: 4, 4: 2}  # frequencies along each axis
_MOST_TIES = 0.3  # a window in which more cells equal the next is partly flat or saturated
_SURE = 5.0  # nominal standard errors; the true ones are larger, since tiles are chosen in clusters
_ENOUGH = 30
_LONGEST = 2**14  # cells in the transform that looks between pure tones
_CUT = 3.5  # differences past this many deviations are taken for jumps in the signal
_KEPT_VARIANCE = 0.9939  # of a Gaussian, inside that cut
_MEDIAN_SQUARE = GAUSSIAN_MAD**2
_UNEVEN = 1.25  # the mean square over the trimmed one, from which the noise may be uneven
_MOST_ERROR = 0.3  # of that mean square, relative; with more, it rests on too few cells
_GROWTH = 2.5  # the least factor by which a signal's differences grow as the resolution halves


class Level(NamedTuple):
    deviation: float
    uneven: bool  # if so, the deviation is the root of the mean variance


def estimate_noise(values: Floats) -> float:
    """Return the deviation of the noise. NaN marks a missing cell."""
    return read_level(values).deviation


def read_level(values: Floats) -> Level:
    """Take the least reading: of trimmed tensor differences, the quietest tiles, or the spectrum.

    A signal can only add to each. The first is the more exact if the signal is smooth, and the
    second sees between the peaks of textures and chirps.
    """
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
    uneven = _uneven_variance(values, everything, variance)
    powers, usable = _tiles(values)
    if uneven and _is_broadband(powers, uneven):
        return Level(sqrt(uneven), True)
    variance = _quiet_variance(powers[usable], variance)
    if usable.all() and not np.isnan(values).any():
        variance = _between_lines(values, variance)
    return Level(sqrt(variance), False)


def _between_lines(values: Floats, variance: float) -> float:
    """Return the median of the whole spectrum, if it is surely less than the variance given.

    Many pure tones fill every tile, and only a long transform sees the noise between them.
    """
    part = values[(slice(round(_LONGEST ** (1 / values.ndim))),) * values.ndim]
    typical = float(np.median(fft.dctn(part, norm="ortho") ** 2)) / _MEDIAN_SQUARE
    return typical if 0 < typical * exp(_SURE * 3 / sqrt(part.size)) < variance else variance


def _uneven_variance(values: Floats, squares: Floats, trimmed: float) -> float:
    """Return the mean variance of noise that trimming would miss, or 0.

    That is noise whose size varies from region to region, or that of sparse counts. It is as strong
    at half the resolution, where edges and texture are several times stronger. Spikes pass that
    test too, but are signal.
    """
    known = squares[~np.isnan(squares)]
    fine = float(known.mean())
    if not (fine > _UNEVEN * trimmed and sqrt(known @ known) < _MOST_ERROR * known.sum()):
        return 0.0
    level = fine
    if _is_sparse_count(values):  # then a missing cell is best taken for an empty one
        values = np.nan_to_num(values, nan=np.nanmin(values))
        level = float(_squared_differences(values)[0].mean())
    elif not _is_regional(np.sqrt(squares), fine):
        return 0.0
    halves = [_halved(values, phase) for phase in (0, 1)]
    if level > _UNEVEN * fine or halves[0] is values or np.isnan(halves[0]).mean() > 0.7:
        return 0.0
    growth = np.mean([np.nanmean(_squared_differences(one)[0]) for one in halves]) / level
    white = fine * float(min(1 - (growth - 1) / (_GROWTH - 1), 1, 1.5 * growth))
    return white if white > max(_UNEVEN * trimmed, fine / 2) else 0.0


def _is_sparse_count(values: Floats) -> bool:
    """Return whether most cells are at the least value, and most others one or two steps up."""
    heights = values[values > np.nanmin(values)] - np.nanmin(values)
    steps = heights / heights.min()
    whole = np.abs(steps - np.rint(steps)).max() < 1e-3
    return bool(2 * len(heights) < values.size and whole and np.mean(steps < 2.5) > 0.5)


def _is_regional(sizes: Floats, mean_square: float) -> bool:
    """Return whether large differences come with others just past the reach of their stencil.

    Their products then make up the mean square, and exceed the square of the mean.
    """
    reach, products = _ORDERS[sizes.ndim] + 1, [0.0]
    for axis in (axis for axis, length in enumerate(sizes.shape) if length > 4 * reach):
        along = np.moveaxis(sizes, axis, 0)
        # Take the lesser of two lags, since two spikes may lie one lag apart by chance.
        pairs = [along[lag:] * along[:-lag] for lag in (reach, 2 * reach)]
        products.append(min(np.nansum(one) / max(int(np.isfinite(one).sum()), 1) for one in pairs))
    return max(products) > max(_UNEVEN * float(np.nanmean(sizes)) ** 2, mean_square / pi)


def _halved(values: Floats, phase: int) -> Floats:
    """Sum pairs of cells along each long axis, in a way that keeps the size of white noise."""
    for axis in (axis for axis, length in enumerate(values.shape) if length >= 16):
        pairs = np.moveaxis(values, axis, 0)[phase:]
        values = np.moveaxis((pairs[:-1:2] + pairs[1::2]) * sqrt(0.5), 0, axis)
    return values


def _tiles(values: Floats) -> tuple[Floats, Flags]:
    """Return the power at each frequency in each complete window, and which of them have noise."""
    sides = tuple(max(min(_TILE[values.ndim], length // 4), 1) for length in values.shape)
    if prod(sides) < 8:
        return np.empty((0, *sides)), np.empty(0, bool)
    powers = lapped_powers(values, sides).reshape(-1, *sides)
    lengths = tuple(2 * side if side > 1 else 1 for side in sides)
    cells = windows(values, lengths, sides).reshape(len(powers), -1)
    complete = ~np.isnan(cells).any(axis=1)
    ties = (cells[:, 1:] == cells[:, :-1]).mean(axis=1)
    return powers[complete], ties[complete] < _MOST_TIES


def _is_broadband(powers: Floats, variance: float) -> bool:
    """Return whether a variance is spread over the frequencies of each place, as noise is."""
    if not len(powers):
        return True
    typical = np.median(powers.reshape(len(powers), -1), axis=1) / _MEDIAN_SQUARE
    return bool(typical.mean() > variance / 3)


def _quiet_variance(powers: Floats, variance: float) -> float:
    """Return the variance of the quietest tiles if it is surely less than the one given."""
    counts = powers.size >> np.arange(1, 7)
    counts = counts[counts >= 2 * _ENOUGH]
    if not len(counts):
        return variance
    order = np.argsort(surroundings(powers), axis=None)
    means = np.cumsum(powers.ravel()[order])[counts - 1] / counts
    # Fewer tiles have less of the signal but more sampling error, so compare upper bounds.
    errors = np.sqrt(2 / counts)
    bounds = means * np.exp(_SURE * errors)
    best = bounds.argmin()
    return float(means[best] * (1 + errors[best])) if bounds[best] < variance else variance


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
