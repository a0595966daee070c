"""Guess a curve's parameters from the scales of its data, knowing nothing of what they mean."""

from collections.abc import Callable

import numpy as np
lazy from scipy import fft

from rhofast._data.validation import TINY, Flags, Floats, Indices
from rhofast._engine.curves.descent import Curve

_N_PROBES = 8  # points at which f must look linear in a parameter
_NEGATIVE = 0.25  # the chance that a size is drawn with a minus sign
_GRID = 1024  # cells at least, on which the periodogram is taken
_N_FREQUENCIES = 3
_KINDS = {  # of value, with the odds of each before anything is known
    "number": 4, "place": 4, "width": 3, "rate": 3, "frequency": 2, "period": 0.5,
    "power of a width": 1, "log of a place": 1, "level": 1, "slope or area": 1,
    "inverse level": 0.5, "place in widths": 0.5, "zero": 0.5,
}  # fmt: skip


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
    """Draws values of every kind, and learns which kinds suit each parameter."""

    def __init__(
        self, curve: Curve, places: Floats, trust: Floats, start: Floats | None,
        rng: np.random.Generator,
    ) -> None:  # fmt: skip
        self.curve, self.start, self.rng, self.trust = curve, start, rng, trust
        varied = places[np.ptp(places, axis=1) > 0]
        self.places = varied if len(varied) else np.arange(len(trust), dtype=float)[None]
        self.levels = curve.y[trust >= min(0.5, trust.max())]
        self.forget()
        self.aim_at(curve.y - np.median(self.levels))

    def forget(self) -> None:
        self.odds = np.tile(list(_KINDS.values()), (len(self.curve.low), 1))

    def aim_at(self, residuals: Floats) -> None:
        """Favour the places and the frequencies of what is still unexplained."""
        signal = np.nan_to_num(residuals * self.trust**2)
        chances = np.abs(signal) / (np.abs(signal).max() + TINY)
        self.chances = (chances + chances.mean() + TINY).cumsum()
        self.frequencies = np.concatenate([_frequencies(x, signal) for x in self.places[:3]])

    def _values(self, kinds: Indices) -> Floats:
        rng, count, extents = self.rng, len(kinds), np.ptp(self.places, axis=1)
        axes = rng.integers(len(self.places), size=count)
        place = self.places[axes, self.chances.searchsorted(rng.random(count) * self.chances[-1])]
        place += rng.normal(size=count) * np.abs(place).clip(0, extents[axes]) / len(self.chances)
        sign = np.where(rng.random(count) < _NEGATIVE, -1.0, 1.0)
        number, either = sign * 10 ** rng.uniform(-1, 1, count), rng.random(count) < 0.5
        width = sign * extents[axes] * 10 ** rng.uniform(-2.3, 0.5, count)
        size = np.where(rng.random(count) < 0.6, width, place * number)
        level, per_x = rng.choice(self.levels, count), np.abs(size) ** rng.integers(-1, 2, count)
        frequency = rng.choice(self.frequencies, count) / np.where(either, 1, 2 * np.pi)
        values = {
            "number": number,
            "place": place,
            "width": size,
            "rate": 1 / size,
            "frequency": frequency,
            "period": 1 / frequency,
            "power of a width": sign * np.abs(size) ** rng.choice([-3, -2, -2, 2, 2], count),
            "log of a place": sign * np.log(np.abs(place)) / np.where(either, 1, np.log(10)),
            "level": level,
            "slope or area": level * number * per_x,
            "inverse level": number / level * per_x,
            "place in widths": place / size,
            "zero": 0.0,
        }
        return np.nan_to_num(np.choose(kinds, [values[name] for name in _KINDS]))

    def learn(self, kinds: Indices, columns: Flags) -> None:
        """Favour the kinds that some good points were of, in the columns where they were drawn."""
        counts = ((kinds[..., None] == np.arange(len(_KINDS))) & columns[..., None]).sum(axis=0)
        self.odds += counts

    def draw(self, count: int) -> tuple[Floats, Indices]:
        """Return some points within the bounds, and the kind of each of their values."""
        low, high, shape = self.curve.low, self.curve.high, (count, len(self.curve.low))
        totals = self.odds.cumsum(axis=1)
        kinds = (self.rng.random((*shape, 1)) * totals[:, -1:] > totals).sum(axis=-1)
        points = self._values(kinds.ravel()).reshape(shape)
        if self.start is not None:
            near = self.start * 10 ** (self.rng.normal(size=shape) * self.rng.random(shape) ** 3)
            points = np.where(self.rng.random(shape) < self.rng.random((count, 1)), near, points)
        # What falls outside is drawn between the bounds or, if there is one, reflected in it.
        between = low + self.rng.random(shape) ** self.rng.choice([1, 4], shape) * (high - low)
        reflected = np.where(points < low, low + np.abs(points), high - np.abs(points))
        inside = np.where(np.isfinite(between), between, reflected)
        return np.where((points < low) | (points > high), inside, points), kinds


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
