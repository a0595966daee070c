"""Guess a curve's parameters from the scales of its data, knowing nothing of what they mean."""

from collections.abc import Callable

import numpy as np
lazy from scipy import fft

from rhofast._data.validation import TINY, Floats, Indices
from rhofast._engine.curves.descent import Curve

_N_PROBES = 8  # points at which f must look linear in a parameter
_NEGATIVE = 0.25  # the chance that a size is drawn with a minus sign
_GRID = 1024  # cells at least, on which the periodogram is taken
_N_FREQUENCIES = 3


def _frequencies(x: Floats, y: Floats) -> Floats:
    """Return the strongest angular frequencies of y, up to that which the spacing of x can show."""
    shares, n_cells = (x - x.min()) / (np.ptp(x) + TINY), max(_GRID, 4 * len(x))
    centred = shares - shares.mean()
    y = y - y.mean()
    y = y - centred * (centred @ y) / (centred @ centred + TINY)
    cells = np.bincount(np.rint(shares * n_cells).astype(int), y / (np.abs(y).max() + TINY))
    padding = 8
    power = np.abs(fft.rfft(cells, padding * n_cells))[: padding * len(np.unique(x)) // 2 + 2]
    peaks = 1 + np.flatnonzero((power[1:-1] >= power[2:]) & (power[1:-1] >= power[:-2]))
    best = peaks[np.argsort(-power[peaks])[:_N_FREQUENCIES]] if len(peaks) else np.array([padding])
    return 2 * np.pi * best / padding / (np.ptp(x) + TINY)


class Guesses:
    """Draws values that could be a place, a width, a rate, a frequency, a level or a pure number."""

    def __init__(
        self, curve: Curve, places: Floats, trust: Floats, start: Floats | None,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.curve, self.start, self.rng, self.trust = curve, start, rng, trust
        varied = places[np.ptp(places, axis=1) > 0]
        self.places = varied if len(varied) else np.arange(len(trust), dtype=float)[None]
        self.levels = curve.y[trust >= min(0.5, trust.max())]
        self.aim_at(curve.y - np.median(self.levels))

    def aim_at(self, residuals: Floats) -> None:
        """Favour the places and the frequencies of what is still unexplained."""
        signal = np.nan_to_num(residuals * self.trust**2)
        chances = np.abs(signal) / (np.abs(signal).max() + TINY)
        self.chances = (chances + chances.mean() + TINY).cumsum()
        self.frequencies = np.concatenate([_frequencies(x, signal) for x in self.places[:3]])

    def _values(self, count: int) -> Floats:
        rng = self.rng
        axes = rng.integers(len(self.places), size=count)
        place = self.places[axes, self.chances.searchsorted(rng.random(count) * self.chances[-1])]
        place = place + rng.normal(size=count) * np.abs(place).clip(
            0, np.ptp(self.places, axis=1)[axes]
        ) / len(self.chances)
        sign = np.where(rng.random(count) < _NEGATIVE, -1.0, 1.0)
        number = sign * 10 ** rng.uniform(-1, 1, count)
        width = sign * np.ptp(self.places, axis=1)[axes] * 10 ** rng.uniform(-2.3, 0.5, count)
        size = np.where(rng.random(count) < 0.6, width, place * number)
        level = rng.choice(self.levels, count)
        frequency = rng.choice(self.frequencies, count)
        cycles = frequency / np.where(rng.random(count) < 0.5, 1, 2 * np.pi)
        powers = rng.choice([-3, -2, -2, 2, 2], count)
        kinds = [  # with the weight of each
            (4, number),
            (4, place),
            (3, size),
            (3, 1 / size),
            (2, cycles),
            (0.5, 1 / cycles),
            (1, sign * np.abs(size) ** powers),
            (1, sign * np.log(np.abs(place)) / np.where(powers > 0, 1, np.log(10))),
            (1, level),
            (1, level * number * np.abs(size) ** rng.integers(-1, 2, count)),
            (0.5, number / level * np.abs(size) ** rng.integers(-1, 2, count)),
            (0.5, place / size),
            (0.5, np.zeros(count)),
        ]
        weights = np.array([weight for weight, _ in kinds])
        chosen = rng.choice(len(kinds), count, p=weights / weights.sum())
        return np.nan_to_num(np.choose(chosen, [values for _, values in kinds]))

    def draw(self, count: int) -> Floats:
        """Return some points within the bounds."""
        low, high, shape = self.curve.low, self.curve.high, (count, len(self.curve.low))
        points = self._values(count * len(low)).reshape(shape)
        if self.start is not None:
            near = self.start * 10 ** (self.rng.normal(size=shape) * self.rng.random(shape) ** 3)
            points = np.where(self.rng.random(shape) < self.rng.random((count, 1)), near, points)
        # What falls outside is drawn between the bounds or, if there is one, reflected in it.
        between = low + self.rng.random(shape) ** self.rng.choice([1, 4], shape) * (high - low)
        reflected = np.where(points < low, low + np.abs(points), high - np.abs(points))
        inside = np.where(np.isfinite(between), between, reflected)
        return np.where((points < low) | (points > high), inside, points)


def _is_affine(mean_at: Callable[[Floats], Floats], point: Floats, chosen: list[int]) -> bool:
    """Return whether the mean is straight along a slanted line through some parameters."""
    step = np.zeros(len(point))
    step[chosen] = np.where(point[chosen] == 0, 1, point[chosen]) * np.sqrt(np.add(chosen, 2))
    means = np.array([mean_at(point + share * step) for share in (-1.0, 0.0, 1.0)])
    return bool(np.abs(np.diff(means, 2, axis=0)).max() <= 1e-12 * np.abs(means).max())


def linear_parameters(curve: Curve, points: Floats) -> Indices:
    """Return parameters in which f is jointly linear, at those of some points where it varies."""
    probes: list[Floats] = []
    for point in points:
        mean = curve.mean(point)
        if len(probes) == _N_PROBES:
            break
        if 1e-6 * np.abs(mean).max() < np.ptp(mean) < 1e200:
            probes.append(point)
    chosen: list[int] = []
    for j in range(points.shape[1]):
        if all(_is_affine(curve.mean, point, [*chosen, j]) for point in probes or points[:1]):
            chosen.append(j)
    return np.array(chosen, np.intp)
