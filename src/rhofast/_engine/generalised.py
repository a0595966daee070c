"""A generalised linear model: the screen, then the classical fit to the other rows.

That fit estimates the mean whatever the variance is. The negative binomial's weights are not used:
they are more precise if the mean is modelled well, but on real tables they chase its misfit.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from math import exp, log
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import TINY, Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.contest import contest
from rhofast._engine.design import Design
from rhofast._engine.gaps import Gap
from rhofast._engine.inflation import Inflation, Mixture, fit_inflated
from rhofast._engine.objective import BLOCK_ROWS, CONVERGED, Fit, predictor, residuals
from rhofast._engine.pilot import median_fit, sample_for
from rhofast._engine.quasi_newton import Summit, full_precision, summit
from rhofast._engine.remote import with_remote
from rhofast._engine.screen import gross_errors
from rhofast._threads import ordered_map, spans
from rhofast.families import _tweedie
from rhofast.families._laws import Kernel
from rhofast.families._reference import GAUSSIAN_MAD
from rhofast.families._responses import Costs, Response

# Pseudo-observations for each coefficient, which keep the fit finite under separation.
_PADDING = 0.03
LEAST_DISPERSION = 1e-9
_GUIDE_TOLERANCE = 0.5  # in log-likelihood: what chance costs a sample's fit for each coefficient
_POWER_ROWS = 1000  # positive ones, which give a Tweedie power to about 0.015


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
        response = self.rows.response
        return -response if varies(response) else None

    def take(self, index: Indices) -> Likelihood:
        return self._replace(rows=self.rows.take(index), response=self.response.take(index))

    def under_default_link(self) -> Likelihood:
        """Return it with no offset, which belongs to the scale of its own link."""
        response = replace(self.response, link=self.response.default_link())
        return Likelihood(self.rows.with_response(np.zeros(self.rows.n_rows)), response)

    def loss(
        self, kept: Flags, dispersion: float = 0.0, padded: float = False
    ) -> tuple[core.Rows, Kernel]:
        """Return the table and the kernel of the passes over some rows.

        `padded` is a multiple of the usual padding.
        """
        rows = self.rows
        kernel, outcomes, counts = self.response.loss(
            dispersion, padded * _PADDING * rows.n_params / rows.n_rows
        )
        if not kept.all():
            counts = kept.astype(float) if counts is None else counts * kept
        return rows.with_outcomes(outcomes).weighted(counts), kernel

    def _level(self, kept: Flags) -> Floats:
        """Return about the best coefficients with no slopes."""
        rows, response = self.rows, self.response
        start = np.zeros(rows.n_params)
        if rows.n_implicit:
            counts = kept.astype(float)
            rate = (response.y @ counts + _PADDING) / (response.trials @ counts + 1)
            start[0] = response.link(rate) + rows.response @ counts / counts.sum()
        return start

    def objective(self, kept: Flags, dispersion: float = 0.0, padded: float = False) -> Fit:
        """Return a `loss`, at the best fit with no slopes."""
        return Fit.at(*self.loss(kept, dispersion, padded), self._level(kept))

    def guide(self, kept: Flags, start: Floats | None = None) -> Summit | None:
        """Return a rough fit with its curvature, for a longer table to start from."""
        sums = partial(core.response_sums, *self.loss(kept, padded=True))
        start = self._level(kept) if start is None else start
        return summit(sums, start, None, _GUIDE_TOLERANCE)

    def maximum(self, kept: Flags, start: Floats | None, guess: Floats | None = None) -> Fit | None:
        """Return maximum likelihood, or None if it may not exist. `guess` is a rough curvature."""
        rows, kernel = self.loss(kept)
        start = self._level(kept) if start is None else start
        tolerance = full_precision(rows.n_rows, rows.n_params)
        found = summit(partial(core.response_sums, rows, kernel), start, guess, tolerance)
        return None if found is None else Fit.at(rows, kernel, found.coefficients)

    def fit(self, kept: Flags) -> Fit:
        tolerance = tuning.TOLERANCE * min(self.spread, 1) ** 2
        fit = self.objective(kept, padded=True)
        if self.response.confined:
            # Padding is a barrier at the edge of the mean's range. Newton's method jams against a
            # thin one, so it is thinned by steps, from about one observation for each row.
            for padded in np.geomspace(self.rows.n_rows, 10, 5):
                wider = self.objective(kept, padded=padded).moved(fit.coefficients)
                fit = fit.moved(wider.solved(tolerance).coefficients)
        return fit.solved(tolerance)

    def misfits(self, eta: Floats) -> Floats:
        return self.response.misfits(eta - self.rows.response, self.spread)

    def clipped_misfits(self, coefficients: Floats, low: float, high: float) -> Floats:
        """Return the misfits from a linear predictor that is held within limits."""
        out = predictor(self.rows, coefficients)

        def fill(span: slice) -> None:
            eta = out[span]
            eta.clip(low, high, out=eta)
            eta -= self.rows.response[span]
            eta[:] = self.response.take(span).misfits(eta, self.spread)

        list(ordered_map(fill, spans(len(out), BLOCK_ROWS), self.rows.workers))
        return out

    def mean(self, coefficients: Floats) -> Floats:
        return self.response.mean(-residuals(self.rows, coefficients))


class Subsample(NamedTuple):
    places: Indices  # in the whole table
    model: Likelihood


class Dispersion(NamedTuple):
    value: float
    upsilon: float
    net: tuple[float, ...]  # the values that competed


class GeneralisedSolution(NamedTuple):
    fit: Fit
    gross: Flags
    dispersion: Dispersion | None  # None if the fit does without it, and it can wait
    runaway: Floats | None  # the direction in which the likelihood never stops rising
    response: Response  # with its power, if that was estimated
    inflation: Inflation | None = None

    @property
    def coefficients(self) -> Floats:
        return self.fit.coefficients


def varies(values: Floats) -> bool:
    return bool((values != values[0]).any())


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


def likeliest_dispersion(response: Response, mean: Floats) -> float:
    """Return the likeliest dispersion, or 0 if the variance is no more than the plain law's."""
    if response.quasi:
        return max(response.pearson(mean), LEAST_DISPERSION)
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


def maximum_or_held_back(
    objective: Callable[[bool], Fit], response: Response
) -> tuple[Fit, Floats | None]:
    """Climb an objective by Newton's method. If the climb goes on for ever, return the maximum of
    the objective with padding, and the direction."""
    rough = objective(False).solved()
    fit = rough.solved(CONVERGED)
    change = fit.coefficients - rough.coefficients
    if np.abs(change).max() < 2 or (response.heap is None and not response.bounded):
        return fit, None
    return objective(True).solved(CONVERGED), change


class Generalised(NamedTuple):
    """The whole procedure, so that it can be run again on part of the rows."""

    design: Design
    model: Likelihood
    y: Floats | None  # standardised, if it has no bounds
    screened: bool
    inflated: bool = False

    def take(self, index: Indices) -> Generalised:
        y = None if self.y is None else self.y[index]
        design = self.design.thinned(len(index) / self.model.rows.n_rows)
        return self._replace(design=design, model=self.model.take(index), y=y)

    def sample(self) -> Subsample:
        """Return the rows on which the pilot and the first fit are made."""
        index = sample_for(self.model.rows, self.design, tuning.PILOT_ROWS)
        return Subsample(index, self.model.take(index))

    def _piloted(self, part: Likelihood) -> tuple[Likelihood, Floats]:
        """Return the model with its spread, and the misfits of a robust fit to a part of it."""
        model = self.model
        if model.response.link.name == "identity":  # a robust line would leave the mean's range
            model, part = model.under_default_link(), part.under_default_link()
        links = part.response.linked() + part.rows.response
        level = core.quantile(links, 0.5) * model.rows.n_implicit
        table = part.rows.with_response(links - level)
        pilot = median_fit(table)
        spread = max(core.quantile(np.abs(residuals(table, pilot)), 0.5) / GAUSSIAN_MAD, 1e-9)
        pilot[0] += level
        # The pilot extrapolates badly at remote rows, so it is clipped to the range of y.
        misfits = model._replace(spread=spread).clipped_misfits(pilot, links.min(), links.max())
        return self.model._replace(spread=spread), misfits

    def screen(self, drawn: Subsample | None = None) -> Flags:
        """Return the gross rows. `drawn` is the `sample`, if that is at hand."""
        model, gap, none = self.model, Gap.usual(), np.zeros(self.model.rows.n_rows, bool)
        if not self.screened:
            return none
        if model.response.binary:
            return with_remote(model, none, None, gap)
        sample, part = drawn or self.sample()
        model, misfits = self._piloted(part)
        gross = gross_errors(model, misfits, sample, self.y, gap)
        if not gross.any() or model.heap is None:
            return gross
        # Overdispersion spreads the sound rows too, so it widens the gap that marks an outlier.
        dispersion = part._replace(spread=model.spread).fit(~gross[sample]).totals().dispersion
        if dispersion < 1:
            return gross
        gap = gap._replace(least=min(gap.least + log(dispersion), tuning.WIDEST_GAP))
        return gross_errors(model, misfits, sample, self.y, gap)

    def _maximum(self, kept: Flags, drawn: Subsample | None, start: Floats | None) -> Fit | None:
        """On a long table, the first steps are taken on the sample."""
        sample, part = drawn or self.sample()
        guide = part.guide(kept[sample], start) if 2 * len(sample) < len(kept) else None
        if guide is None:
            return self.model.maximum(kept, start)
        return self.model.maximum(kept, *guide.grown(len(kept) / len(sample)))

    def classical(
        self, gross: Flags, drawn: Subsample | None = None, start: Floats | None = None
    ) -> tuple[Fit, Floats | None]:
        """Return maximum likelihood. If it goes on for ever, hold it back and give its
        direction."""
        response, kept = self.model.response, ~gross
        if response.confined:
            return self.model.fit(kept).solved(CONVERGED), None
        if (fit := self._maximum(kept, drawn, start)) is not None:
            return fit, None
        return maximum_or_held_back(partial(self.model.objective, kept, 0.0), response)

    def _with_power(self, gross: Flags, drawn: Subsample) -> GeneralisedSolution:
        """Estimate a Tweedie law on a sample, and fit under it. The law is orthogonal to the
        coefficients, so once will do."""
        model, kept = self.model, ~gross
        count = int(_POWER_ROWS * len(kept) / (np.count_nonzero(model.response.y[kept]) or 1))
        sample = sample_for(model.rows, self.design, count)
        part = model.take(sample[kept[sample]])
        start, seen = part.fit(np.ones(part.rows.n_rows, bool)).coefficients, part.response
        power, dispersion = _tweedie.likeliest(
            seen.y, part.mean(start), seen.row_weights, seen.power
        )
        response, dispersion = (
            replace(model.response, power=power),
            max(dispersion, LEAST_DISPERSION),
        )
        part = drawn.model._replace(response=replace(drawn.model.response, power=power))
        fit, runaway = self._replace(model=model._replace(response=response)).classical(
            gross, drawn._replace(model=part), start
        )
        return GeneralisedSolution(
            fit, gross, Dispersion(dispersion, 0.0, (dispersion,)), runaway, response
        )

    def _with_inflation(self, gross: Flags, drawn: Subsample) -> GeneralisedSolution:
        """Fit the mixture. Its `fit` is the weighted Poisson one that has the same scores."""
        model, kept = self.model, ~gross
        plain, runaway = self.classical(gross, drawn)
        part = drawn.model.take(np.flatnonzero(kept[drawn.places]))
        start = part.fit(part.response.y > 0).coefficients
        level = core.quantile(predictor(part.rows, start), 0.5)

        def mixture_of(one: Likelihood) -> Mixture:
            rows = one.rows.with_outcomes(one.response.y).weighted(one.response.weights)
            return Mixture(rows, level, _PADDING * rows.n_params / len(kept))

        start = np.concatenate([start, np.zeros(len(start))])
        if 4 * part.rows.n_rows < np.count_nonzero(kept):  # the first steps are cheaper there
            start = mixture_of(part).climb(start)[0]
        mixture = mixture_of(model.take(np.flatnonzero(kept)) if gross.any() else model)
        (found, at), counts = fit_inflated(mixture, start), np.zeros(len(kept))
        counts[kept] = mixture.weights * at.shares / (1 + found.dispersion * at.mean)
        fit = plain._replace(rows=plain.rows.weighted(counts)).moved(found.counts)
        dispersion = Dispersion(found.dispersion, found.upsilon, found.net)
        return GeneralisedSolution(fit, gross, dispersion, runaway, model.response, found)

    def solve(self) -> GeneralisedSolution:
        drawn, response = self.sample(), self.model.response
        gross = self.screen(drawn)
        if isinstance(response, Costs):
            return self._with_power(gross, drawn)
        if self.inflated:
            return self._with_inflation(gross, drawn)
        fit, runaway = self.classical(gross, drawn)
        result = GeneralisedSolution(fit, gross, None, runaway, response)
        if response.binary or not response.bounded:
            return result
        part, found = self._sound_sample(gross), self.dispersion(result)
        if found.value and not response.always_dispersed:
            # The weights depend on the trials and not on the mean, so two rounds are enough.
            for _ in range(2):
                padded = runaway is not None or response.confined
                objective = self.model.objective(~gross, found.value, padded)
                fit = objective.moved(fit.coefficients).solved(CONVERGED)
                value = likeliest_dispersion(part.response, part.mean(fit.coefficients))
                found = found._replace(value=value or found.value)
        return result._replace(fit=fit, dispersion=found)

    def _sound_sample(self, gross: Flags) -> Likelihood:
        sample = sample_for(self.model.rows, self.design, 10 * tuning.LAW_ROWS)
        return self.model.take(sample[~gross[sample]])

    def dispersion(self, solution: GeneralisedSolution) -> Dispersion:
        """Estimate it at a fit's means. If the law can do without, the two forms compete."""
        if solution.dispersion is not None:
            return solution.dispersion
        if self.model.response.binary:
            return Dispersion(0.0, 0.0, (0.0,))
        part = self._sound_sample(solution.gross)
        mean = part.mean(solution.coefficients)
        value = likeliest_dispersion(part.response, mean)
        if part.response.always_dispersed or not value:
            return Dispersion(value, 0.0, (value,))
        net = (0.0, value)
        densities = np.array([part.response.log_density(mean, one) for one in net])
        penalties = np.array([0.0, tuning.DISPERSION_PENALTY])
        upsilons = contest(
            lambda span: np.ascontiguousarray(densities[:, span]), penalties, len(mean)
        )
        return Dispersion(net[int(upsilons.argmin())], float(upsilons.min()), net)
