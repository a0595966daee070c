"""What the smoothers of bounded arrays share: their bases, transfer function and tuning.

Each expands the array in modes of known frequency, counted in half cycles over the domain, and
keeps 1 / (1 + (frequency / cutoff)^exponent) of each. Mallows's Cp sets the cutoffs within a
structure; the oracle rule then chooses among structures and their bandwidths.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import lru_cache
from math import inf, log2, sqrt
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.validation import Floats

# Calibrated with `bench/smoothing.py accuracy --seed 0`.
CP_COST = 2.3  # for each degree of freedom; Mallows has 2
CUTOFF_COST = 2.0  # degrees of freedom for tuning a cutoff
ANGLE_COST = 2.0  # and for searching an angle
EXPONENTS = (6.0, 12.0, 4.0, 3.0)
LEAST_CUTOFF = 0.5
ORDER = 3  # of the differences that rank the modes, which sets their behaviour at the edges


class ShrinkageTuning(NamedTuple):
    cutoffs: Floats  # one for each index
    exponent: float

    def scaled(self, factor: float) -> ShrinkageTuning:
        return ShrinkageTuning(self.cutoffs * factor, self.exponent)


def stiffness(squares: Floats, exponent: float) -> Floats:
    """Return 1 / transfer - 1, from the sum of (frequency / cutoff)² over a block's indices."""
    result = squares * (np.sqrt(squares) if exponent == 3 else squares)
    if exponent > 4:
        result *= squares
    return result * result if exponent > 6 else result


def frequencies(count: int) -> Floats:
    """Return those of the first spline modes: a constant, a line, then about half a cycle more."""
    return np.maximum(np.arange(count) - 0.5, 0)


@lru_cache(maxsize=64)
def _roughness(size: int) -> Floats:
    differences = np.diff(np.eye(size), ORDER, axis=0)
    return differences.T @ differences * (sqrt(size) / np.pi) ** (2 * ORDER)


def spline_modes(gram: Floats) -> Floats:
    """Return spline coefficients, as columns from smooth to rough, orthonormal under `gram`."""
    size = len(gram)
    metric = gram + (_roughness(size) + 1e-9 * np.eye(size)) * (gram.trace() / size)
    whitener = np.linalg.inv(np.linalg.cholesky(metric))
    shares, vectors = np.linalg.eigh(whitener @ gram @ whitener.T)
    seen = shares > 1e-10
    modes = (whitener.T @ vectors[:, seen] / np.sqrt(shares[seen]))[:, ::-1]
    # The polynomials have no roughness, so the eigenvectors mix them. Put them in order.
    count = min(ORDER, modes.shape[1])
    powers = np.vander(np.linspace(-1, 1, size), count, increasing=True)
    modes[:, :count] @= np.linalg.qr(modes[:, :count].T @ gram @ powers)[0]
    return modes


def tune(
    risk: Callable[[ShrinkageTuning], float],
    start: ShrinkageTuning,
    top: float,
    scan: bool,
    finest: float = 0.25,
    tolerance: float = 0.02,
) -> tuple[ShrinkageTuning, float]:
    """Minimise a risk by coordinate steps in the log cutoffs, after any scan of their level."""
    best, least = start, risk(start) if not scan else inf

    def attempt(cutoffs: Floats, exponent: float) -> bool:
        nonlocal best, least
        trial = ShrinkageTuning(cutoffs.clip(LEAST_CUTOFF, top), exponent)
        value = risk(trial)
        if value < least - tolerance:
            best, least = trial, value
            return True
        return False

    for level in range(int(2 * log2(top / LEAST_CUTOFF)) + 1) if scan else ():
        attempt(np.full(len(start.cutoffs), LEAST_CUTOFF * 2 ** (level / 2)), start.exponent)
    axes = np.eye(len(start.cutoffs))
    for step in (1.0, 0.5, 0.25):
        for axis in axes if step >= finest else ():
            for sign in (-1, 1):
                moved = False
                while attempt(best.cutoffs * 2 ** (sign * step * axis), best.exponent):
                    moved = True
                if moved:
                    break
        if step == 0.5:
            for exponent in EXPONENTS:
                first = best
                if exponent == 3 and first.exponent > 4:
                    break
                # A softer transfer needs a higher cutoff to pass the same signal.
                factors = (1, 1.3, 1.8) if exponent < first.exponent else (1, 0.8, 0.6)
                for factor in factors if exponent != first.exponent else ():
                    attempt(first.cutoffs * factor, exponent)
    return best, least


class Smoother(ABC):
    """One structure at one tuning. Arrays are 3-D, and frequencies are vectors on the unit cube."""

    structure: Structure
    tuning: ShrinkageTuning
    trace2: float  # of the smoother's square
    trace4: float

    @abstractmethod
    def fit(self) -> Floats:
        """Return the estimate on every cell."""

    @abstractmethod
    def energy(self, analysis: Any) -> float:
        """Return the sum of squares of an array after smoothing, from the structure's analysis."""

    @abstractmethod
    def apply(self, analysis: Any) -> Floats:
        """Return that array."""

    @abstractmethod
    def variances(self) -> Floats:
        """Return the variance at each cell of smoothed unit noise."""

    @abstractmethod
    def modes(self) -> tuple[Floats, Floats, Floats]:
        """Return typical frequencies, how many modes each stands for, and the transfer there."""

    @abstractmethod
    def transfer(self, waves: Floats) -> Floats:
        """Return about how much is kept of a plane wave at each frequency."""

    @abstractmethod
    def components(self) -> Iterator[Floats]:
        """Yield each block's function, up to a constant, on every cell."""


class Structure(ABC):
    """A sum of functions, each of a block of linear indices, tuned by Cp."""

    name: str
    blocks: list[Floats]  # each block's directions, as unit rows on the unit cube
    tuning: ShrinkageTuning
    risk: float  # the residual sum of squares plus the cost of the degrees of freedom
    searched: float  # the degrees of freedom spent on tuning and directions

    @abstractmethod
    def analyse(self, values: Floats) -> Any:
        """Return what its smoothers need of an array that is zero on the missing cells."""

    @abstractmethod
    def smoother(self, tuning: ShrinkageTuning) -> Smoother: ...


def structure_name(widths: list[int], ndim: int, aligned: bool) -> str:
    if widths == [ndim] and aligned:
        return "anisotropic" if ndim > 1 else "isotropic"
    if len(widths) < 2:
        return ("constant", "single index", "multi-index")[sum(widths)]
    if max(widths) > 1:
        return "mixed"
    return "additive" if aligned else "projection pursuit"
