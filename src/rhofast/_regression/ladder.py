"""Fit a sequence of error laws, each from the last, and let them compete by Υ."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import inf, log, log2, sqrt
from typing import NamedTuple

import numpy as np

from rhofast._dispatch import core
from rhofast._regression import tuning
from rhofast._rho.minimax import criterion
from rhofast._rho.statistic import Net
from rhofast._threads import ordered_map, spans
from rhofast._validation import Floats
from rhofast.families._laws import (
    GAUSSIAN,
    NAMED,
    ErrorLaw,
    Kernel,
    LogGamma,
    PowerExponential,
    Student,
)

_CONTEST_ROWS = 8192  # rows whose log densities are held at a time


class Rung(NamedTuple):
    """A law, with what fitting it to n rows needs."""

    law: ErrorLaw
    kernel: Kernel
    location: float
    width: float
    penalty: float
    sharpness: float  # 0 for a law without an edge; else about n over the rows on its edges


@lru_cache(maxsize=1024)
def rung(law: ErrorLaw, n_rows: int) -> Rung:
    kernel = law._kernel(n_rows)
    kind, shape = kernel[0], abs(kernel[1])
    penalty, sharpness = tuning.HEAVY_PENALTY, 0.0
    if kind == core.LOG_GAMMA:
        penalty = tuning.SKEW_PENALTY[0] + tuning.SKEW_PENALTY[1] * max(0.0, log2(shape))
        sharpness = shape
    elif kind == core.POWER and shape > 2:
        penalty = tuning.LIGHT_PENALTY[0] + tuning.LIGHT_PENALTY[1] * log2(shape / 4)
        sharpness = shape
    elif law == GAUSSIAN:
        penalty = 0.0
    return Rung(law, kernel, *law._location_and_width(), penalty, sharpness)


@lru_cache(maxsize=1024)
def light_rungs(n_rows: int, top: float) -> tuple[Rung, ...]:
    exponents = [2**power for power in range(2, 40) if 2**power <= top]
    return tuple(rung(PowerExponential(1 / exponent), n_rows) for exponent in exponents)


@lru_cache(maxsize=1024)
def skewed_rungs(n_rows: int, top: float, side: int) -> tuple[Rung, ...]:
    skews = [skew for skew in (0.25, *(3**power for power in range(15))) if skew <= top]
    return tuple(rung(LogGamma(side * skew), n_rows) for skew in skews)


@lru_cache(maxsize=1024)
def heavy_rungs(n_rows: int) -> tuple[Rung, ...]:
    laws = (Student(4), NAMED["laplace"], Student(2), Student(1))
    return tuple(rung(law, n_rows) for law in laws)


class Candidate(NamedTuple):
    """A fitted law. `theta` is (γ, τ, a): the standard error of row i is τ r_i - x_i·γ."""

    rung: Rung
    theta: Floats
    value: float

    @property
    def coefficients(self) -> Floats:
        return self.theta[:-2] / self.theta[-2]

    def moved_to(self, other: Rung, implicit_intercept: int) -> Floats:
        """Return the theta of the same fit under another law."""
        ratio = other.width / self.rung.width
        theta = self.theta * ratio
        theta[-1] = self.theta[-1]
        if implicit_intercept and (other.location or self.rung.location):
            theta[0] += ratio * self.rung.location - other.location
        return theta


class Ladder:
    """The candidates fitted so far in one window."""

    def __init__(self, rows: "core.Rows", chance: float, least_width: float) -> None:
        self.rows, self.least_width = rows, least_width
        self.candidates: list[Candidate] = []
        self.best = -inf
        self.information = np.zeros((rows.n_params, rows.n_params))
        gaussian = rung(GAUSSIAN, rows.n_rows)
        theta = np.zeros(rows.n_params + 2)
        theta[-2], theta[-1] = gaussian.width, chance
        self.gaussian = self.climb(gaussian, Candidate(gaussian, theta, -inf), self.information)
        count, second, third, fourth, self.doubt = rows.shape_moments(
            gaussian.kernel, self.gaussian.theta
        )
        # Of the residuals under the Gaussian fit, in standard errors.
        self.skewness = third / second**1.5 * sqrt(count / 6)
        self.kurtosis = (fourth / second**2 - 3 + 6 / count) * sqrt(count / 24)

    def climb(
        self, step: Rung, start: Candidate, information: Floats | None = None, bar: float = -inf
    ) -> Candidate:
        rows = self.rows
        theta = start.moved_to(step, rows.n_implicit)
        limits = (rows.n_params, step.width / self.least_width, 0.5)
        value = rows.climb(
            step.kernel, core.MIXTURE, theta, limits, tuning.TOLERANCE, bar, None, information
        )
        # The correction for fitted coefficients is to the scale, which each law measures its way.
        return Candidate(step, theta, value + rows.n_params * log(step.width))

    def enter(self, candidate: Candidate) -> None:
        self.candidates.append(candidate)
        self.best = max(self.best, candidate.value)

    def ascend(self, rungs: Iterable[Rung], patience: float = tuning.PATIENCE) -> None:
        """Enter the rungs in turn, for as long as they keep up."""
        last = self.gaussian
        top = last.value
        for step in rungs:
            last = self.climb(step, last, bar=top - tuning.HOPELESS)
            if step.sharpness and self.strays(last):
                return
            self.enter(last)
            if not last.value > top - patience:
                return
            top = max(top, last.value)

    def strays(self, candidate: Candidate) -> bool:
        """Return whether the slopes differ from the Gaussian fit's by more than chance.

        A law with an edge follows the extremes of y. If they do not move with the bulk, as when
        y is bounded, its slopes are precise and wrong. This is Hausman's test.
        """
        skip, precision = self.rows.n_implicit, self.gaussian.theta[-2]
        gap = candidate.coefficients * precision - self.gaussian.theta[:-2]
        if skip:
            gap[0] = -(self.information[0, 1:] @ gap[1:]) / self.information[0, 0]
        statistic = 2 * gap @ self.information @ gap - self.information.diagonal() @ gap**2
        count = len(gap) - skip
        return statistic > count + 5 * sqrt(count) + 12

    def explore(self, heavy: bool, sharp: bool) -> None:
        """Enter the Gaussian law, and the ladders that its residuals point to."""
        n_rows, skewness, kurtosis = self.rows.n_rows, self.skewness, self.kurtosis
        self.enter(self.gaussian)
        if heavy and kurtosis > -1.5:
            self.ascend(heavy_rungs(n_rows))
        if sharp and kurtosis < 0:
            self.ascend(light_rungs(n_rows, max(8, n_rows / 3)))
        if sharp and self.rows.n_implicit and abs(skewness) > 1.5:
            self.ascend(skewed_rungs(n_rows, max(3, n_rows / 3), 1 if skewness > 0 else -1))

    def reach(self, law: ErrorLaw) -> Candidate:
        """Fit one law, by way of blunter ones if it has an edge."""
        n_rows, last = self.rows.n_rows, self.gaussian
        target = rung(law, n_rows)
        if isinstance(law, LogGamma):
            path = skewed_rungs(n_rows, target.sharpness / 1.5, 1 if law.skew > 0 else -1)
        else:
            path = light_rungs(n_rows, target.sharpness / 1.2)
        for step in (*path, target) if law != GAUSSIAN else ():
            last = self.climb(step, last)
        return last

    def contest(self) -> tuple[Candidate, float, list[Candidate]]:
        """Return the winner, its Υ, and the candidates that Υ was taken over."""
        entrants = [one for one in self.candidates if not one.value < self.best - tuning.HOPELESS]
        if len(entrants) == 1:
            return entrants[0], 0.0, entrants
        blocks = spans(self.rows.n_rows, _CONTEST_ROWS)
        statistic = sum(
            ordered_map(lambda span: self._statistic(entrants, span), blocks, self.rows.workers)
        )
        upsilon = criterion(statistic, penalties(entrants, self.rows))
        index = upsilon.argmin()
        return entrants[index], float(upsilon[index]), entrants

    def polish(self, winner: Candidate) -> Candidate:
        """Make a Gaussian fit that doubts no row of the window least squares on those rows."""
        if winner is not self.gaussian or self.doubt > 0.25:
            return winner
        rows, theta = self.rows, winner.theta.copy()
        limits = (rows.n_params, winner.rung.width / self.least_width, 1e-15)
        rows.climb(winner.rung.kernel, core.MIXTURE, theta, limits, 1.0)
        return winner._replace(theta=theta)

    def _statistic(self, entrants: Sequence[Candidate], span: slice) -> Floats:
        log_density = np.empty((len(entrants), span.stop - span.start))
        for index, (step, theta, _) in enumerate(entrants):
            out = log_density[index : index + 1]
            self.rows.terms(step.kernel, core.MIXTURE, theta, span.start, out)
        return Net(log_density).matrix()


def penalties(candidates: Iterable[Candidate], rows: "core.Rows") -> Floats:
    inflation = 1 + rows.n_params**2 / rows.n_rows
    return np.array([inflation * one.rung.penalty for one in candidates])
