"""A generalised linear model with an absorbed factor, in the stages of `_engine/generalised.py`."""

from dataclasses import replace
from math import log
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.absorbed.covariance import LevelCovariance
from rhofast._engine.absorbed.inference import Effects, LevelInference
from rhofast._engine.absorbed.levels import Levels
from rhofast._engine.absorbed.pilot import level_pilot, spare_a_row
from rhofast._engine.absorbed.within import FINAL, ROUGH, Point, Within
from rhofast._engine.gaps import Gap
from rhofast._engine.generalised import (
    LEAST_DISPERSION,
    Dispersion,
    Generalised,
    GeneralisedSolution,
    Likelihood,
)
from rhofast._engine.generalised_estimate import GeneralisedEstimate
from rhofast._engine.objective import CONVERGED, Fit
from rhofast._engine.pilot import median_fit, sample_for
from rhofast._engine.remote import with_remote
from rhofast._engine.screen import gross_errors
from rhofast.families import _tweedie
from rhofast.families._reference import GAUSSIAN_MAD
from rhofast.families._responses import Costs

_SETTLED = 0.05  # on the link's scale; the error after a Newton step is about its square
_POWER_ROWS = 5000  # positive ones, on which a Tweedie power is estimated


class NetModel(NamedTuple):
    """A likelihood with the effects in its offset, as a model for the screen.

    Only the caller's own `offsets` can make a row remote: a level is free to have any effect.
    """

    net: Likelihood
    offsets: Floats | None
    heap: Flags | None = None  # with the pivots, whose misfits are zero by construction

    @property
    def rows(self) -> core.Rows:
        return self.net.rows

    @property
    def floor(self) -> float:
        return self.net.floor

    def take(self, index: Indices) -> Likelihood:
        return self.net.take(index)

    def fit(self, kept: Flags) -> Fit:
        return self.net.fit(kept)

    def misfits(self, eta: Floats) -> Floats:
        return self.net.misfits(eta)


def _net(model: Likelihood, levels: Levels, point: Point) -> Likelihood:
    rows = levels.net(model.rows, point.effects)
    return model._replace(rows=rows)


def _objective(
    model: Likelihood, within: Within, gross: Flags, padded: bool, dispersion: float = 0.0
) -> Fit:
    return model.objective(~gross, dispersion, padded * within.n_params / model.rows.n_params)


def _start(fit: Fit, model: Likelihood, within: Within) -> Point:
    """Return the best fit with no slopes, to a padded objective whose offsets vary little."""
    rows, levels = fit.rows, within.levels
    assert rows.outcomes is not None
    counts = levels.loadings if rows.counts is None else rows.counts
    rates, offsets = (
        core.level_sums(one[None], counts, levels.bounds)[0]
        for one in (rows.outcomes, rows.response)
    )
    totals = levels.totals(counts)
    rates = np.maximum(rates / totals, 1e-100)
    return within.origin()._replace(effects=model.response.link(rates) + offsets / totals)


def _rough_fit(model: Likelihood, within: Within, gross: Flags) -> Point:
    fit = _objective(model, within, gross, True)
    return within.solved(fit, _start(fit, model, within), ROUGH)[0]


def _screen(procedure: Generalised, within: Within) -> tuple[Flags, Point]:
    """Return the gross rows, and a rough fit to the others."""
    model, levels, gap = procedure.model, within.levels, Gap.usual()
    response, suspects = model.response, np.zeros(model.rows.n_rows, bool)
    if not procedure.screened:
        return suspects, _rough_fit(model, within, suspects)
    if response.binary:
        point, pivots = _rough_fit(model, within, suspects), suspects.copy()
        gross = with_remote(
            NetModel(_net(model, levels, point), model.offsets), suspects, None, gap
        )
        if gross.any():
            order = model.rows.spread(len(gross))
            codes = levels.each_row(np.arange(levels.n_levels))[order]
            pivots[order[np.unique(codes, return_index=True)[1]]] = True
    else:
        links = response.linked() + model.rows.response
        table = model.rows.with_response(links)
        pilot = level_pilot(table, procedure.design, within, lambda rows, _: median_fit(rows))
        sample, pivots = sample_for(table, procedure.design, tuning.PILOT_ROWS), pilot.pivots
        errors = (pilot.residuals[sample] * pilot.excuses[sample])[~pivots[sample]]
        spread = float(np.median(np.abs(errors))) / GAUSSIAN_MAD if len(errors) else 1.0
        model = model._replace(spread=max(spread, 1e-9))
        eta = links - pilot.residuals
        # The pilot extrapolates badly at remote rows, so it is clipped to the range of y.
        misfits = model.misfits(eta.clip(links.min(), links.max(), out=eta))
        misfits *= pilot.excuses
        heap = pivots if model.heap is None else pivots | model.heap
        suspects = gap.detached_misfits(misfits, model.floor, heap)
        point = _rough_fit(model, within, suspects)
        net = NetModel(_net(model, levels, point), model.offsets, heap)
        gross = gross_errors(net, misfits, sample, procedure.y, gap)
        if gross.any() and model.heap is not None:
            # Overdispersion spreads the sound rows too, so it widens the gap that marks an outlier.
            dispersion = net.take(sample).fit(~gross[sample]).totals().dispersion
            if dispersion > 1:
                gap = gap._replace(least=min(gap.least + log(dispersion), tuning.WIDEST_GAP))
                gross = gross_errors(net, misfits, sample, procedure.y, gap)
    gross = spare_a_row(gross, pivots, within)
    return gross, point if np.array_equal(gross, suspects) else _rough_fit(model, within, gross)


def _classical(
    model: Likelihood, within: Within, gross: Flags, start: Point
) -> tuple[Fit, Point, Point | None]:
    """Return maximum likelihood. If it goes on for ever, hold it back and give its direction."""
    response, levels, kept = model.response, within.levels, ~gross
    ends = -1.0 * (levels.totals(response.y * kept) == 0)
    if response.bounded:
        ends += levels.totals((response.trials - response.y) * kept) == 0
    runaway = within.origin()._replace(effects=ends) if ends.any() else None
    fit = _objective(model, within, gross, runaway is not None)
    rough, last = within.solved(fit, start, FINAL)
    if last < _SETTLED:
        return fit, rough, runaway
    point = within.solved(fit, rough, CONVERGED if runaway is None else FINAL**2)[0]
    change = point.plus(rough, -1)
    if runaway is not None or change.size < 2 or (response.heap is None and not response.bounded):
        return fit, point, runaway
    fit = _objective(model, within, gross, True)
    return fit, within.solved(fit, start, CONVERGED)[0], change


def estimate_absorbed(
    procedure: Generalised, sizes: Indices
) -> tuple[GeneralisedEstimate, Effects]:
    """Fit a table that is sorted by level. The estimate has the effects in its offset."""
    model, levels = procedure.model, Levels.of(sizes, procedure.design)
    within = Within(model.rows, levels)
    gross, point = _screen(procedure, within)
    if isinstance(model.response, Costs):
        count = int(_POWER_ROWS * len(gross) / (np.count_nonzero(model.response.y[~gross]) or 1))
        sample = sample_for(model.rows, procedure.design, count)
        part = _net(model, levels, point).take(sample[~gross[sample]])
        seen, mean = part.response, part.mean(within.coefficients(point))
        power, value = _tweedie.likeliest(seen.y, mean, seen.row_weights, seen.power)
        model, value = (
            model._replace(response=replace(model.response, power=power)),
            max(value, LEAST_DISPERSION),
        )
    fit, point, runaway = _classical(model, within, gross, point)

    def estimate(fit: Fit, point: Point) -> GeneralisedEstimate:
        solution = GeneralisedSolution(within.offset(fit, point), gross, None, None, model.response)
        return GeneralisedEstimate(procedure._replace(model=_net(model, levels, point)), solution)

    result, response = estimate(fit, point), model.response
    if isinstance(response, Costs):
        found = Dispersion(value, 0.0, (value,))
        result = result._replace(solution=result.solution._replace(dispersion=found))
    elif response.bounded and not (response.binary or response.always_dispersed):
        # The weights depend on the trials and not on the mean, so two rounds are enough.
        for _ in range(2):
            if not (value := result.procedure.dispersion(result.solution).value):
                break
            fit = _objective(model, within, gross, runaway is not None, value)
            point = within.solved(fit, point, FINAL)[0]
            result = estimate(fit, point)
    if runaway is not None:
        runaway = Point(within.coefficients(runaway), runaway.effects)
    return result, Effects.of(point.effects, within)._replace(runaway=runaway)


def level_inference(
    estimate: GeneralisedEstimate, effects: Effects, shared: Indices
) -> LevelInference:
    # With few events the sandwich can be tiny by chance, so the model's variance is a floor.
    totals, n_rows = estimate.fit.totals(), estimate.rows.n_rows
    spare = (n_rows - estimate.rows.n_params) / (n_rows - len(effects.free) - len(effects.values))
    counted = not estimate.procedure.model.response.always_dispersed
    floor = max(counted * min(totals.dispersion * spare, 1.0), LEAST_DISPERSION)
    sandwich = LevelCovariance(
        estimate.fit, effects.free, effects.levels, shared, estimate.design.groups, floor=floor
    )
    return LevelInference(sandwich, 1.0, effects.free, shared, estimate.inference())
