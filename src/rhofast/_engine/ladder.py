"""Fit a sequence of error laws, each from the last, and let them compete by Υ."""

from collections.abc import Iterable, Sequence
from functools import lru_cache, partial, reduce
from math import inf, log, log2, sqrt
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.window import Window
from rhofast._rho.minimax import criterion
from rhofast._rho.statistic import Net
from rhofast._threads import ordered_map, spans
from rhofast.families._laws import (
    GAUSSIAN,
    LAPLACE,
    ErrorLaw,
    Kernel,
    LogGamma,
    PowerExponential,
    Student,
)

NO_CHANCE = 1e-15  # of an outlier, in a fit that is to have none
_CONTEST_ROWS = 8192  # rows whose log densities are held at a time


class Rung(NamedTuple):
    """A law, with what fitting it to n rows needs."""

    law: ErrorLaw
    kernel: Kernel
    location: float
    width: float
    penalty: float
    sharpness: float  # 0 for a law without an edge; else about n over the rows on its edges

    @property
    def skewed(self) -> bool:
        return self.kernel[0] == core.LOG_GAMMA

    @property
    def side(self) -> int:
        """Where its long tail is, or 0."""
        return self.skewed * (1 if self.kernel[1] > 0 else -1)

    def blurred(self, lattice: float) -> "Rung":
        """Round a cusp over the step of y, or the fit would snap to it."""
        kind, shape, smoothing, log_mass, truncated = self.kernel
        least = tuning.BLUR * lattice * self.width
        if not 0 < smoothing < least:
            return self
        return self._replace(kernel=(kind, shape, least, log_mass, truncated))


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
    skews = [skew for skew in (0.25, 1, *(3 * 2**power for power in range(22))) if skew <= top]
    return tuple(rung(LogGamma(side * skew), n_rows) for skew in skews)


@lru_cache(maxsize=1024)
def heavy_rungs(n_rows: int) -> tuple[Rung, ...]:
    laws = (Student(4), Student(2), Student(1), LAPLACE)
    return tuple(rung(law, n_rows) for law in laws)


class Candidate(NamedTuple):
    """A fitted law. `theta` is (γ, τ, a): row i's error in standard form is τ r_i - x_i·γ."""

    rung: Rung
    theta: Floats
    value: float
    doubt: float = 0.0  # the predicted gain of the last step, which bounds the error in value
    evidence: float = 0.0  # the part of value that comes from the rows beyond the window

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
    """The candidates fitted so far in one window. A `scout` has explored a sample of the rows."""

    def __init__(
        self,
        rows: "core.Rows",
        window: Window,
        least_width: float,
        lattice: float,
        scout: "Ladder | None" = None,
        max_chance: float = 0.5,
    ) -> None:
        self.rows, self.window, self.least_width, self.lattice = rows, window, least_width, lattice
        self.scout, self.max_chance = scout, max_chance
        self.candidates: list[Candidate] = []
        self.strayed = False
        self.information = np.zeros((rows.n_params, rows.n_params))
        gaussian = rung(GAUSSIAN, rows.n_rows)
        theta = np.zeros(rows.n_params + 2)
        theta[-2], theta[-1] = gaussian.width, window.chance
        if scout is not None:  # the pilot's slopes, from all the rows, are the better ones
            shared = [*range(rows.n_implicit), -2, -1]
            theta[shared] = scout.gaussian.theta[shared]
        start = Candidate(gaussian, theta, -inf)
        self.gaussian: Candidate = self.climb(
            gaussian, start, self.roughness(gaussian), self.information
        )
        count, second, third, fourth, self.suspicion = rows.shape_moments(
            gaussian.kernel, self.gaussian.theta
        )
        self.skewness, self.kurtosis = third / second**1.5, fourth / second**2 - 3 + 6 / count
        self.skew_score = self.skewness * sqrt(count / 6)

    def roughness(self, step: Rung) -> float:
        """Return a tolerance that is small beside the gaps between rungs, which grow with n."""
        return max(tuning.TOLERANCE, 0.003 * self.rows.n_rows / max(1, step.sharpness / 16))

    def climb(
        self,
        step: Rung,
        start: Candidate,
        tolerance: float,
        information: Floats | None = None,
        bar: float = -inf,
        max_chance: float = 0.5,
    ) -> Candidate:
        rows = self.rows
        step = step.blurred(self.lattice) if self.lattice else step
        theta = start.moved_to(step, rows.n_implicit)
        # Beyond these the scale's correction, or a law collapsing onto ties, is unbounded.
        max_chance = min(max_chance, self.max_chance, 0.5 - 0.5 * rows.n_params / rows.n_rows)
        limits = (rows.n_params, step.width / 4, step.width / self.least_width, max_chance)
        # The correction for fitted coefficients is to the scale, which each law measures its way.
        offset = rows.n_params * log(step.width)
        value, left = rows.climb(
            step.kernel, core.MIXTURE, theta, limits, tolerance, bar - offset, None, information
        )
        kind, shape, _, log_mass, _ = step.kernel
        evidence = 0.0
        if kind == core.STUDENT:
            evidence = self.window.tail_evidence(shape, log_mass, float(theta[-2]))
        return Candidate(step, theta, value + offset + evidence, left, evidence)

    def ascend(self, rungs: Iterable[Rung], start: Candidate) -> list[Candidate]:
        """Enter the rungs in turn, for as long as they keep up. Return those that did."""
        last, top, kept_up = start, start.value, list[Candidate]()
        for step in rungs:
            last = self.climb(step, last, self.roughness(step), bar=top - tuning.HOPELESS)
            if step.sharpness and self.strays(last):
                # The blunter rungs lean the same way, only less.
                self.strayed = True
                del self.candidates[len(self.candidates) - len(kept_up) :]
                return []
            self.candidates.append(last)
            if not last.value + last.doubt > top - tuning.PATIENCE:
                break
            kept_up.append(last)
            top = max(top, last.value)
        return kept_up

    def without_outliers(self, fit: Candidate) -> Candidate:
        """Refit without the outlier component, on every row of the window."""
        refit = self.climb(fit.rung, fit, 10 * tuning.TOLERANCE, max_chance=NO_CHANCE)
        return fit._replace(theta=refit.theta)

    def finish(self, candidate: Candidate) -> Candidate:
        """Converge a rough fit. A Gaussian one that suspects no row becomes least squares."""
        if candidate.rung is self.gaussian.rung and self.suspicion < 0.25:
            return self.without_outliers(candidate)
        return self._converged(candidate)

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

    def explore(self, sides: Sequence[int]) -> None:
        """Enter the Gaussian law, and the ladders that its residuals point to."""
        n_rows, skewness, kurtosis = self.rows.n_rows, self.skewness, self.kurtosis
        gaussian = self.gaussian
        self.candidates.append(gaussian)
        if self.scout is not None:
            self._follow(self.scout)
            return
        if kurtosis > tuning.HEAVY_KURTOSIS or self.suspicion > 0.25 + 0.002 * n_rows:
            *students, laplace = heavy_rungs(n_rows)
            fits = self.ascend(students, gaussian)
            # A Gaussian law with many outliers can outdo the first rung on far heavier tails.
            if not fits and self.suspicion > 0.03 * n_rows and min(self.window.far_counts[0]):
                fits = self.ascend(students[-1:], gaussian)
            if fits:
                self.ascend([laplace], fits[0])
        if 0 in sides and kurtosis < tuning.LIGHT_KURTOSIS:
            self.ascend(self._sharp_rungs(0), gaussian)
        side = 1 if skewness > 0 else -1
        skewed = abs(skewness) > tuning.LEAST_SKEWNESS and abs(self.skew_score) > 1.5
        if side in sides and self.rows.n_implicit and skewed:
            self.ascend(self._sharp_rungs(side), gaussian)

    def _sharp_rungs(self, side: int) -> tuple[Rung, ...]:
        """Return the light laws for side 0, or else those that are skewed to that side."""
        # An edge must span a few rows, and the step of a rounded y.
        n_rows = self.rows.n_rows
        top = min(n_rows / 3, tuning.SHARPEST // self.lattice if self.lattice else inf)
        return skewed_rungs(n_rows, max(3, top), side) if side else light_rungs(n_rows, max(8, top))

    def _follow(self, scout: "Ladder") -> None:
        """Enter only the laws that the sample has left a chance, and the sharper ones past them."""
        self.strayed, alive = scout.strayed, scout.entrants()
        bar = max(one.value for one in alive) - tuning.SCOUT_REACH
        alive = [one for one in alive if one.rung.law != GAUSSIAN and not one.value < bar]
        for one in (one for one in alive if not one.rung.sharpness):
            step = rung(one.rung.law, self.rows.n_rows)
            self.candidates.append(self.climb(step, one, self.roughness(step)))
        for side in (-1, 0, 1):
            sharp = [one for one in alive if one.rung.sharpness and one.rung.side == side]
            if sharp:
                best = max(range(len(sharp)), key=lambda k: sharp[k].value)
                start = sharp[max(best - tuning.SCOUT_BACK, 0)]
                rungs = [
                    one for one in self._sharp_rungs(side) if one.sharpness >= start.rung.sharpness
                ]
                self.ascend(rungs, start._replace(value=self.gaussian.value))

    def drop_skewed(self) -> None:
        self.candidates = [one for one in self.candidates if not one.rung.skewed]

    def reach(self, law: ErrorLaw) -> Candidate:
        """Fit one law, by way of blunter ones if it has an edge."""
        n_rows, last = self.rows.n_rows, self.gaussian
        target = rung(law, n_rows)
        if isinstance(law, LogGamma):
            path = skewed_rungs(n_rows, target.sharpness / 1.5, 1 if law.skew > 0 else -1)
        else:
            path = light_rungs(n_rows, target.sharpness / 1.2)
        for step in (*path, target) if law != GAUSSIAN else ():
            last = self.climb(step, last, self.roughness(step))
        return last

    def entrants(self) -> list[Candidate]:
        """Return the candidates that are not hopeless: converged, if there are several."""
        reach = tuning.HOPELESS if self.scout is None else tuning.SCOUT_REACH
        bar = max(one.value for one in self.candidates) - reach
        found = [one for one in self.candidates if not one.value + 2 * one.doubt < bar]
        return found if len(found) == 1 else list(map(self._converged, found))

    def _converged(self, fit: Candidate) -> Candidate:
        return fit if fit.doubt < tuning.TOLERANCE else self.climb(fit.rung, fit, tuning.TOLERANCE)

    def contest(self) -> tuple[Candidate, float, list[Candidate]]:
        """Return the winner, its Υ, and the candidates that Υ was taken over."""
        entrants = self.entrants()
        if len(entrants) == 1:
            return self.finish(entrants[0]), 0.0, entrants
        blocks = spans(self.rows.n_rows, _CONTEST_ROWS)
        parts = ordered_map(partial(self._statistic, entrants), blocks, self.rows.workers)
        upsilon = criterion(reduce(np.add, parts), penalties(entrants, self.rows))
        index = upsilon.argmin()
        return self.finish(entrants[index]), float(upsilon[index]), entrants

    def _statistic(self, entrants: Sequence[Candidate], span: slice) -> Floats:
        log_density = np.empty((len(entrants), span.stop - span.start))
        for index, one in enumerate(entrants):
            out = log_density[index : index + 1]
            self.rows.terms(one.rung.kernel, core.MIXTURE, one.theta, span.start, out)
        return Net(log_density).matrix()


def penalties(candidates: Iterable[Candidate], rows: "core.Rows") -> Floats:
    inflation = 1 + rows.n_params**2 / rows.n_rows
    return np.array([inflation * one.rung.penalty - one.evidence / 4 for one in candidates])
