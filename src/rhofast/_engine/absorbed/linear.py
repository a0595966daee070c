"""A linear regression with an absorbed factor, in the stages of `_engine/linear.py`."""

from math import inf, log, sqrt

import numpy as np

from rhofast._data import Table
from rhofast._data.validation import TINY, Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.absorbed.covariance import LevelCovariance
from rhofast._engine.absorbed.inference import Doubt, Effects, LevelInference
from rhofast._engine.absorbed.levels import Levels
from rhofast._engine.absorbed.pilot import LevelPilot, level_pilot, shared_sample, spare_a_row
from rhofast._engine.absorbed.within import FINAL, ROUGH, Point, Within
from rhofast._engine.estimate import LinearEstimate, Options, linear_procedure
from rhofast._engine.gaps import bump_limits
from rhofast._engine.inference import Inference
from rhofast._engine.ladder import Candidate, Ladder, Outcome, Rung, rung
from rhofast._engine.linear import Linear, LinearSolution, alarm_cost, target_loss
from rhofast._engine.linear_screen import (
    Screening,
    standardised,
    with_gross_responses,
    with_remote_rows,
)
from rhofast._engine.objective import SQUARES, Fit, chance_harm, counts_of, residuals
from rhofast._engine.pilot import s_estimate, sample_for
from rhofast.families._given import GivenLaw
from rhofast.families._laws import GAUSSIAN, LAPLACE
from rhofast.families._reference import GAUSSIAN_MAD

_QUIETEST = 0.1  # pilot scales: a level whose rows are tied must not get all the weight


def can_absorb(options: Options, n_rows: int) -> bool:
    """Return whether the options ask only for a median or a mean, under smooth symmetric laws."""
    if any(isinstance(law, GivenLaw) for law in options.laws or ()):
        return False
    rungs = [rung(law, n_rows) for law in options.laws or ()]
    if any(one.sharpness or one.peaked for one in rungs) or options.skewed:
        return False
    screened = options.screened or (options.target == "mean" and not rungs)
    return screened and options.scale is None and not isinstance(options.target, float)


def level_noise(errors: Floats, levels: Levels, ignored: Flags, least: float) -> Floats | None:
    """Return the scale of each level, if some plainly differ from the rest.

    As in `scale.py`, that must show on both sides, or a level's outliers would excuse themselves.
    """
    sizes, sides = np.minimum(np.abs(errors), tuning.CLIP), []
    for side in (errors < 0, errors > 0):
        counted = (side & ~ignored).astype(float)
        counts, sums = levels.totals(counted), core.level_sums(sizes[None], counted, levels.bounds)
        mean = sums.sum() / (counts.sum() + TINY)
        variance = (sizes * counted) @ sizes / (counts.sum() + TINY) - mean**2
        sides.append((sums[0] - mean * counts) / np.sqrt(abs(variance) * counts + 1e-6))
    bar = sqrt(tuning.SCALE_EVIDENCE**2 + log(levels.n_levels))
    unusual = (np.minimum(*sides) > bar) | (np.maximum(*sides) < -bar)
    if not unusual.any():
        return None
    typical = core.level_middles(np.abs(errors), levels.bounds)[1]
    usual = np.median(typical[levels.sizes > 1])
    return np.where(unusual, np.maximum(typical / usual, least), 1.0) if usual else None


class _Stages:
    """The state that the stages share. All work is on the pilot's residuals, in its unit."""

    def __init__(self, procedure: Linear, rows: core.Rows, within: Within) -> None:
        self.procedure, self.within, self.levels = procedure, within, within.levels
        design = procedure.design
        self.pilot: LevelPilot = level_pilot(rows, design, within, lambda *a: s_estimate(*a)[0])
        self.rows = self.levels.net(rows, self.pilot.point.effects)
        self.y, self.step = rows.response, 0.0
        self.noise: Floats | None = None

    def screened(self) -> tuple[Screening, Point]:
        """Return the engine's screening, and a rough fit to the rows that it keeps."""
        procedure, pilot, within = self.procedure, self.pilot, self.within
        # A pivot's residual is zero by construction, so it is left out of the count as a heap is.
        tied = procedure.observations.at_mode | pilot.pivots
        observations = procedure.observations._replace(at_mode=tied)
        screening = procedure._replace(observations=observations).piloted(self.rows)
        self.step = procedure.observations.step / screening.unit
        if not procedure.screened:
            return screening, within.origin()
        model = screening.model
        errors, least = model.rows.response * pilot.excuses, max(_QUIETEST, tuning.BLUR * self.step)
        self.noise = level_noise(errors, self.levels, pilot.pivots, least)
        precisions = None if self.noise is None else 1 / self.levels.each_row(self.noise)
        evened = model.rows.with_response(errors if precisions is None else errors * precisions)
        found = with_gross_responses(
            screening._replace(model=model._replace(rows=evened)), procedure.design
        )
        if (own := found.model.rows.precisions) is not None:
            precisions = own if precisions is None else own * precisions
        model = model._replace(rows=model.rows.weighted(None, precisions))
        gross = spare_a_row(found.gross, pilot.pivots, within)
        # Fit the levels' effects before judging remote rows. If a whole level is remote, its effect
        # then absorbs the offset.
        squares, zeros = procedure.target == "mean", np.zeros(self.rows.n_params)
        kept = model.rows.weighted(counts_of(~gross), None if squares else precisions)
        fit = Fit.at(kept, SQUARES if squares else model.kernel, zeros)
        point = within.solved(fit, within.origin(), ROUGH)[0]
        net = within.offset(fit._replace(rows=model.rows), point).rows
        found = found._replace(model=model._replace(rows=net), gross=gross)
        gross = spare_a_row(with_remote_rows(found, self.y, squares).gross, pilot.pivots, within)
        if not np.array_equal(gross, found.gross):
            fit = fit._replace(rows=kept.weighted(~gross, kept.precisions))
            point = within.solved(fit, within.origin(), ROUGH)[0]
        return found._replace(model=model, gross=gross), point

    def loss(self, rows: core.Rows, scale: float = 1.0) -> Fit:
        return target_loss(
            self.procedure, rows, self.within.n_params / rows.n_rows, self.step, scale
        )

    def sample(self, rows: core.Rows, point: Point) -> core.Rows:
        """Return some rows, with residuals that are as large as the errors behind them."""
        count = len(sample_for(rows, self.procedure.design, tuning.LAW_ROWS))
        index = shared_sample(rows, self.levels.sizes, count)
        codes = self.levels.bounds.searchsorted(index, "right") - 1
        part = rows.take(index)
        errors = residuals(part, self.within.coefficients(point))
        errors -= point.effects[codes] * self.levels.loadings[index]
        return part.with_response(errors / self.pilot.excuses[index])

    def target_fit(self, rows: core.Rows, point: Point) -> tuple[Fit, Point]:
        scale = 1.0
        if self.procedure.target == "median":
            point = self.within.solved(self.loss(rows), point, ROUGH)[0]
            sample = self.sample(rows, point)
            sizes = np.abs(standardised(sample, sample.response))
            sizes = sizes if sample.counts is None else sizes[sample.counts > 0]
            scale = max(float(np.median(sizes)) / GAUSSIAN_MAD, tuning.BLUR * self.step) or 1.0
        fit = self.loss(rows, scale)
        return fit, self.within.solved(fit, point, FINAL)[0]

    def _without_bumps(self, rows: core.Rows, sample: core.Rows, gross: Flags) -> core.Rows:
        errors = standardised(sample, sample.response)
        errors = errors if sample.counts is None else errors * sample.counts
        low, high = bump_limits(errors, max(1.5, self.step))
        if low == -inf and high == inf:
            return rows
        errors = standardised(rows, rows.response)
        aside = gross | (errors <= low) | (errors >= high)
        aside = spare_a_row(aside, self.pilot.pivots, self.within)
        few = np.count_nonzero(aside) < tuning.MOST_DISCOUNTED * len(aside)
        return rows.weighted(~aside, rows.precisions) if few else rows

    def contest(self, rows: core.Rows, gross: Flags, point: Point) -> tuple[Outcome, Point]:
        """Choose a law on a sample, with the effects held. Then fit it to all the rows."""
        within, laws, sample = self.within, self.procedure.laws, self.sample(rows, point)
        if (fewer := self._without_bumps(rows, sample, gross)) is not rows:
            rows, sample = fewer, self.sample(fewer, point)
        ladder = Ladder(sample, self.step)
        found = ladder.reach(laws) if laws else ladder.explore(False)
        # The effects distort the residuals' shape as coefficients do, and raise the penalties
        # alike. A cusp would gain by passing through the rows of small levels.
        growth = 1 + sample.n_rows * (within.n_params / rows.n_rows) ** 2
        outcome = ladder.contest([
            one._replace(rung=one.rung._replace(penalty=growth * one.rung.penalty))
            for one in found if not (one.rung.peaked or isinstance(one.rung.law, GivenLaw))
        ])  # fmt: skip
        first = outcome.winner
        best = self._rescaled(
            first.rung, first._replace(fit=first.fit._replace(rows=rows)), point, ladder
        )
        point = within.solved(best.fit, point, FINAL)[0]
        if best.rung.sharpness and not laws:
            best, point = self._sharpened(best, point)
        return outcome._replace(winner=best), point

    def _rescaled(self, step: Rung, start: Candidate, point: Point, ladder: Ladder) -> Candidate:
        """Fit a law's scale and share of outliers to all the rows, with the levels paid for."""
        rows, size = start.fit.rows, self.within.n_params
        fit = Fit(rows, step.kernel, start.theta_for(step), core.MIXTURE)
        held = self.within.offset(fit, point)
        limits = (size, *ladder.precisions(step.law, step.width), (1 - size / rows.n_rows) / 2)
        tolerance = tuning.TOLERANCE * sqrt(rows.n_rows)
        value, _ = held.rows.climb(fit.kernel, fit.link, held.theta, limits, tolerance)
        return Candidate(step, fit._replace(theta=held.theta, value=value + size * log(step.width)))

    def _sharpened(self, start: Candidate, point: Point) -> tuple[Candidate, Point]:
        """Try ever sharper edges. The errors of effects that are held would blur them."""
        rows = start.fit.rows
        ladder, growth = Ladder(rows, self.step), 1 + self.within.n_params**2 / rows.n_rows
        best = self._rescaled(start.rung, start, point, ladder)
        for step in (rung(law, rows.n_rows) for law in ladder.edged(0)):
            if step.sharpness <= best.rung.sharpness:
                continue
            trial = self._rescaled(step, best, point, ladder)
            moved = self.within.solved(trial.fit, point, ROUGH)[0]
            trial = self._rescaled(step, trial, moved, ladder)
            if not trial.fit.value - best.fit.value > 4 * growth * (
                step.penalty - best.rung.penalty
            ):
                break
            best, point = trial, moved
        return best, self.within.solved(best.fit, point, FINAL)[0]

    def on_target(self, rows: core.Rows, point: Point, grace: float) -> tuple[Fit | None, bool]:
        """Return the loss that moves a law's fit onto the target, if it is off it, and whether
        the slopes and the effects are then as near the target's as chance allows."""
        within, loadings, span = self.within, self.levels.loadings, slice(0, rows.n_rows)
        loss, centring = within.offset(self.loss(rows), point), None
        loss.rows.terms(loss.kernel, loss.link, loss.theta, 0, within.terms)
        _, shares, scores, _ = within.terms
        pulls = scores * loadings
        off_centre = pulls.sum() ** 2 > (tuning.OFF_CENTRE + grace) * (pulls @ pulls)
        if off_centre and self.procedure.design.intercept:
            stored = np.empty((0, rows.n_rows)) if rows.n_implicit else loadings[None]
            alone = loss.rows.rebased(loss.coefficients, 1.0).with_columns(stored)
            centring = Fit.at(alone, loss.kernel, np.zeros(1)).solved()
            scores = centring.terms(4, span)[2]
        # Rao's score test, with each row's curvature at its expected value.
        usual = shares if loss.rows.precisions is None else shares * loss.rows.precisions**2
        harm = float(
            within.step(scores, usual).gains.sum() * usual.sum() / (scores @ scores + TINY)
        )
        return centring, harm <= chance_harm(within.n_params) + grace + tuning.MISFIT * rows.n_rows

    def settled(self, screening: Screening, start: Point) -> tuple[LinearSolution, Point]:
        """Fit the rows that are not gross."""
        (origin, unit, model, gross, scales), procedure, within = (
            screening,
            self.procedure,
            self.within,
        )
        kept = model.rows.weighted(counts_of(~gross), model.rows.precisions)
        zeros = np.zeros(kept.n_params)
        result = LinearSolution(
            origin, unit, zeros, gross, Fit.at(kept, SQUARES, zeros), GAUSSIAN, scales
        )
        if not kept.response.any(where=~gross):
            return result._replace(
                law=(procedure.laws or (GAUSSIAN,))[0], exact=True
            ), within.origin()
        if procedure.adaptive:
            outcome, point = self.contest(kept, gross, start)
            result, step = result._replace(outcome=outcome), outcome.winner.rung
            centring, agrees = self.on_target(kept, point, alarm_cost(step.sharpness))
            if agrees or procedure.laws:
                fit, offsets = within.offset(outcome.winner.fit, point), within.coefficients(point)
                offsets[0] += 0.0 if centring is None else centring.coefficients[0]
                return result._replace(
                    offsets=offsets, fit=fit, law=step.law, centring=centring, astray=not agrees,
                    outcome=outcome._replace(winner=outcome.winner._replace(fit=fit)),
                ), point  # fmt: skip
        fit, point = self.target_fit(kept, start)
        fit, law = within.offset(fit, point), LAPLACE if procedure.target == "median" else GAUSSIAN
        return result._replace(offsets=fit.coefficients, fit=fit, law=law), point


def estimate_absorbed(
    table: Table, options: Options, sizes: Indices
) -> tuple[LinearEstimate, Effects]:
    """Fit a table that is sorted by level. The estimate is that of y net of the effects."""
    procedure, rows = linear_procedure(table, options)
    within = Within(rows, Levels.of(sizes, procedure.design))
    stages, levels = _Stages(procedure, rows, within), within.levels
    solution, point = stages.settled(*stages.screened())
    values = stages.pilot.point.effects + solution.unit * point.effects
    net = levels.net(rows, values)
    stretch: Floats | float = sqrt((rows.n_rows - rows.n_params) / (rows.n_rows - within.n_params))
    if stages.noise is not None:
        stretch = stretch / levels.each_row(stages.noise)
    effects = Effects.of(values, within)._replace(noise=stages.noise)
    return LinearEstimate(procedure, net, solution, stretch), effects


def _midrange_variances(solution: LinearSolution, levels: Levels) -> Floats:
    """Return the variance of each level's midrange under uniform errors. However sharp an edge
    is, a level's few rows cannot find it more closely."""
    rows, kept = solution.fit.rows, ~solution.flags()
    variance = np.mean(standardised(rows, solution.residuals())[kept] ** 2)
    weights = levels.totals(standardised(rows, levels.loadings) ** 2)
    return 6 * variance * levels.sizes / weights / (levels.sizes + 1) / (levels.sizes + 2)


def level_inference(estimate: LinearEstimate, effects: Effects, shared: Indices) -> LevelInference:
    solution, design, levels = estimate.solution, estimate.design, effects.levels
    n_rows, size, doubt = estimate.rows.n_rows, len(effects.free) + levels.n_levels, None
    edged = solution.sharpness > max(tuning.SHARP, levels.sizes.min() / tuning.ROWS_EACH)
    least = _midrange_variances(solution, levels) if edged else 0.0
    sandwich = LevelCovariance(
        solution.fit, effects.free, levels, shared, design.groups, edged, least=least
    )
    if solution.exact:
        none = Inference.plain(np.zeros((estimate.rows.n_params, 0)), np.ones(0))
        return LevelInference(sandwich, 0.0, effects.free, shared, none)
    # Under skewed errors, a symmetric law's centre is in general not the target.
    if lopsidedness := estimate.lopsidedness():
        rows, within = solution.fit.rows, Within(estimate.rows, levels)
        kept = rows.weighted(counts_of(~solution.gross), rows.precisions).rebased(
            solution.offsets, 1.0
        )
        step = estimate.procedure.observations.step / solution.unit
        fit = target_loss(estimate.procedure, kept, size / n_rows, step)
        gap = within.solved(fit, within.origin(), FINAL)[0]
        target = LevelCovariance(
            within.offset(fit, gap), effects.free, levels, shared, design.groups
        )
        doubt = Doubt(lopsidedness, Point(within.coefficients(gap), gap.effects), target)
    refits = estimate.inference()
    return LevelInference(sandwich, solution.unit, effects.free, shared, refits, doubt)
