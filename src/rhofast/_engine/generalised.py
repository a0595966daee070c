"""A generalised linear model: the screen, then the classical fit to the other rows.

That fit estimates the mean whatever the variance is. The negative binomial's weights are not used:
they are more precise if the mean is modelled well, but on real tables they chase its misfit.
"""

from collections.abc import Callable
from math import exp, log
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import TINY, Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.contest import contest
from rhofast._engine.design import Design
from rhofast._engine.gaps import Gap
from rhofast._engine.objective import CONVERGED, Fit, counts_of, predictor, residuals
from rhofast._engine.pilot import median_fit, sample_for
from rhofast._engine.remote import with_remote
from rhofast._engine.screen import gross_errors
from rhofast.families._reference import GAUSSIAN_MAD
from rhofast.families._responses import Response

_PADDING = 0.03  # of an observation for each coefficient, which holds back a fit that never ends
LEAST_DISPERSION = 1e-9


class Likelihood(NamedTuple):
    """A response on a table, as a model for the screen. The table's response is minus the
    offset."""

    rows: core.Rows
    response: Response
    spread: float = 1.0  # of the pilot's residuals, on the scale of the link
    floor: float = 0.0

    @property
    def heap(self) -> Flags | None:
        return self.response.heap

    @property
    def offsets(self) -> Floats | None:
        return -self.rows.response if self.rows.response.any() else None

    def take(self, index: Indices) -> Likelihood:
        return self._replace(rows=self.rows.take(index), response=self.response.take(index))

    def objective(self, kept: Flags, dispersion: float = 0.0, padded: bool = False) -> Fit:
        """Return the objective on some rows, at the best fit with no slopes."""
        rows, response = self.rows, self.response
        kernel, outcomes, counts = response.loss(
            dispersion, padded * _PADDING * rows.n_params / rows.n_rows
        )
        start = np.zeros(rows.n_params)
        if rows.n_implicit:
            rate = (response.y.sum(where=kept) + _PADDING) / (response.trials.sum(where=kept) + 1)
            start[0] = response.link(np.array(rate)) + rows.response.mean(where=kept)
        return Fit.at(
            rows.with_outcomes(outcomes).weighted(
                counts_of(kept) if counts is None else counts * kept
            ),
            kernel,
            start,
        )

    def fit(self, kept: Flags) -> Fit:
        return self.objective(kept, padded=True).solved(tuning.TOLERANCE * min(self.spread, 1) ** 2)

    def misfits(self, eta: Floats) -> Floats:
        return self.response.misfits(eta - self.rows.response, self.spread)

    def mean(self, coefficients: Floats) -> Floats:
        return self.response.mean(-residuals(self.rows, coefficients))


class Solution(NamedTuple):
    fit: Fit
    gross: Flags
    dispersion: float
    upsilon: float
    net: tuple[float, ...]  # the dispersions that competed
    runaway: Floats | None  # the direction in which the likelihood never stops rising

    @property
    def coefficients(self) -> Floats:
        return self.fit.coefficients


def _likeliest(log_likelihood: Callable[[float], float], start: float, most: float) -> float:
    """Maximise a function of a dispersion, by Newton's method in its log with differences."""
    low, high, arm = log(LEAST_DISPERSION), log(most), 0.01
    point = min(max(log(start), low), high - arm)
    for _ in range(20):
        down, here, up = (log_likelihood(exp(point + side * arm)) for side in (-1, 0, 1))
        step = arm * (up - down) / 2 / max(2 * here - up - down, arm * abs(up - down) / 4, TINY)
        last, point = point, min(max(point + step, low), high - arm)
        if abs(point - last) < 3 * arm:
            break
    return exp(point)


def _dispersion(response: Response, mean: Floats) -> float:
    """Return the likeliest dispersion, or 0 if the variance is no more than the plain law's."""
    plain = response.variance(mean, 0.0)
    growth = response.variance(mean, 1.0) - plain
    weights = growth / ((plain + growth / 10) ** 2 + TINY)
    moment = float(weights @ ((response.y - mean) ** 2 - plain) / (weights @ growth + TINY))
    if not moment > LEAST_DISPERSION:
        return LEAST_DISPERSION * response.always_dispersed
    return _likeliest(
        lambda dispersion: float(response.log_density(mean, dispersion).sum()),
        moment, response.most_dispersion,
    )  # fmt: skip


class Generalised(NamedTuple):
    """The whole procedure, so that it can be run again on part of the rows."""

    design: Design
    model: Likelihood
    y: Floats | None  # standardised, if it has no bounds
    screened: bool

    def take(self, index: Indices) -> Generalised:
        y = None if self.y is None else self.y[index]
        design = self.design.thinned(len(index) / self.model.rows.n_rows)
        return Generalised(design, self.model.take(index), y, self.screened)

    def _piloted(self, sample: Indices) -> tuple[Likelihood, Floats]:
        """Return the model with its spread, and the misfits of a robust fit."""
        model, part = self.model, self.model.take(sample)
        links = part.response.linked() + part.rows.response
        level = np.median(links) * model.rows.n_implicit
        table = part.rows.with_response(links - level)
        pilot = median_fit(table)
        spread = float(np.median(np.abs(residuals(table, pilot)))) / GAUSSIAN_MAD
        # A pilot's line runs wild at remote rows, so it is held within the range of y.
        eta = (predictor(model.rows, pilot) + level).clip(links.min(), links.max())
        model = model._replace(spread=max(spread, 1e-9))
        return model, model.misfits(eta)

    def screen(self) -> Flags:
        model, gap, none = self.model, Gap.usual(), np.zeros(self.model.rows.n_rows, bool)
        if not self.screened:
            return none
        if model.response.binary:
            return with_remote(model, none, None, gap)
        sample = sample_for(model.rows, self.design, tuning.PILOT_ROWS)
        model, misfits = self._piloted(sample)
        gross = gross_errors(model, misfits, sample, self.y, gap)
        if not gross.any() or model.heap is None:
            return gross
        # The less the plain law describes even the other rows, the wider a gap must be to count.
        dispersion = model.take(sample).fit(~gross[sample]).totals().dispersion
        if dispersion < 1:
            return gross
        gap = gap._replace(least=min(gap.least + log(dispersion), tuning.WIDEST_GAP))
        return gross_errors(model, misfits, sample, self.y, gap)

    def classical(self, gross: Flags) -> tuple[Fit, Floats | None]:
        """Return maximum likelihood. If it goes on for ever, hold it back and give its
        direction."""
        rough = self.model.objective(~gross).solved()
        fit = rough.solved(CONVERGED)
        change = fit.coefficients - rough.coefficients
        if np.abs(change).max() < 2 or self.model.response.always_dispersed:
            return fit, None
        return self.model.objective(~gross, padded=True).solved(CONVERGED), change

    def solve(self) -> Solution:
        gross = self.screen()
        fit, runaway = self.classical(gross)
        result = Solution(fit, gross, 0.0, 0.0, (0.0,), runaway)
        if self.model.response.binary:
            return result
        sample = sample_for(self.model.rows, self.design, 10 * tuning.LAW_ROWS)
        part = self.model.take(sample[~gross[sample]])
        mean = part.mean(fit.coefficients)
        dispersion = _dispersion(part.response, mean)
        if part.response.always_dispersed or not dispersion:
            return result._replace(dispersion=dispersion, net=(dispersion,))
        net = (0.0, dispersion)
        densities = np.array([part.response.log_density(mean, one) for one in net])
        penalties = np.array([0.0, tuning.DISPERSION_PENALTY])
        upsilons = contest(
            lambda span: np.ascontiguousarray(densities[:, span]), penalties, len(mean)
        )
        result = result._replace(upsilon=float(upsilons.min()), net=net)
        if upsilons[0] <= upsilons[1]:
            return result
        if part.response.bounded:  # weights from the trials alone cannot chase the mean
            for _ in range(2):
                objective = self.model.objective(~gross, dispersion, runaway is not None)
                fit = objective.moved(fit.coefficients).solved(CONVERGED)
                dispersion = _dispersion(part.response, part.mean(fit.coefficients)) or dispersion
        return result._replace(fit=fit, dispersion=dispersion)
