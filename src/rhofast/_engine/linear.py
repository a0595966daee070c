"""A linear regression: pilot, screen, the fit of its target, and the adaptive fit if that agrees.

The target is the median or the mean of y on the rows that are not gross. Its own fit, by absolute
or squared loss, is right whatever the errors are. The laws' fit is more precise where the errors
are alike on every row, and estimates something else where they are not. So it must earn its place.
"""

from math import inf, log, sqrt
from typing import Literal, NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import Design
from rhofast._engine.gaps import bump_limits
from rhofast._engine.ladder import Ladder, Outcome
from rhofast._engine.linear_screen import (
    Screening,
    pilot_fit,
    standardised,
    with_gross_responses,
    with_remote_rows,
)
from rhofast._engine.objective import (
    CONVERGED,
    SQUARES,
    Fit,
    absolute,
    chance_harm,
    counts_of,
    predictor,
    residuals,
)
from rhofast._engine.observations import Observations
from rhofast._engine.pilot import sample_for
from rhofast._engine.plain import plain_estimate
from rhofast._engine.scale import ScaleModel
from rhofast._split import each, on_sample
from rhofast.families._given import GivenLaw
from rhofast.families._laws import GAUSSIAN, LAPLACE, ErrorLaw
from rhofast.families._reference import GAUSSIAN_MAD

Target = Literal["median", "mean"] | float  # a number is a quantile: see `quantile.py`


class LinearSolution(NamedTuple):
    """A fit. Its `offsets` are from the pilot's coefficients `origin`, in the pilot's `unit`."""

    origin: Floats
    unit: float
    offsets: Floats
    gross: Flags
    fit: Fit  # whose scores define the slopes
    law: ErrorLaw
    scales: ScaleModel | None
    centring: Fit | None = None  # and whose scores define the intercept, if it is another
    outcome: Outcome | None = None  # of the laws' contest, even if the winner was not used
    exact: bool = False
    astray: bool = False  # a law that the caller asked for has set slopes that are off the target

    @property
    def coefficients(self) -> Floats:
        return self.origin + self.unit * self.offsets

    @property
    def adaptive(self) -> bool:
        return self.outcome is not None and self.fit is self.outcome.winner.fit

    @property
    def sharpness(self) -> float:
        return self.outcome.winner.rung.sharpness if self.outcome and self.adaptive else 0.0

    def flags(self) -> Flags:
        """Return the rows that were set aside, or that count for less than half."""
        return self.fit.discounted() if self.adaptive else self.gross

    def residuals(self) -> Floats:
        """Return the weighted residuals, in the pilot's unit."""
        return residuals(self.fit.rows, self.offsets)


def alarm_cost(sharpness: float) -> float:
    """Return what is added to the bar of a test against a law with an edge. The sharper the edge,
    the more precision a false alarm would throw away."""
    return 4 * log(1 + sharpness / 4)


def _typical_size(values: Floats) -> float:
    return float(np.median(np.abs(values))) / GAUSSIAN_MAD if len(values) else 0.0


def _outside(rows: core.Rows, gross: Flags, low: float, high: float) -> Flags:
    errors = standardised(rows, rows.response)
    return gross | (errors <= low) | (errors >= high)


def _intercept_alone(rows: core.Rows, coefficients: Floats) -> core.Rows:
    """Return a table of the first column, whose response is the residuals of a fit."""
    first = 1.0 * (np.arange(rows.n_params) == 0)
    stored = np.empty((0, rows.n_rows)) if rows.n_implicit else predictor(rows, first)[None]
    return rows.rebased(coefficients, 1.0).with_columns(stored)


class Linear(NamedTuple):
    """The whole procedure, so that it can be run again on part of the rows."""

    design: Design
    observations: Observations
    target: Target
    adaptive: bool = True  # whether the laws compete at all
    laws: tuple[ErrorLaw, ...] | None = None  # the caller's own, which need not earn their place
    skewed: bool = False
    screened: bool = True
    linearised: bool = False  # the table is a Jacobian, with the residuals of a robust fit
    scale: float | None = None  # of the errors, in the units of y, if it is known

    @property
    def specified(self) -> bool:
        """Whether the caller vouches for the errors' density or scale, on every row."""
        return self.scale is not None or any(isinstance(one, GivenLaw) for one in self.laws or ())

    def take(self, index: Indices) -> Linear:
        design = self.design.thinned(len(index) / len(self.observations.at_mode))
        return self._replace(design=design, observations=self.observations.take(index))

    def solve(self, rows: core.Rows) -> LinearSolution:
        return self.settle(self.screen(rows))

    def piloted(self, rows: core.Rows) -> Screening:
        mean = self.target == "mean"
        return pilot_fit(rows, self.design, self.observations, self.linearised, mean)

    def screen(self, rows: core.Rows) -> Screening:
        screening = self.piloted(rows)
        if not self.screened:
            return screening
        screening = with_gross_responses(screening, self.design, not self.specified)
        if self.linearised:  # a Jacobian is remote wherever the curve has a feature
            return screening
        return with_remote_rows(screening, rows.response, self.target == "mean")

    def settle(self, screening: Screening) -> LinearSolution:
        """Fit the rows that are not gross."""
        origin, unit, (rows, *_), gross, scales = screening
        zeros, step = np.zeros(rows.n_params), self.observations.step / unit
        kept = rows.weighted(counts_of(~gross), rows.precisions)
        result = LinearSolution(
            origin, unit, zeros, gross, Fit.at(kept, SQUARES, zeros), GAUSSIAN, scales
        )
        if not on_sample(rows).response.any(where=~on_sample(gross)):
            return result._replace(law=(self.laws or (GAUSSIAN,))[0], exact=True)
        if self.adaptive:
            outcome = self._contest(kept, gross, step, unit)
            result = result._replace(outcome=outcome)
            if (adapted := self._adapted(result, outcome, step)) is not None:
                return adapted
        fit = self.target_fit(kept, origin, unit)
        law = LAPLACE if self.target == "median" else GAUSSIAN
        return result._replace(offsets=fit.coefficients, fit=fit, law=law)

    def _loss(self, rows: core.Rows, start: Floats, scale: float, step: float) -> Fit:
        return target_loss(self, rows, rows.n_params / rows.n_rows, step, scale, start)

    def target_fit(self, rows: core.Rows, origin: Floats, unit: float) -> Fit:
        """Fit the target. Its loss needs the scale of its own residuals, which a sample settles."""
        step, noise = self.observations.step / unit, self.design.rounding(origin) / unit
        coefficients, scale = np.zeros(rows.n_params), 1.0
        sample = rows.take(sample_for(rows, self.design, tuning.LAW_ROWS))
        counted = slice(None) if sample.counts is None else sample.counts > 0
        for _ in range(40 if self.target == "median" else 0):
            coefficients = self._loss(sample, coefficients, scale, step).solved().coefficients
            found = _typical_size(standardised(sample, residuals(sample, coefficients))[counted])
            scale, last = max(found, tuning.BLUR * step, noise), scale
            if last / 2 < scale < 2 * last:
                break
        return self._loss(rows, coefficients, scale, step).solved(CONVERGED)

    def _contest(self, rows: core.Rows, gross: Flags, step: float, unit: float) -> Outcome:
        sample = sample_for(rows, self.design, tuning.LAW_ROWS)
        errors = standardised(held := on_sample(rows), held.response)
        low, high = bump_limits(errors[sample] * ~on_sample(gross)[sample], max(1.5, step))
        if self.screened and not self.specified and (low > -inf or high < inf):
            aside = each(_outside, rows, gross, low, high)
            if np.count_nonzero(on_sample(aside)) < tuning.MOST_DISCOUNTED * held.n_rows:
                rows = rows.weighted(~aside, rows.precisions)
        unit *= float(self.design.spreads[-1]) * sqrt(self.design.unit_weight)
        ladder = Ladder(rows, step, None if self.scale is None else self.scale / unit)
        if self.laws is None and self.screened and 2 * len(sample) < rows.n_rows:
            first = Ladder(rows.take(sample), step)
            return ladder.contest(ladder.resume(first.contest(first.explore(self.skewed))))
        candidates = ladder.reach(self.laws) if self.laws else ladder.explore(self.skewed)
        return ladder.contest(candidates) if self.screened else plain_estimate(ladder, candidates)

    def _adapted(
        self, plain: LinearSolution, outcome: Outcome, step: float
    ) -> LinearSolution | None:
        """Return the winner's fit, with its intercept on the target, unless it is off the
        target."""
        rung, fit = outcome.winner.rung, outcome.winner.fit
        offsets, rows, centring = fit.coefficients, plain.fit.rows, None
        if self.laws and isinstance(rung.law, GivenLaw):  # its zero is where the caller put it
            astray = not rung.law.symmetric
            return plain._replace(offsets=offsets, fit=fit, law=rung.law, astray=astray)
        grace = alarm_cost(rung.sharpness)
        if self.design.intercept:
            same = fit.link == core.PLAIN and fit.rows.counts is rows.counts
            unflagged = (
                rows if same else rows.weighted(counts_of(~fit.discounted()), rows.precisions)
            )
            loss = self._loss(unflagged, offsets, 1.0, step)
            if rung.side or loss.totals().off_centre > tuning.OFF_CENTRE + grace:
                centring = self._centred(loss)
                offsets = centring.coefficients
        trusted = self.laws is not None or not self.screened or rung.side
        astray = not self._agrees(rows, offsets, step, grace)
        if astray and not trusted:
            return None
        return plain._replace(
            offsets=offsets, fit=fit, law=rung.law, centring=centring, astray=astray
        )

    def _agrees(self, rows: core.Rows, offsets: Floats, step: float, grace: float) -> bool:
        """Return whether some slopes are as near the target's as chance and a slight misfit
        allow."""
        sample = sample_for(rows, self.design, tuning.LAW_ROWS)
        rows = rows.take(sample) if 2 * len(sample) < rows.n_rows else rows
        loss = self._loss(rows, offsets, 1.0, step)
        value, dispersion, off_centre = loss.totals()
        if self.design.intercept and off_centre > tuning.OFF_CENTRE:
            loss = self._centred(loss)
            value, dispersion, off_centre = loss.totals()
        harm = 2 * (loss.solved(dispersion).value - value) / dispersion
        harm -= off_centre * self.design.intercept  # the test is of the slopes alone
        allowed = chance_harm(rows.n_params - self.design.intercept)
        return harm <= allowed + grace + tuning.MISFIT * rows.n_rows

    @staticmethod
    def _centred(loss: Fit) -> Fit:
        """Return a loss at its best intercept, with the slopes held."""
        coefficients = loss.coefficients
        first = np.arange(len(coefficients)) == 0
        alone = loss._replace(rows=each(_intercept_alone, loss.rows, coefficients))
        return loss.moved(coefficients + first * alone.moved(np.zeros(1)).solved().coefficients)


def target_loss(
    procedure: Linear, rows: core.Rows, share: float, step: float, scale: float = 1.0,
    start: Floats | None = None,
) -> Fit:  # fmt: skip
    """Return the target's loss. A median's corner is rounded over a width that grows with the
    coefficients' `share` of the rows, as in He, Pan, Tan and Zhou (2023), and over the `step` of a
    rounded y."""
    start = np.zeros(rows.n_params) if start is None else start
    if procedure.target == "mean":
        return Fit.at(rows.weighted(rows.counts), SQUARES, start, scale)
    # The scale of a row sets the width of its loss's rounded corner, but not its weight.
    if rows.precisions is not None:
        counts = 1.0 if rows.counts is None else rows.counts
        rows = rows.weighted(counts / rows.precisions, rows.precisions)
    return Fit.at(rows, absolute(max(share**0.4, tuning.BLUR * step / scale)), start, scale)
