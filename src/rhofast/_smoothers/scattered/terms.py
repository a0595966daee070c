"""One term of a model on scattered points: its directions, its splines and their prior.

The modes of `smooth` are orthonormal on the data, and swing wildly where scattered points thin
out. Here a function is a quadratic plus sine waves on a slightly wider interval, whose variances
follow Matérn's spectrum. Frequencies count half cycles over the splines, and variances are in units
of the noise's.
"""

import itertools
from copy import copy
from functools import lru_cache
from math import asinh
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._dispatch import core

MARGIN = 0.12  # of an index's warped range, by which the splines reach past the data
_WIDEST = 300.0  # units of a warp that the knots may span on each side
_USUAL_SPLINES, _MOST_SPLINES = 100, 600  # of one index
_PADDING = 1.4  # the waves' interval over the splines'
_SMOOTHNESS = {1: (1.5, 3.0, 15.0), 2: (2.5, 15.0)}
_RAISES = 4.0 ** np.array([-3, -1.7, -0.8, -0.3, 0, 0.3, 0.8, 1.7, 3])
_LEVEL_VARIANCES = np.append(0, np.geomspace(1e-5, 1e8, 80))
_FACTOR_COST = 1.0  # in score, for a factor to be kept
_STRETCHES = {1: (0.6, 0.8, 1.0, 1.25, 1.6), 2: (0.75, 1.0, 1.33)}


class Term(NamedTuple):
    """A function of one or two indices of the standardised columns."""

    directions: Floats  # one to a row
    free: Flags  # the loadings that may turn
    cutoffs: tuple[float, ...]  # the frequencies at which a wave is halved
    corners: tuple[float, ...]  # and at which the spectrum begins to fall
    power: float = 0.3  # of the waves, or 0 for a straight line
    smoothness: float = 3.0
    trend: tuple[float, ...] = ()  # the variances of the monomials; () to begin
    levels: tuple[float, ...] = ()  # a factor's values of the index; their contrasts are its trend

    @classmethod
    def on_axes(cls, columns: list[int], width: int, linear: bool = False) -> Term:
        directions, count = np.eye(width)[columns], len(columns)
        term = cls(directions, directions > 1, (6.0,) * count, (2.5,) * count)
        return term._replace(power=0.0, trend=(100.0, 0.0)) if linear else term

    @classmethod
    def of_factor(cls, direction: Floats, levels: Floats) -> Term:
        return cls(
            direction, np.zeros(direction.shape, bool), (6.0,), (2.5,), 0.0,
            trend=(1.0,) * (len(levels) - 1), levels=tuple(levels.tolist()),
        )  # fmt: skip

    @classmethod
    def along(cls, directions: Floats) -> Term:
        """Return a term in which all loadings turn but a pivot for each index."""
        free, left = np.ones(directions.shape, bool), directions.copy()
        for row in left:
            pivot = np.abs(row).argmax()
            free[:, pivot] = False
            left[-1] -= row * (left[-1, pivot] / row[pivot])
        return cls(directions, free, (7.0,) * len(free), (2.5,) * len(free))

    @property
    def width(self) -> int:
        return len(self.directions)

    @property
    def aligned(self) -> bool:
        return bool(self.levels or np.count_nonzero(self.directions) == self.width)

    @property
    def straight(self) -> bool:
        return bool(self.levels) or (not self.power and self.width == 1 and not any(self.trend[1:]))

    def resolving(self, n_bins: float) -> Term:
        """Return the term with a spectrum that reaches as far as so many bins can show."""
        if n_bins < 20:
            return self
        return self._replace(cutoffs=(0.6 * n_bins,), corners=(0.3 * n_bins,), power=3 / n_bins)

    def revived(self) -> Term:
        """Return the term with waves again, since it may have lost them under more noise."""
        if self.power or self.levels:
            return self
        return self._replace(power=0.05, corners=(2.5,) * self.width, trend=())

    def sizes(self, count: float) -> list[int]:
        """Return enough splines that the cutoffs limit the detail, as far as `count` rows allow."""
        if self.levels:  # a knot for each, so that the splines can take any values there
            return [int((1 + 2 * MARGIN) * len(self.levels)) + 4]
        if not self.power:
            return [4] * self.width
        wanted = (int(2 * one + 7 if self.width == 1 else 1.4 * one + 4) for one in self.cutoffs)
        if self.width == 1:  # a kink asks for any number, but only fast waves get over the usual
            most = int(
                min(count / 3, max(_USUAL_SPLINES, 5 * self.corners[0] - 130), _MOST_SPLINES)
            )
        else:
            most = int(min(3.1 * count**0.25, 24))
        return [max(min(size + size % 2, most), 6) for size in wanted]


def warp_of(u: Floats, size: int, even: bool) -> tuple[list[float], Floats]:
    """Return an index's warp, for `_loops/splines.pxd`, and u at its splines' centres, rescaled.

    Knots thin out in long tails, and crowd toward the short end of a very skewed index.
    """
    probes = np.sort(u[:: 1 + len(u) // 300])
    first, middle, third = probes[
        [len(probes) // 4, len(probes) // 2, -1 - len(probes) // 4]
    ].tolist()
    low, high = float(u.min()), float(u.max())
    centre, unit = middle, 2.5 * (third - first) or high - low or 1.0
    spread, halves = unit / 3, sorted([middle - first, third - middle])
    short, long = sorted([middle - low, high - middle])
    if even:
        unit = 1e3 * (high - low) or 1.0
    elif 0 < 5 * short < long and halves[1] > 1.4 * halves[0]:
        centre, unit = low if middle - low < high - middle else high, max(short, unit / 20)
    low, high = max(low, centre - _WIDEST * unit), min(high, centre + _WIDEST * unit)
    origin, end = asinh((low - centre) / unit), asinh((high - centre) / unit)
    extent = end - origin or 1e-3
    origin, density = origin - MARGIN * extent, (size - 3) / (1 + 2 * MARGIN) / extent
    places = unit * np.sinh(origin + np.arange(-1, size - 1) / density) + (centre - middle)
    return [centre, 1 / unit, origin, density], places / spread


@lru_cache(maxsize=128)
def _waves(sizes: tuple[int, ...]) -> tuple[Floats, Floats]:
    """Return the spline coefficients of the waves as columns, and each one's frequencies."""
    tables, frequencies = [], []
    for size in sizes:
        orders = np.arange(1, int(0.85 * _PADDING * (size - 3)) + 1)
        places = (np.arange(-1, size - 1) / (size - 3) + (_PADDING - 1) / 2) / _PADDING
        tables.append(np.sqrt(2) * np.sin(np.pi * np.outer(places, orders)))
        frequencies.append(orders / _PADDING)
    table = tables[0] if len(sizes) == 1 else np.kron(*tables)
    return table, np.array(list(itertools.product(*frequencies)), float)


def _spectrum(squares: Floats, smoothness: Floats | float, width: int) -> Floats:
    return np.exp(-(smoothness + width / 2) * np.log1p(squares / smoothness))


class Piece:
    """A term laid on some points. Its `modes` are the monomials, then the waves."""

    def __init__(self, term: Term, columns: Floats, count: float) -> None:
        self.sizes, self.indices = term.sizes(count), term.directions @ columns
        pairs = zip(
            np.array([term.levels]) if term.levels else self.indices, self.sizes, strict=True
        )
        warps, places = zip(*(warp_of(*pair, not term.power) for pair in pairs), strict=True)
        self.warps, self.size = np.array(warps), self.sizes[0] * self.sizes[-1] ** (term.width - 1)
        if term.levels:
            splines = self.splines(np.array([term.levels])).expand(np.eye(self.size))
            monomials = list(_contrasts(term.levels, self.indices[0]) @ np.linalg.pinv(splines).T)
        elif term.width == 1:
            monomials = [places[0], places[0] ** 2 - 1]
        else:
            u, v = np.repeat(places[0], self.sizes[1]), np.tile(places[1], self.sizes[0])
            monomials = [u, v, u * v, u * u - 1, v * v - 1]
        start = (1.0, *[0.1 * bool(term.power)] * (len(monomials) - 1))
        self.term, self.n_monomials = term._replace(trend=term.trend or start), len(monomials)
        waves, self.frequencies = _waves(tuple(self.sizes))
        self.modes = np.column_stack([*monomials, waves])

    def splines(self, indices: Floats) -> core.Terms:
        return core.Terms([len(self.sizes)], self.sizes, self.warps, indices)

    def bandwidths(self) -> Floats:
        """Return h along each index such that, where the knots are closest, 2πh is halved."""
        lengths = (np.array(self.sizes) - 3) / (self.warps[:, 1] * self.warps[:, 3])
        return lengths / (np.pi * np.array(self.term.cutoffs)) + (0 if self.term.power else np.inf)

    def detached(self) -> Piece:
        """Return a copy without the points."""
        result = copy(self)
        del result.indices, result.modes, result.frequencies
        return result

    def variances(self) -> Floats:
        term = self.term
        squares = self.frequencies**2 @ np.array(term.corners) ** -2
        return np.concatenate(
            [term.trend, term.power * _spectrum(squares, term.smoothness, term.width)]
        )

    def retune(self, used: Flags, squares: Floats, doubts: Floats, count: float) -> None:
        """Raise the evidence, given each mode in use as an estimate's square and its variance.

        Those are what the data say of a mode with the prior on all others. Treating them as
        independent gives a likelihood with the same gradient as the true one.
        """
        term, skip = self.term, int(used[: self.n_monomials].sum())
        if term.levels:
            variance = _shared_variance(squares, doubts)
            self.term = term._replace(trend=(variance,) * self.n_monomials)
            return
        trend = np.zeros(self.n_monomials)
        trend[used[: self.n_monomials]] = np.maximum(squares - doubts, 0.3 * np.minimum(doubts, 1))[
            :skip
        ]
        self.term = term = term._replace(trend=tuple(trend.tolist()))
        if skip == len(squares):
            return
        frequencies = self.frequencies[used[self.n_monomials :]]
        corners = _stretches(term.width) * term.corners
        corners = corners.clip(0.7, _MOST_SPLINES / 2)
        smoothness = np.array(_SMOOTHNESS[term.width])[:, None, None]
        spectra = _spectrum(corners**-2 @ frequencies.T**2, smoothness, term.width)
        # Pivot each trial at the waves that the data can just resolve, where the evidence lies.
        now = self.variances()[used][skip:]
        say = (now / (now + doubts[skip:])) ** 2 + 1e-12
        levels = np.exp((np.log(now) - np.log(spectra + 1e-300)) @ (say / say.sum()))
        powers = (_RAISES[:, None, None] * levels).clip(1e-9, 1e9)
        totals = powers[..., None] * spectra + doubts[skip:]
        risks = (np.log(totals) + squares[skip:] / totals).sum(axis=-1)
        i, j, k = np.unravel_index(risks.argmin(), risks.shape)
        power, order = float(powers[i, j, k]), _SMOOTHNESS[term.width][j]
        reach = (order * max((power * count) ** (1 / (order + term.width / 2)) - 1, 0.02)) ** 0.5
        self.term = term._replace(
            power=power, smoothness=order, corners=tuple(corners[k].tolist()),
            cutoffs=tuple((reach * corners[k]).tolist()),
        )  # fmt: skip


def _contrasts(levels: tuple[float, ...], index: Floats) -> Floats:
    """Return orthonormal contrasts of a factor's levels that the rows estimate independently.

    The levels' common mean is left out: the constant has it, and would hide the evidence for them.
    """
    values, count = np.array(levels), len(levels)
    rows = np.bincount((values[1:] / 2 + values[:-1] / 2).searchsorted(index), minlength=count)
    information = np.diag(rows + 1.0) - np.outer(rows + 1.0, rows + 1.0) / (rows + 1.0).sum()
    return np.asarray(np.linalg.eigh(information)[1].T[1:], float)


def _shared_variance(squares: Floats, doubts: Floats) -> float:
    """Return the likeliest variance of a factor's levels, or 0 if it has too little evidence."""
    totals = _LEVEL_VARIANCES[:, None] + doubts
    risks = (np.log(totals) + squares / totals).sum(axis=1)
    return float(_LEVEL_VARIANCES[np.argmin(risks + _FACTOR_COST * (_LEVEL_VARIANCES > 0))])


@lru_cache(maxsize=2)
def _stretches(width: int) -> Floats:
    return np.array(list(itertools.product(_STRETCHES[width], repeat=width)))
