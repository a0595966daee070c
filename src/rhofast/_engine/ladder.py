"""The adaptive fit: a sequence of error laws, each fitted from the last, that compete by Υ.

Each law has a very broad outlier component. The table's response is the pilot's residuals over its
scale, so every fit starts near zero.
"""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from math import inf, log, log2, sqrt
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.contest import statistics
from rhofast._engine.given import finest_level, fit_given, is_irregular
from rhofast._engine.objective import Fit, residuals
from rhofast._rho.minimax import criterion
from rhofast._split import summed
from rhofast.families._given import GivenLaw
from rhofast.families._laws import (
    GAUSSIAN,
    LAPLACE,
    ErrorLaw,
    Kernel,
    LogGamma,
    PowerExponential,
    Student,
    power_kernel,
)

_HEAVY = (Student(4), Student(2), Student(1))
_PEAKED = (PowerExponential(2), PowerExponential(4), PowerExponential(8))
_SUSPICION = 0.25  # one row that is as likely an outlier as not
_NARROWEST = 0.1  # pilot scales: stops a law from collapsing onto tied rows


class Rung(NamedTuple):
    """A law, with what fitting it to n rows needs."""

    law: ErrorLaw
    kernel: Kernel
    location: float
    width: float
    penalty: float
    sharpness: float  # 0 for a law without an edge; else about n over the rows on its edges

    @property
    def side(self) -> int:
        """Where its long tail is, or 0."""
        return (1 if self.kernel[1] > 0 else -1) if self.kernel[0] == core.LOG_GAMMA else 0

    @property
    def peaked(self) -> bool:
        """Whether it has a cusp sharper than Laplace's."""
        return self.kernel[0] == core.POWER and self.kernel[1] < 1


@lru_cache(maxsize=1024)
def rung(law: ErrorLaw, n_rows: int) -> Rung:
    kernel = law.kernel(n_rows)
    kind, shape = kernel[0], abs(kernel[1])
    penalty, sharpness = tuning.HEAVY_PENALTY * (law != GAUSSIAN), 0.0
    if kind == core.LOG_GAMMA:
        penalty = tuning.SKEW_PENALTY[0] + tuning.SKEW_PENALTY[1] * max(0.0, log2(shape))
        sharpness = shape
    elif kind == core.POWER and shape > 2:
        penalty = tuning.LIGHT_PENALTY[0] + tuning.LIGHT_PENALTY[1] * (log2(shape) - 2)
        sharpness = shape
    elif kind == core.POWER and shape < 1:
        penalty = tuning.PEAK_PENALTY
    return Rung(law, kernel, *law.location_and_width(), penalty, sharpness)


@lru_cache(maxsize=1024)
def _edged_laws(side: int, top: float) -> tuple[ErrorLaw, ...]:
    """Return ever sharper laws: light-tailed ones for side 0, or else those skewed to that side."""
    doublings = [2**power for power in range(int(log2(max(top, 1))) + 1)]
    if side:
        skews = (0.25, 1, *(3 * one for one in doublings))
        return tuple(LogGamma(side * skew) for skew in skews if skew <= top)
    return tuple(PowerExponential(1 / exponent) for exponent in doublings[2:])


@lru_cache(maxsize=1)
def _pole() -> GivenLaw:
    return GivenLaw(lambda z: -np.log(np.abs(z)) / 2 - z * z, "pole")


class Candidate(NamedTuple):
    """A fitted law."""

    rung: Rung
    fit: Fit
    doubt: float = 0.0  # the predicted gain of the last step, which bounds the error in the value

    def theta_for(self, other: Rung) -> Floats:
        """Return the theta of the same fit under another law."""
        ratio = other.width / self.rung.width
        theta = self.fit.theta * ratio
        theta[-1] = self.fit.theta[-1]
        if self.rung.location or other.location:
            theta[0] += self.fit.rows.n_implicit * (ratio * self.rung.location - other.location)
        return theta


class Outcome(NamedTuple):
    """The winner of a contest, its Υ, and the laws that Υ was taken over."""

    winner: Candidate
    upsilon: float
    net: tuple[ErrorLaw, ...]


class Ladder:
    """The laws on one table. `step` is that of a rounded y and `scale` the errors' own, if it
    is known, both in pilot scales."""

    def __init__(self, rows: core.Rows, step: float, scale: float | None = None) -> None:
        self.rows, self.blur = rows, tuning.BLUR * step
        self.least_width, self.scale = max(_NARROWEST, self.blur), scale

    def precisions(self, law: ErrorLaw, width: float) -> tuple[float, float]:
        """Return the range of a law's τ. Beyond it, a law could collapse onto ties."""
        if self.scale is None:
            return width / tuning.FAR, width / self.least_width
        # A Gaussian's scale is its deviation to everyone, though its standard form is exp(-z²).
        known = (width if law == GAUSSIAN else 1.0) / self.scale
        return known, known

    def _limits(self, law: ErrorLaw, width: float) -> tuple[float, float, float, float]:
        """Return the rows that the coefficients take from the scale, the range of τ, and the
        outliers' share beyond which the scale's correction is unbounded."""
        rows = self.rows
        return rows.n_params, *self.precisions(law, width), (1 - rows.n_params / rows.n_rows) / 2

    def climb(
        self, law: ErrorLaw, start: Candidate, tolerance: float | None = None, bar: float = -inf
    ) -> Candidate:
        """Fit a law, or stop once the value `bar` is out of reach."""
        if isinstance(law, GivenLaw):
            return self.given(law)
        step = rung(law, self.rows.n_rows)
        if not step.peaked:
            return self._climb(step, start, tolerance, bar)
        # A sharp cusp has a local maximum at every few rows, so it is sharpened by stages.
        share = min(tuning.PEAK_ROWS * self.rows.n_params / self.rows.n_rows, 0.5)
        last = float(law.ppf(0.5 + share / 2))
        ratio = step.width / start.rung.width
        smoothing = start.rung.kernel[2] * ratio if start.rung.peaked else step.width / 2
        while True:
            smoothing = max(smoothing / 2, last)
            step = step._replace(kernel=power_kernel(step.kernel[1], smoothing))
            start = self._climb(step, start, tuning.TOLERANCE, -inf)
            if smoothing == last:
                return start

    def _climb(
        self, step: Rung, start: Candidate, tolerance: float | None, bar: float
    ) -> Candidate:
        rows = self.rows
        if 0 < step.kernel[2] < 2 * self.blur * step.width:  # or a cusp would snap to the lattice
            step = step._replace(kernel=power_kernel(step.kernel[1], 2 * self.blur * step.width))
        if tolerance is None:  # small beside the gaps between rungs, which grow with n
            tolerance = max(tuning.TOLERANCE, 0.003 * rows.n_rows / max(1, step.sharpness / 16))
        theta, limits = start.theta_for(step), self._limits(step.law, step.width)
        if self.scale is not None:
            theta[:-1] *= limits[1] / theta[-2]
        # The correction for fitted coefficients is to the scale, which each law measures its way.
        offset = rows.n_params * log(step.width)
        value, left = rows.climb(step.kernel, core.MIXTURE, theta, limits, tolerance, bar - offset)
        return Candidate(step, Fit(rows, step.kernel, theta, core.MIXTURE, value + offset), left)

    def given(self, law: GivenLaw) -> Candidate:
        rows = self.rows
        level = finest_level(law, rows, self.blur)
        fit = fit_given(law, rows, level, self._limits(law, law.width))
        sharpness = rows.n_rows * is_irregular(law, level)
        step = Rung(law, fit.kernel, law.median, law.width, tuning.HEAVY_PENALTY, sharpness)
        return Candidate(step, fit._replace(value=fit.value + rows.n_params * log(law.width)))

    def gaussian(self) -> Candidate:
        step = rung(GAUSSIAN, self.rows.n_rows)
        theta = np.zeros(self.rows.n_params + 2)
        theta[-2:] = step.width / max(1.0, self.least_width), 2 / self.rows.n_rows
        return self.climb(GAUSSIAN, Candidate(step, Fit(self.rows, step.kernel, theta)))

    def ascend(self, laws: Iterable[ErrorLaw], start: Candidate) -> list[Candidate]:
        """Fit the laws in turn, until one falls behind."""
        found, top = [start], start.fit.value
        for law in laws:
            found.append(self.climb(law, found[-1], bar=top - tuning.HOPELESS))
            if not found[-1].fit.value + found[-1].doubt > top - 1:
                break
            top = max(top, found[-1].fit.value)
        return found[1:]

    def edged(self, side: int) -> tuple[ErrorLaw, ...]:
        """An edge must span a few rows, and the step of a rounded y."""
        top = max(self.rows.n_rows / 3, 8)
        return _edged_laws(side, min(top, 0.3 // self.blur) if self.blur else top)

    def explore(self, skewed: bool) -> list[Candidate]:
        """Fit the Gaussian law, and the ladders that the moments of its residuals point to."""
        gaussian = self.gaussian()
        count, second, third, fourth, suspicion = self.rows.shape_moments(
            gaussian.fit.kernel, gaussian.fit.theta
        )
        found, kurtosis = [gaussian], fourth / second**2 - 3 + 6 / count
        if kurtosis > 0.05 or suspicion > _SUSPICION:
            found += self.ascend(_HEAVY, gaussian)
            if len(found) > 2:
                found += self.ascend([LAPLACE], found[1])
        if kurtosis < -0.25:
            found += self.ascend(self.edged(0), gaussian)
        if skewed and self.rows.n_implicit and abs(third) > second**1.5 * sqrt(6 / count):
            found += self.ascend(self.edged(1 if third > 0 else -1), gaussian)
        return found + self._peaks(max(found, key=lambda one: one.fit.value))

    def _peaks(self, best: Candidate) -> list[Candidate]:
        """Fit ever sharper cusps, if the residuals crowd at zero more than Laplace's do.

        Rounding, ties and rows that follow an exact rule also crowd there, and are no cusp.
        """
        rows = self.rows
        if self.blur or rows.n_rows < 2 * tuning.ROWS_EACH * rows.n_params:
            return []
        sizes = self._sizes(best)
        low, high = sizes[len(sizes) // 5], sizes[3 * len(sizes) // 5]
        if low >= tuning.PEAKED * high:
            return []
        found = [self.climb(_PEAKED[0], best)]
        found += self.ascend(_PEAKED[1:], found[0])
        # Those cusps come with long tails. Without such tails, the peak is more like a pole.
        if found[0].fit.value >= found[1].fit.value:
            pole = self.given(_pole())
            found.append(pole._replace(rung=pole.rung._replace(penalty=tuning.PEAK_PENALTY)))
        leader = max(found, key=lambda one: one.fit.value)
        count = tuning.PEAK_ROWS * rows.n_params
        sizes = self._sizes(leader)[: count + 1] * leader.fit.precision
        expected = float(leader.rung.law.ppf(0.5 + count / rows.n_rows / 2))
        tied = np.diff(sizes) <= 1e-9 * sizes[1:]
        return [] if sizes[-1] < tuning.ATOM * expected or tied.mean() > 0.5 else found

    def _sizes(self, one: Candidate) -> Floats:
        """Return the sizes of the residuals of the rows that count, in order."""
        rows = self.rows
        sizes = np.abs(residuals(rows, one.fit.coefficients))
        if rows.precisions is not None:
            sizes *= rows.precisions
        return np.sort(sizes if rows.counts is None else sizes[rows.counts > 0])

    def resume(self, outcome: Outcome) -> list[Candidate]:
        """Go on from the contest on a sample. Only an edge or a cusp gains from more rows."""
        step = outcome.winner.rung
        if isinstance(step.law, GivenLaw):
            return [self.given(step.law)]
        if not step.sharpness:
            # On n rows, a Newton step that gains g leaves about g² / n still to gain.
            tolerance = sqrt(tuning.TOLERANCE * self.rows.n_rows) / 10
            return [self.climb(step.law, outcome.winner, tolerance)._replace(doubt=0.0)]
        start, laws = self.climb(step.law, outcome.winner), self.edged(step.side)
        sharper = [one for one in laws if rung(one, self.rows.n_rows).sharpness > step.sharpness]
        return [start, *self.ascend(sharper, start)]

    def reach(self, laws: Sequence[ErrorLaw]) -> list[Candidate]:
        """Fit some laws, each by way of blunter ones if it has an edge."""
        gaussian, found = self.gaussian(), []
        for law in laws:
            if isinstance(law, GivenLaw):
                found.append(self.given(law))
                continue
            last, target = gaussian, rung(law, self.rows.n_rows)
            for one in (*_edged_laws(target.side, target.sharpness / 1.5), law):
                last = self.climb(one, last)
            found.append(last)
        return found

    def _converged(self, one: Candidate, deficit: float = 0.0) -> Candidate:
        """Finish a fit. One that is far behind the best needs less precision to lose."""
        tolerance = max(tuning.TOLERANCE, tuning.DEFICIT_SHARE * deficit)
        return one if one.doubt < tolerance else self._climb(one.rung, one, tolerance, -inf)

    def contest(self, candidates: Sequence[Candidate]) -> Outcome:
        best = max(one.fit.value for one in candidates)
        net = [
            self._converged(one, best - one.fit.value - one.doubt)
            for one in candidates
            if not one.fit.value + 2 * one.doubt < best - tuning.HOPELESS
        ]
        upsilons = np.zeros(1)
        if len(net) > 1:
            penalties = np.array([penalty_of(one) for one in net])
            upsilons = criterion(summed(_statistics, *(one.fit for one in net)), penalties)
        place = upsilons.argmin()
        winner = net[place]
        if winner.fit.value < best:
            winner = self._converged(winner)
        fit = winner.fit
        gaussian = winner.rung.law == GAUSSIAN  # which becomes least squares if it suspects no row
        if gaussian and summed(_suspicion, fit) < _SUSPICION:
            winner = Candidate(winner.rung, Fit(fit.rows, fit.kernel, fit.theta).solved())
        return Outcome(winner, float(upsilons[place]), tuple(one.rung.law for one in net))


def _statistics(*fits: Fit) -> Floats:
    rows = fits[0].rows
    return statistics(
        lambda span: np.concatenate([one.terms(1, span) for one in fits]),
        len(fits), rows.n_rows, None, rows.workers,
    )  # fmt: skip


def _suspicion(fit: Fit) -> float:
    return fit.rows.shape_moments(fit.kernel, fit.theta)[-1]


def penalty_of(candidate: Candidate) -> float:
    """A law's penalty grows with the coefficients, whose errors distort the residuals' shape."""
    rows = candidate.fit.rows
    return (1 + rows.n_params**2 / rows.n_rows) * candidate.rung.penalty
