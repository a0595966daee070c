"""A law on a table's rows, at some coefficients: how to fit it, and how much a move costs."""

from math import inf, sqrt
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._split import Split, each
from rhofast._threads import ordered_map, spans
from rhofast.families._laws import Kernel

BLOCK_ROWS = 32768  # rows at a time, which bounds the memory of temporary arrays
SQUARES: Kernel = (core.POWER, 2.0, 0.0, 0.0)
CONVERGED = 1e-8  # the tolerance of a final fit


def absolute(smoothing: float) -> Kernel:
    """Return the loss of a median, with its corner rounded over so many scales."""
    return core.POWER, 1.0, smoothing, 0.0


def residuals(rows: core.Rows, coefficients: Floats) -> Floats:
    out = np.empty(rows.n_rows)
    rows.residuals(coefficients, 1.0, 0, out)
    return out


def predictor(rows: core.Rows, coefficients: Floats) -> Floats:
    out = np.empty(rows.n_rows)
    rows.residuals(-coefficients, 0.0, 0, out)
    return out


def is_whole(rows: core.Rows, index: Indices) -> bool:
    """Return whether a sample is all of a short table, so that a copy would only reorder it.

    A table that is long enough to be streamed is copied even if stored, to give the same bits.
    """
    return len(index) == rows.n_rows <= core.SAMPLE_ROWS and not rows.streamed


def sampled(rows: core.Rows, index: Indices) -> core.Rows:
    """Return a stored table of some distinct rows, in any order."""
    return rows if is_whole(rows, index) else rows.take(index)


def counts_of(kept: Flags) -> Flags | None:
    """Return the counts for `Rows.weighted`, which needs none if every row is kept."""
    return kept if isinstance(kept, Split) or np.count_nonzero(kept) < len(kept) else None


class Totals(NamedTuple):
    """Twice a loss of value, over the dispersion, is about chi-squared if the move is by chance."""

    value: float
    dispersion: float  # the variance of the scores, over their curvature
    off_centre: float  # the chi-squared of the score test of the intercept


class Fit(NamedTuple):
    """`theta` is (γ, τ, a): row i's error in standard form is τ r_i - x_i·γ, and a is the share of
    outliers. `value` is the log-likelihood there, up to a constant."""

    rows: core.Rows
    kernel: Kernel
    theta: Floats
    link: int = core.PLAIN
    value: float = -inf

    @classmethod
    def at(cls, rows: core.Rows, kernel: Kernel, coefficients: Floats, scale: float = 1.0) -> Fit:
        theta = np.zeros(len(coefficients) + 2)
        theta[:-2], theta[-2] = coefficients, 1.0
        return cls(rows, kernel, theta if scale == 1 else theta / scale)

    @property
    def precision(self) -> float:
        return float(self.theta[-2])

    @property
    def coefficients(self) -> Floats:
        return self.theta[:-2] / self.precision

    def moved(self, coefficients: Floats) -> Fit:
        theta = np.concatenate([coefficients * self.precision, self.theta[-2:]])
        return self._replace(theta=theta, value=-inf)

    def solved(self, tolerance: float = tuning.TOLERANCE) -> Fit:
        """Return the best coefficients at the same scale."""
        theta, precision = self.theta.copy(), self.precision
        limits = (0, precision, precision, 0.5)
        value, _ = self.rows.climb(self.kernel, self.link, theta, limits, tolerance)
        return self._replace(theta=theta, value=value)

    def terms(self, count: int, span: slice) -> Floats:
        """Return the first few of each row's log density, share, score and curvature."""
        out = np.empty((count, span.stop - span.start))
        self.rows.terms(self.kernel, self.link, self.theta, span.start, out)
        return out

    def discounted(self) -> Flags:
        """Return the rows that do not count or, under a mixture, are more likely outliers than
        not."""
        return each(Fit._discounted, self)

    def _discounted(self) -> Flags:
        if self.link == core.PLAIN:
            counts = self.rows.counts
            return np.zeros(self.rows.n_rows, bool) if counts is None else counts == 0
        blocks = spans(self.rows.n_rows, BLOCK_ROWS)
        parts = ordered_map(lambda span: self.terms(2, span)[1] < 0.5, blocks, self.rows.workers)
        return np.concatenate(list(parts))

    def totals(self) -> Totals:
        value, count, squares, curvature, first = self.rows.totals(
            self.kernel, self.link, self.theta
        )
        spare = max(count - self.rows.n_params, 1.0)
        return Totals(value, max(squares * count / spare, 1e-30) / max(curvature, 1e-30), first)

    def harm(self, coefficients: Floats) -> float:
        """Return the chi-squared of moving this fit to other coefficients."""
        value, dispersion, _ = self.totals()
        return 2 * (value - self.moved(coefficients).totals().value) / dispersion


def chance_harm(freedom: int) -> float:
    """Return the harm up to which an efficient fit agrees with a reference: Hausman's test."""
    return freedom + tuning.AGREEMENT * sqrt(2 * freedom)
