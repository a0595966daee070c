"""A regression quantile: the median's screen, and then the tilted absolute loss on the other rows.

The loss has a rounded corner, so that Newton's method applies. A wide corner would bias a quantile
in a tail, so it is narrowed in steps until the fit is that of Koenker and Bassett (1978).
"""

from math import exp, pi, sqrt

import numpy as np
lazy from scipy.special import ndtri

from rhofast._data import Table
from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.estimate import LinearEstimate, Options, linear_procedure
from rhofast._engine.inference import Inference, contrasts_of, infer
from rhofast._engine.linear import Linear, Solution
from rhofast._engine.linear_screen import Screening, standardised
from rhofast._engine.objective import Fit, residuals
from rhofast._engine.pilot import sample_for
from rhofast._engine.sandwich import sandwich
from rhofast.families._laws import LAPLACE

_NARROWING = 3.0  # of the corner at each step: little enough for a few Newton steps to follow
_MOST_STEPS = 14  # to a millionth of the scale, where tied rows never leave the corner
# A corner that holds this share of n τ (1 - τ) rows moves the fit by about 0.05 standard errors.
_IN_CORNER = 0.02
_LEAST_WINDOW = 8.0  # rows, on which the density at the quantile is estimated


def _counted(rows: core.Rows, values: Floats) -> Floats:
    return values if rows.counts is None else values[rows.counts > 0]


class Quantile(Linear):
    """The procedure whose `target` is a number."""

    def screen(self, rows: core.Rows) -> Screening:
        """Gross errors are judged from the centre, so every quantile is one of the same rows."""
        centre = Linear(*self)._replace(target="mean" if self.observations.heaped else "median")
        return centre.screen(rows)

    def settle(self, screening: Screening) -> Solution:
        return super().settle(screening)._replace(law=LAPLACE)

    def target_fit(self, rows: core.Rows, origin: Floats, unit: float) -> Fit:
        level, coefficients = float(self.target), np.zeros(rows.n_params)
        if rows.precisions is not None:  # each row's corner has its own width, and no more weight
            counts = 1.0 if rows.counts is None else rows.counts
            rows = rows.weighted(counts / rows.precisions, rows.precisions)
        sample = rows.take(sample_for(rows, self.design, tuning.PILOT_ROWS))
        # The pilot's unit says little of a long tail, so the first corner reaches the quantile.
        errors = _counted(sample, standardised(sample, sample.response))
        width = max(1.0, abs(float(np.quantile(errors, level))))
        information = rows.n_rows * level * (1 - level)
        for step in range(_MOST_STEPS):
            # The first corner only brings the fit near, and a sample does as well.
            part, kernel = rows if step else sample, (core.TILTED, 2 * level - 1, 1.0, 0.0)
            fit = Fit.at(part, kernel, coefficients, width).solved(tuning.TOLERANCE / 10)
            coefficients = fit.coefficients
            sizes = np.abs(_counted(part, standardised(part, residuals(part, coefficients))))
            # The exact fit passes through one row for each coefficient, which have no others near.
            near = np.count_nonzero(sizes < width * _NARROWING) - rows.n_params
            if step > 2 and near <= _NARROWING * _IN_CORNER * information:
                break
            width /= _NARROWING
        return fit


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
        errors = standardised(rows, residuals(rows, self.coefficients))[span]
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

    def inference(self) -> Inference:
        solution, design, size = self.solution, self.design, self.rows.n_params
        if solution.exact:
            return super().inference()
        fit, count = self._windowed()
        local = sandwich(fit, None, False, contrasts_of(design, size), design.groups)
        # The window also holds the rows that the fit passes through. A variance goes as the inverse
        # square of the count of the others, which is worth half as many degrees of freedom.
        local = local._replace(
            covariance=local.covariance * (1 + size / count),
            freedom=np.minimum(local.freedom, max(count / 2, 3.0)), linear=None,
        )  # fmt: skip
        move = self._move if self.procedure.screened else None
        return infer(self.rows, design, local, solution.gross, move).times(solution.unit)


def estimate_quantile(table: Table, options: Options) -> QuantileEstimate:
    linear, rows = linear_procedure(table, options)
    procedure = Quantile(*linear)
    return QuantileEstimate(procedure, rows, procedure.solve(rows))
