"""The likelihood of a linear model in which some rows give only a limit for y.

A table's `outcomes` hold each row's side: -1, 0 or 1 as the true value is below, at or above its
response. In θ = (γ, τ), as in `Fit`, a log-concave law has a concave likelihood: Olsen (1978).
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


class Moments(NamedTuple):
    """Row i's score in θ is `scores[:, i]`, and its curvature is `curvatures[i]` times the square
    of `columns[:, i]`. The Hessian has one more term, from the exact rows' log τ."""

    columns: Floats
    scores: Floats
    curvatures: Floats
    hessian: Floats


class CensoredFit(Fit):
    """A fit to a table with sides and no precisions. The compiled pass gives every row's density,
    and a censored row's terms follow from that and its tail."""

    def terms(self, count: int, span: slice) -> Floats:
        rows = self.rows
        out = Fit(rows.weighted(None), self.kernel, self.theta).terms(4, span)
        limits = np.flatnonzero(sides_of(rows)[span])
        z = residuals(rows, self.coefficients)[span][limits] * self.precision
        sides = sides_of(rows)[span][limits]
        tails = _log_tails(self.kernel, z, sides)
        hazards = sides * np.exp(np.minimum(out[0, limits] - log(self.precision) - tails, 100))
        out[3, limits] = hazards * (hazards - out[2, limits])
        # A tail that has underflowed must not be a plateau: the density stands in for it.
        out[0, limits] = np.where(tails > log(2 * TINY), tails, out[0, limits])
        out[2, limits] = hazards
        return out[:count] if rows.counts is None else out[:count] * rows.counts[span]

    def all_terms(self) -> Floats:
        return self.terms(4, slice(0, self.rows.n_rows))

    def moments(self, terms: Floats) -> Moments:
        rows, (_, shares, slopes, curvatures) = self.rows, terms
        columns = np.vstack([design_block(rows, slice(None)), -rows.response * (shares > 0)])
        exact = shares * (sides_of(rows) == 0)
        scores, hessian = columns * slopes, columns * curvatures @ columns.T
        scores[-1] += exact / self.precision
        hessian[-1, -1] += exact.sum() / self.precision**2
        return Moments(columns, scores, curvatures, hessian)

    def _step(self, terms: Floats) -> tuple[Floats, float]:
        """Return Newton's step and the gain that it predicts."""
        moments = self.moments(terms)
        if terms[3].min() < 0 and np.linalg.eigvalsh(moments.hessian)[0] <= 0:  # a heavy tail
            moments = self.moments(np.vstack([terms[:3], np.abs(terms[3])]))
        gradient = moments.scores.sum(axis=1)
        step = symmetric_inverse(moments.hessian) @ gradient
        return np.append(step, 0.0), float(step @ gradient) / 2

    def solved(self, tolerance: float = tuning.TOLERANCE) -> CensoredFit:
        """Return the best coefficients and scale, by damped Newton steps."""
        fit, terms = self, self.all_terms()
        for _ in range(_MOST_STEPS):
            (step, gain), value = fit._step(terms), terms[0].sum()
            for halvings in range(_MOST_HALVINGS):
                trial = fit._replace(theta=fit.theta + step / 2**halvings)
                if 0 < trial.precision < _MOST_PRECISION:
                    found = trial.all_terms()
                    if found[0].sum() >= value:
                        fit, terms = trial, found
                        break
            if not gain > tolerance or fit is not trial:
                break
        return fit._replace(value=float(terms[0].sum()))
