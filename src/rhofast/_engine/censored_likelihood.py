"""The likelihood of a linear model in which some rows give only a limit for y.

A table's `outcomes` hold each row's side: -1, 0 or 1 as the true value is below, at or above its
response. At θ = (γ, τ, δ), a row's error in standard form is z = (τ y - x·γ) exp(-g·δ) plus a
constant, where g holds the features on which the log scale depends. In (γ, τ), a log-concave law
has a concave likelihood: Olsen (1978).
"""

from math import log, sqrt
from typing import NamedTuple

import numpy as np
lazy from scipy.special import log_ndtr

from rhofast._data.validation import TINY, Floats
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import design_block, symmetric_inverse
from rhofast._engine.objective import Fit, residuals
from rhofast.families._laws import GAUSSIAN, ErrorLaw, Kernel, LogGamma, Student

_MOST_STEPS = 60
_MOST_HALVINGS = 30
_MOST_PRECISION = 1e6  # over the table's unit: exact rows on one plane have no best scale


def sides_of(rows: core.Rows) -> Floats:
    return np.asarray(rows.outcomes)


def has_tails(law: ErrorLaw) -> bool:
    """Return whether a law is smooth, with tails that `_log_tails` can give."""
    return law == GAUSSIAN or isinstance(law, (Student, LogGamma))


def _log_tails(kernel: Kernel, z: Floats, sides: Floats) -> Floats:
    """Return the log of the chance that an error is beyond z, on its side."""
    kind, shape = kernel[:2]
    if kind == core.POWER:
        return np.asarray(log_ndtr(-sqrt(2) * sides * z))
    if kind == core.STUDENT:
        return np.log(Student(shape).cdf(-sides * z) + TINY)
    tails, above = np.empty(len(z)), sides > 0
    tails[above], tails[~above] = LogGamma(-shape).cdf(-z[above]), LogGamma(shape).cdf(z[~above])
    return np.log(tails + TINY)


class CensoredTerms(NamedTuple):
    """Each row's log-likelihood, and minus its first two derivatives in z, times its count."""

    values: Floats
    counts: Floats
    slopes: Floats
    curvatures: Floats
    errors: Floats  # z less the law's centre


class Moments(NamedTuple):
    """Row i's score in θ is `scores[:, i]`, and its curvature is `curvatures[i]` times the square
    of `columns[:, i]`. The Hessian also has the terms from the exact rows' log τ, and from δ."""

    columns: Floats
    scores: Floats
    curvatures: Floats
    hessian: Floats


class CensoredLikelihood(NamedTuple):
    """A law on a table with sides, at some θ.

    `centre` is the point of the law's standard form that the line passes through. `features` has a
    row for each term of the log scale, and none if the scale is constant.
    """

    rows: core.Rows
    kernel: Kernel
    centre: float
    features: Floats
    theta: Floats

    @property
    def precision(self) -> float:
        return float(self.theta[self.rows.n_params])

    @property
    def coefficients(self) -> Floats:
        return self.theta[: self.rows.n_params] / self.precision

    @property
    def scale_slopes(self) -> Floats:
        return self.theta[self.rows.n_params + 1 :]

    def plain(self) -> Fit:
        """Return the coefficients and the typical scale, as the other fits hold them."""
        return Fit.at(self.rows, self.kernel, self.coefficients, 1 / self.precision)

    def terms(self) -> CensoredTerms:
        """The compiled pass gives every row's density, and a censored row's terms follow from that
        and its tail."""
        rows, sides = self.rows, sides_of(self.rows)
        counts = np.ones(rows.n_rows) if rows.counts is None else rows.counts
        log_scales = self.scale_slopes @ self.features
        errors = np.where(counts > 0, residuals(rows, self.coefficients), 0.0)
        errors *= self.precision * np.exp(-log_scales)
        z = errors + self.centre
        standard = Fit.at(
            rows.weighted(None).with_response(z), self.kernel, np.zeros(rows.n_params)
        )
        values, _, slopes, curvatures = standard.terms(4, slice(0, rows.n_rows))
        limits = np.flatnonzero(sides)
        tails = _log_tails(self.kernel, z[limits], sides[limits])
        hazards = sides[limits] * np.exp(np.minimum(values[limits] - tails, 100))
        curvatures[limits], slopes[limits] = hazards * (hazards - slopes[limits]), hazards
        values += log(self.precision) - log_scales
        # A tail that has underflowed must not be a plateau: the density stands in for it.
        values[limits] = np.where(tails > log(2 * TINY), tails, values[limits])
        return CensoredTerms(values * counts, counts, slopes * counts, curvatures * counts, errors)

    def moments(self, terms: CensoredTerms, convex: bool = False) -> Moments:
        """If `convex`, leave out of the Hessian whatever could make it indefinite."""
        rows, size, features = self.rows, self.rows.n_params, self.features
        curvatures = np.abs(terms.curvatures) if convex else terms.curvatures
        columns = np.vstack([
            design_block(rows, slice(None)), -rows.response * (terms.counts > 0),
            features * terms.errors,
        ])  # fmt: skip
        if len(features):
            columns[: size + 1] *= np.exp(-self.scale_slopes @ features)
        exact = terms.counts * (sides_of(rows) == 0)
        scores, hessian = columns * terms.slopes, columns * curvatures @ columns.T
        if not convex:  # z is not linear in δ
            mixed = features @ scores.T
            hessian[size + 1 :] += mixed
            hessian[: size + 1, size + 1 :] += mixed[:, : size + 1].T
        scores[size] += exact / self.precision
        scores[size + 1 :] -= exact * features
        hessian[size, size] += exact.sum() / self.precision**2
        return Moments(columns, scores, curvatures, hessian)

    def scale_tests(self, features: Floats) -> Floats:
        """Return the chi-squared of the score test for adding each feature to the log scale.

        Its variance comes from the rows' own scores, so no single row can make it large.
        """
        terms = self.terms()
        columns, scores, curvatures, hessian = self.moments(terms)
        own = terms.errors * terms.slopes - terms.counts * (sides_of(self.rows) == 0)
        mixed = features @ (columns * (terms.errors * curvatures + terms.slopes)).T
        efficient = features * own - mixed @ symmetric_inverse(hessian) @ scores
        return np.asarray(efficient.sum(axis=1) ** 2 / ((efficient**2).sum(axis=1) + TINY))

    def _step(self, terms: CensoredTerms) -> tuple[Floats, float]:
        """Return Newton's step and the gain that it predicts."""
        moments = self.moments(terms)
        if np.linalg.eigvalsh(moments.hessian)[0] <= 0:  # a heavy tail, or a scale that varies
            moments = self.moments(terms, convex=True)
        gradient = moments.scores.sum(axis=1)
        step = symmetric_inverse(moments.hessian) @ gradient
        return step, float(step @ gradient) / 2

    def _in_range(self) -> bool:
        widest = np.abs(self.scale_slopes @ self.features).max()
        return bool(0 < self.precision < _MOST_PRECISION and widest < log(_MOST_PRECISION))

    def solved(self, tolerance: float = tuning.TOLERANCE) -> CensoredLikelihood:
        """Return the best coefficients and scale, by damped Newton steps."""
        fit, terms = self, self.terms()
        for _ in range(_MOST_STEPS):
            (step, gain), value = fit._step(terms), terms.values.sum()
            for halvings in range(_MOST_HALVINGS):
                trial = fit._replace(theta=fit.theta + step / 2**halvings)
                if trial._in_range():
                    found = trial.terms()
                    if found.values.sum() >= value:
                        fit, terms = trial, found
                        break
            if not gain > tolerance or fit is not trial:
                break
        return fit
