"""A regression quantile: the median's screen, and then the tilted absolute loss on the other rows.

The loss has a rounded corner, so that Newton's method applies. A wide corner would bias a quantile
in a tail, so it is narrowed in steps until the fit is that of Koenker and Bassett (1978).
"""

from math import exp, pi, sqrt

import numpy as np
lazy from scipy.special import ndtri

from rhofast._data import Table
from rhofast._data.validation import TINY, Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.estimate import LinearEstimate, Options, linear_procedure
from rhofast._engine.inference import Inference, contrasts_of, infer
from rhofast._engine.linear import Linear, LinearSolution
from rhofast._engine.linear_screen import Screening, standardised
from rhofast._engine.objective import BLOCK_ROWS, Fit, predictor, residuals
from rhofast._engine.pilot import sample_for
from rhofast._engine.sandwich import sandwich
from rhofast._threads import spans
from rhofast.families._laws import LAPLACE

_NARROWING = 3.0  # of the corner at each step: little enough for a few Newton steps to follow
_MOST_STEPS = 14  # to a millionth of the scale, where tied rows never leave the corner
# A corner that holds this share of n τ (1 - τ) rows moves the fit by about 0.05 standard errors.
_IN_CORNER = 0.02
_SHOULDER = 10.0  # widths of the corner, within which a row's score is still off by 0.5%
_LONG = 3  # samples' worth of rows, from which only a band of them is fitted
_POOL = 1e3  # pilot scales from the fit, at which the rows outside that band are pooled
_MOST_REPAIRS = 3  # of a band that a few rows have crossed, before it is doubled
_LEAST_WINDOW = 8.0  # rows, on which the density at the quantile is estimated


def _counted[Values: (Floats, Flags)](rows: core.Rows, values: Values) -> Values:
    return values if rows.counts is None else values[rows.counts > 0]


def _errors(fit: Fit) -> Floats:
    return standardised(fit.rows, residuals(fit.rows, fit.coefficients))


def _narrower(fit: Fit) -> Fit:
    return fit._replace(theta=fit.theta * _NARROWING)


def _narrowed(fit: Fit, in_corner: float) -> Fit:
    """Narrow the corner, which is one over the fit's precision, until it holds so many rows."""
    for step in range(_MOST_STEPS):
        fit = _narrower(fit).solved(tuning.TOLERANCE / 10)
        sizes = np.abs(_counted(fit.rows, _errors(fit))) * fit.precision
        # The exact fit passes through one row for each coefficient, and others may be near.
        near = np.count_nonzero(sizes < _SHOULDER) - fit.rows.n_params
        if step and 0 <= near <= _SHOULDER * in_corner:
            break
    return fit


def _pooled(fit: Fit, sides: Floats) -> core.Rows:
    """Return the rows of side 0, and one far row for all those of each other side, where the loss
    is linear."""
    rows = fit.rows
    weights = np.array([sides < 0, sides > 0], float)
    if rows.counts is not None:
        weights *= rows.counts > 0
    totals = np.maximum(weights.sum(axis=1), TINY)
    blocks = spans(rows.n_rows, BLOCK_ROWS)
    means = sum(rows.columns(span) @ weights[:, span].T for span in blocks) / totals
    order = rows.spread(rows.n_rows)
    band = rows.take(np.concatenate([order[:2], order[(sides == 0)[order]]]))
    band.data[:, :2] = means
    band.response[:2] = predictor(band, fit.coefficients)[:2] + np.array([-_POOL, _POOL])
    counts, precisions = (
        np.ones(band.n_rows) if one is None else one for one in (band.counts, band.precisions)
    )
    counts[:2], precisions[:2] = totals, 1.0
    return band.weighted(counts, precisions)


def _narrowed_in_band(start: Fit, level: float, count: int, in_corner: float) -> Fit:
    """Narrow a long table's fit on the rows near it, as Portnoy and Koenker (1997) do. If no other
    row has crossed the result, it is the fit to all of them."""
    rows, errors = start.rows, _errors(start)
    probes = np.sort(_counted(rows, errors))
    count = max(count, round(sqrt(rows.n_params) * rows.n_rows ** (2 / 3)))
    while 2 * count < rows.n_rows:
        ranks = (level + np.array([-0.5, 0.5]) * count / rows.n_rows).clip(0, 1)
        places = (ranks * (len(probes) - 1)).astype(np.intp)
        low, high = probes[places]
        sides = (errors > high) * 1.0 - (errors < low)
        for _ in range(_MOST_REPAIRS):
            fit = _narrowed(start._replace(rows=_pooled(start, sides)), in_corner)
            fit = fit._replace(rows=rows)
            crossed = sides * _errors(fit) < 0
            if not _counted(rows, crossed).any():
                return fit
            if np.count_nonzero(crossed) > count / 4:
                break
            sides[crossed] = 0
        count *= 2
    return _narrowed(start, in_corner)


class Quantile(Linear):
    """The procedure whose `target` is a number."""

    def screen(self, rows: core.Rows) -> Screening:
        """Screen about the centre, so that every quantile describes the same rows."""
        centre = Linear(*self)._replace(target="mean" if self.observations.heaped else "median")
        return centre.screen(rows)

    def settle(self, screening: Screening) -> LinearSolution:
        return super().settle(screening)._replace(law=LAPLACE)

    def target_fit(self, rows: core.Rows, origin: Floats, unit: float) -> Fit:
        level = float(self.target)
        if rows.precisions is not None:  # a precision sets the corner's width, not the row's weight
            counts = 1.0 if rows.counts is None else rows.counts
            rows = rows.weighted(counts / rows.precisions, rows.precisions)
        sample = rows.take(sample_for(rows, self.design, tuning.PILOT_ROWS))
        # Newton's method needs curvature at the start, so the first corner is wide enough to reach
        # from the pilot to the quantile, however long the tail.
        errors = _counted(sample, standardised(sample, sample.response))
        width = max(1.0, abs(float(np.quantile(errors, level))))
        kernel = (core.TILTED, 2 * level - 1, 1.0, 0.0)
        fit = Fit.at(sample, kernel, np.zeros(rows.n_params), width).solved()
        # On few rows the loss can be nearly flat between two fits, and one row in the corner could
        # decide between them. So a short table's corner is emptied.
        in_corner = max(_IN_CORNER * rows.n_rows * level * (1 - level) - 1, 0)
        if rows.n_rows < _LONG * sample.n_rows:
            return _narrowed(fit._replace(rows=rows), in_corner)
        # One Newton step on all the rows comes near enough to choose the band. No gain can
        # exceed this tolerance, so the climb stops after that step.
        fit = _narrower(fit).solved()._replace(rows=rows).solved(tolerance=rows.n_rows)
        return _narrowed_in_band(_narrower(fit), level, sample.n_rows, in_corner)


def _bandwidth(level: float, n_rows: int) -> float:
    """Return the share of rows on each side of a quantile that best gives its density for a 95%
    interval: Hall and Sheather (1988)."""
    z = float(ndtri(level))
    density = exp(-z * z / 2) / sqrt(2 * pi)
    return float((1.5 * (1.96 * density) ** 2 / (2 * z * z + 1) / n_rows) ** (1 / 3))


class Windowed(Fit):
    """A quantile's fit as the sandwich needs it: the curvature at the corner is the density of the
    errors there, which a window estimates, as in Powell (1991).

    The kernel holds the tilt and the window's two ends.
    """

    def terms(self, count: int, span: slice) -> Floats:
        rows, (_, tilt, low, high) = self.rows, self.kernel
        errors = _errors(self)[span]
        shares = np.ones(len(errors)) if rows.counts is None else rows.counts[span]
        precisions = 1.0 if rows.precisions is None else rows.precisions[span]
        scores = shares * precisions * (np.where(errors > 0, 1.0, -1.0) + tilt)
        inside = (errors >= low) & (errors <= high)
        curvatures = shares * precisions**2 * inside * 2 / (high - low)
        return np.array([-scores * errors, shares, scores, curvatures])[:count]


class QuantileEstimate(LinearEstimate):
    def _windowed(self) -> tuple[Windowed, float]:
        """Return the fit with its window, and the number of rows in that."""
        solution, level = self.solution, float(self.procedure.target)
        rows, size = solution.fit.rows, self.rows.n_params
        errors = _counted(rows, standardised(rows, solution.residuals()))
        # The rows that the fit passes through say nothing of the density.
        others = errors[np.abs(errors).argpartition(min(size, len(errors) - 1))[size - 1 :]]
        reach = max(_bandwidth(level, len(others)), _LEAST_WINDOW / 2 / len(others))
        low, high = np.quantile(others, np.clip([level - reach, level + reach], 0, 1))
        blur = tuning.BLUR * self.procedure.observations.step / solution.unit
        blur = max(blur, 1 / solution.fit.precision)
        low, high = min(low, -blur), max(high, blur)
        count = max(int(np.count_nonzero((others >= low) & (others <= high))), 1)
        kernel = (core.TILTED, 2 * level - 1, float(low), float(high))
        return Windowed(*Fit.at(rows, kernel, solution.offsets)), count

    def _move(self, index: Indices) -> Floats:
        """Return the whole change in the coefficients on some rows, and not only the screen's."""
        refit = self.procedure.take(index).solve(self.rows.take(index))
        return (refit.coefficients - self.coefficients) / self.solution.unit

    def inference(self) -> Inference:
        solution, design, size = self.solution, self.design, self.rows.n_params
        if solution.exact:
            return super().inference()
        fit, count = self._windowed()
        local = sandwich(fit, None, False, contrasts_of(design, size), design.groups)
        # The variance goes as the inverse square of the window's count, so it has half as many
        # degrees of freedom as that count.
        freedom = np.minimum(local.freedom, max(count / 2, 3.0))
        local = local._replace(freedom=freedom, linear=None)
        # One window serves all the rows, so it overstates the density at a few far rows whose
        # errors are wider. The refits need no density, and count wherever they scatter more.
        result = infer(self.rows, design, local, solution.gross, self._move, excess=1.0)
        return result.times(solution.unit)


def estimate_quantile(table: Table, options: Options) -> QuantileEstimate:
    linear, rows = linear_procedure(table, options)
    procedure = Quantile(*linear)
    return QuantileEstimate(procedure, rows, procedure.solve(rows))
