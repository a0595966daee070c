"""The Goldenshluger-Lepski rule in a window, for counts on a grid with mirrored ends.

As in `rule.py`, the bias of a kernel θ is how far D = S_ν(Y - S_θ Y) exceeds its noise, for a
narrower rival ν. Here the norm is a local mean and the noise is Poisson's, so the criterion
estimates the local Hellinger risk. The kernels are averaged with weights that fall steeply with it.
"""

from functools import lru_cache
from itertools import pairwise
from math import pi
from typing import NamedTuple

import numpy as np
lazy from scipy import fft

from rhofast._data.validation import Floats


class BandwidthTuning(NamedTuple):
    ratio: float  # between neighbouring bandwidths
    rival: float  # its bandwidth, over the kernel's
    window: float  # likewise
    margin: float  # of the threshold over the noise
    penalty: float  # the weight of the variance against the squared bias
    power: int  # of the criterion, in the weights


# For one and two dimensions. `bench/density.py accuracy --seed 0` scores a change.
TUNING = {
    1: BandwidthTuning(1.5, 0.35, 1.7, 1.5, 1.8, 6),
    2: BandwidthTuning(1.6, 0.45, 1.6, 1.4, 1.2, 4),
}
FINEST = 0.8  # cells; a narrower Gaussian is not resolved
_LONG = 1.7  # a long kernel's length over the round one's, and the inverse of its width
_DIRECTIONS = 4
_FLOOR = 0.02  # rows, spread over the grid, so that no place is impossible


class Kernels(NamedTuple):
    """Gaussians, by their spectra. Variances are those of noise with unit variance."""

    widths: Floats  # in cells
    spectra: Floats
    windows: Floats
    variances: Floats
    differences: Floats  # what turns Y into D
    deviations: Floats  # of D


@lru_cache(maxsize=4)
def _kernels(cells: tuple[int, ...], tuning: BandwidthTuning) -> Kernels:
    count = int(np.log(max(cells) / 2 / FINEST) / np.log(tuning.ratio)) + 1
    widths = FINEST * tuning.ratio ** np.arange(count)
    across = pi * np.arange(cells[-1] + 1) / cells[-1]
    if len(cells) == 1:
        forms = across[None] ** 2
    else:
        down = 2 * pi * np.fft.fftfreq(2 * cells[0])[:, None]
        radii, angles = down**2 + across**2, pi * np.arange(_DIRECTIONS) / _DIRECTIONS
        along = [(down * np.cos(angle) + across * np.sin(angle)) ** 2 for angle in angles]
        forms = np.array([radii, *(one * _LONG**2 + (radii - one) / _LONG**2 for one in along)])
    exponents = np.multiply.outer(-(widths**2) / 2, forms).reshape(-1, *forms.shape[1:])

    def gaussians(factor: float) -> Floats:
        return np.exp(np.maximum(exponents * factor**2, -100))  # subnormal numbers are slow

    def variances(spectra: Floats) -> Floats:
        shares = _trapezoid(cells[-1:]) / cells[-1]
        means = (spectra**2 * shares).sum(-1, keepdims=True)
        return np.asarray(means.mean(-2, keepdims=True) if len(cells) == 2 else means)

    spectra = gaussians(1)
    differences = gaussians(tuning.rival) * (1 - spectra)
    own = variances(spectra)
    return Kernels(
        widths.repeat(len(forms)).reshape(own.shape), spectra, gaussians(tuning.window), own,
        differences, np.sqrt(variances(differences)),
    )  # fmt: skip


def _trapezoid(cells: tuple[int, ...]) -> Floats:
    sides = [np.ones(size + 1) for size in cells]
    for side in sides:
        side[0] = side[-1] = 0.5
    return sides[0] if len(sides) == 1 else np.outer(*sides)


def _transform(values: Floats, d: int) -> Floats:
    """Return the spectrum of values that are mirrored about their end nodes. It is real."""
    if d == 1:
        return np.asarray(fft.dct(values, 1))
    half = fft.dctn(values, 1, axes=(-2, -1))
    return np.concatenate([half, half[..., -2:0:-1, :]], axis=-2)


def _restore(spectra: Floats, d: int) -> Floats:
    if d == 1:
        return np.asarray(fft.idct(spectra, 1, overwrite_x=True))
    # A slanted kernel is not its own mirror image, so a cosine transform will not do.
    rows, columns = spectra.shape[-2] // 2 + 1, spectra.shape[-1]
    half = fft.rfft(spectra, axis=-2, norm="forward")
    return np.asarray(fft.irfft(half[..., :rows, :].conj(), axis=-1)[..., :columns])


def smooth_counts(counts: Floats, least: Floats | None) -> tuple[Floats, Floats]:
    """Return the share of the mass per cell at each node, and the bandwidth there in cells.

    `least` is the narrowest bandwidth that means anything at each node.
    """
    d, cells = counts.ndim, tuple(size - 1 for size in counts.shape)
    tuning, areas = TUNING[d], _trapezoid(cells)
    kernels, floor = _kernels(cells, tuning), _FLOOR / counts.size
    heights = counts / areas
    spectrum = _transform(heights, d)
    estimates = np.maximum(_restore(kernels.spectra * spectrum, d), floor)
    level = np.maximum(_restore(kernels.windows * kernels.spectra * spectrum, d), floor)
    squares = _restore(kernels.differences * spectrum, d) ** 2
    norms = np.sqrt(np.abs(_restore(_transform(squares, d) * kernels.windows, d)) / level)
    losses = np.maximum(norms - tuning.margin * kernels.deviations, 0) ** 2
    # A wide kernel's rival is too smooth to reveal the bias at fine detail. So each kernel is also
    # charged the bias found for the narrower kernels of its shape.
    by_width = losses.reshape(-1, 1 if d == 1 else _DIRECTIONS + 1, counts.size)
    for narrower, wider in pairwise(by_width):
        wider += narrower
    risk = losses + tuning.penalty * kernels.variances
    if least is not None:
        risk *= np.maximum(least / kernels.widths, 1) ** 8
    weights = (risk.min(axis=0) / risk) ** tuning.power
    weights /= weights.sum(axis=0)
    pilot = (weights * estimates).sum(axis=0)
    # Smoothing the ratio of the counts to the pilot restores peaks and slopes, and unlike a kernel
    # of higher order it stays positive (Jones, Linton and Nielsen, 1995).
    ratios = _restore(kernels.spectra * _transform(heights / pilot, d), d)
    result = np.maximum(pilot * (weights * ratios).sum(axis=0), 0) + floor
    return result / (result * areas).sum(), 1 / (weights / kernels.widths).sum(axis=0)
