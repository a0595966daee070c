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
from rhofast._engine.contest import contest
from rhofast._engine.objective import Fit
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


@lru_cache(maxsize=1024)
def rung(law: ErrorLaw, n_rows: int) -> Rung:
    kernel = law._kernel(n_rows)
    kind, shape = kernel[0], abs(kernel[1])
    penalty, sharpness = tuning.HEAVY_PENALTY * (law != GAUSSIAN), 0.0
    if kind == core.LOG_GAMMA:
        penalty = tuning.SKEW_PENALTY[0] + tuning.SKEW_PENALTY[1] * max(0.0, log2(shape))
        sharpness = shape
    elif kind == core.POWER and shape > 2:
        penalty = tuning.LIGHT_PENALTY[0] + tuning.LIGHT_PENALTY[1] * (log2(shape) - 2)
        sharpness = shape
    return Rung(law, kernel, *law._location_and_width(), penalty, sharpness)


@lru_cache(maxsize=1024)
def _edged_laws(side: int, top: float) -> tuple[ErrorLaw, ...]:
    """Return ever sharper laws: light-tailed ones for side 0, or else those skewed to that side."""
    doublings = [2**power for power in range(int(log2(max(top, 1))) + 1)]
    if side:
        skews = (0.25, 1, *(3 * one for one in doublings))
        return tuple(LogGamma(side * skew) for skew in skews if skew <= top)
    return tuple(PowerExponential(1 / exponent) for exponent in doublings[2:])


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
        theta[0] += self.fit.rows.n_implicit * (ratio * self.rung.location - other.location)
        return theta


class Outcome(NamedTuple):
    """The winner of a contest, its Υ, and the laws that Υ was taken over."""

    winner: Candidate
    upsilon: float
    net: tuple[ErrorLaw, ...]


class Ladder:
    """The laws on one table. `step` is that of a rounded y, in pilot scales."""

    def __init__(self, rows: core.Rows, step: float) -> None:
        self.rows, self.blur = rows, tuning.BLUR * step
        self.least_width = max(_NARROWEST, self.blur)

    def climb(
        self, law: ErrorLaw, start: Candidate, tolerance: float | None = None, bar: float = -inf
    ) -> Candidate:
        """Fit a law, or stop once the value `bar` is out of reach."""
        rows, step = self.rows, rung(law, self.rows.n_rows)
        if 0 < step.kernel[2] < 2 * self.blur * step.width:  # or a cusp would snap to the lattice
            step = step._replace(kernel=power_kernel(step.kernel[1], 2 * self.blur * step.width))
        if tolerance is None:  # small beside the gaps between rungs, which grow with n
            tolerance = max(tuning.TOLERANCE, 0.003 * rows.n_rows / max(1, step.sharpness / 16))
        theta = start.theta_for(step)
        # Beyond these the scale's correction, or a law collapsing onto ties, is unbounded.
        most = (1 - rows.n_params / rows.n_rows) / 2
        limits = (rows.n_params, step.width / tuning.FAR, step.width / self.least_width, most)
        # The correction for fitted coefficients is to the scale, which each law measures its way.
        offset = rows.n_params * log(step.width)
        value, left = rows.climb(step.kernel, core.MIXTURE, theta, limits, tolerance, bar - offset)
        return Candidate(step, Fit(rows, step.kernel, theta, core.MIXTURE, value + offset), left)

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
        return found

    def resume(self, outcome: Outcome) -> list[Candidate]:
        """Go on from the contest on a sample. Only an edge can gain from more rows."""
        step = outcome.winner.rung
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
            last, target = gaussian, rung(law, self.rows.n_rows)
            for one in (*_edged_laws(target.side, target.sharpness / 1.5), law):
                last = self.climb(one, last)
            found.append(last)
        return found

    def _converged(self, one: Candidate) -> Candidate:
        tolerance = tuning.TOLERANCE
        return one if one.doubt < tolerance else self.climb(one.rung.law, one, tolerance)

    def contest(self, candidates: Sequence[Candidate]) -> Outcome:
        bar = max(one.fit.value for one in candidates) - tuning.HOPELESS
        net = [
            self._converged(one) for one in candidates if not one.fit.value + 2 * one.doubt < bar
        ]
        upsilons = contest(
            lambda span: np.concatenate([one.fit.terms(1, span) for one in net]),
            np.array([penalty_of(one) for one in net]), self.rows.n_rows, None, self.rows.workers,
        )  # fmt: skip
        winner = net[upsilons.argmin()]
        fit = winner.fit
        gaussian = winner.rung.law == GAUSSIAN  # which becomes least squares if it suspects no row
        if gaussian and self.rows.shape_moments(fit.kernel, fit.theta)[-1] < _SUSPICION:
            winner = winner._replace(fit=fit._replace(link=core.PLAIN).solved())
        return Outcome(winner, float(upsilons.min()), tuple(one.rung.law for one in net))


def penalty_of(candidate: Candidate) -> float:
    """A law's penalty grows with the coefficients, whose errors distort the residuals' shape."""
    rows = candidate.fit.rows
    return (1 + rows.n_params**2 / rows.n_rows) * candidate.rung.penalty
