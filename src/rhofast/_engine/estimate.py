"""From a checked table to an estimate, which can give its flags and its inference on demand."""

from math import sqrt
from typing import NamedTuple

import numpy as np

from rhofast._data import Table
from rhofast._data.validation import Flags, Floats, Indices, is_mapped
from rhofast._dispatch import core
from rhofast._engine import linear, tuning
from rhofast._engine.design import Design, make_design
from rhofast._engine.given import GivenFit
from rhofast._engine.inference import Inference, at_least, contrasts_of, infer
from rhofast._engine.linear import Linear, Target, alarm_cost
from rhofast._engine.linear_screen import EXACT
from rhofast._engine.objective import Fit, counts_of, residuals
from rhofast._engine.observations import Observations
from rhofast._engine.sandwich import sandwich
from rhofast._split import on_sample, summed
from rhofast.families._laws import GAUSSIAN, ErrorLaw, LogGamma


class Options(NamedTuple):
    """What a caller asked of a linear regression. A `target` or `laws` of None is "auto"."""

    target: Target | None = None
    laws: tuple[ErrorLaw, ...] | None = None
    skewed: bool = False
    screened: bool = True
    workers: int = 1
    selecting: bool = False  # models compete by their densities, which cannot describe an atom of y
    scale: float | None = None  # of the errors, if it is known

    def under(self, law: ErrorLaw) -> Options:
        """Return the options of a table that is to follow another's law, and may have no
        intercept."""
        return self._replace(laws=(law, GAUSSIAN) if isinstance(law, LogGamma) else (law,))


def _tail_signs(rows: core.Rows, offsets: Floats, flags: Flags, limit: float) -> tuple[float, int]:
    """Return the sum of the signs of the unflagged residuals past a limit, and their number."""
    errors = residuals(rows, offsets)[~flags]
    signs = np.sign(errors[np.abs(errors) >= limit])
    return float(signs.sum()), len(signs)


class LinearEstimate(NamedTuple):
    procedure: Linear
    rows: core.Rows
    solution: linear.LinearSolution
    stretch: Floats | float = 1.0  # from residuals to errors, for the levels of an absorbed factor

    @property
    def design(self) -> Design:
        return self.procedure.design

    @property
    def coefficients(self) -> Floats:
        return self.solution.coefficients

    @property
    def fit(self) -> Fit:
        return self.solution.fit

    @property
    def unit(self) -> float:
        """One pilot scale in the units of y, for a row of typical weight."""
        return self.solution.unit * float(self.design.spreads[-1])

    def parameters(self) -> Floats:
        """Return the parameters in the caller's units. Rounding dust in an exact fit is zero."""
        design, solution = self.design, self.solution
        params, noise = design.parameters(self.coefficients), design.rounding(self.coefficients)
        if solution.exact or solution.unit / solution.fit.precision < EXACT * noise:
            dust = np.abs(design.per_unit(noise * np.eye(self.rows.n_params))).sum(axis=0)
            params[np.abs(params) <= dust] = 0
        return params

    def flags(self) -> Flags:
        return self.solution.flags()

    def _move(self, index: Indices) -> Floats:
        """Return the change in the coefficients on some rows alone, in the pilot's unit."""
        procedure, rows, solution = self.procedure.take(index), self.rows.take(index), self.solution
        screening, reference = procedure.screen(rows), solution.coefficients
        # The sandwich already covers a convex fit, so measure only what the screen changes.
        if not procedure.adaptive:
            if np.array_equal(screening.gross, solution.gross[index]):
                return np.zeros(rows.n_params)
            reference = procedure.settle(
                screening._replace(gross=solution.gross[index])
            ).coefficients
        return (procedure.settle(screening).coefficients - reference) / solution.unit

    def lopsidedness(self) -> float:
        """Return, from 0 to 1, how plainly the errors are skewed, if a symmetric law won by
        itself."""
        solution, procedure = self.solution, self.procedure
        if not solution.adaptive or procedure.laws or isinstance(solution.law, LogGamma):
            return 0.0
        if solution.centring is not None:
            return 1.0
        flags = solution.flags()
        limit = np.quantile(np.abs(on_sample(solution).residuals()[~on_sample(flags)]), 0.75)
        excess, count = summed(_tail_signs, solution.fit.rows, solution.offsets, flags, limit)
        balance = excess**2 / count - alarm_cost(solution.sharpness)
        return float(np.clip(2 * balance / tuning.OFF_CENTRE - 0.5, 0, 1))

    def inference(self) -> Inference:
        solution, size = self.solution, self.rows.n_params
        if solution.exact:
            return Inference.plain(np.zeros((size, size)), np.ones(len(self.design.aliased)))
        contrasts = contrasts_of(self.design, size)
        # With only a few rows on its edges for each coefficient, a law's error goes as 1 / n.
        rows_each = min(self.rows.n_rows / size, self.design.support)
        edged = solution.sharpness > max(tuning.SHARP, rows_each / tuning.ROWS_EACH)
        local = sandwich(solution.fit, solution.centring, edged, contrasts, self.design.groups)
        covariance = local.covariance
        if isinstance(solution.fit, GivenFit) and self.procedure.scale is None:
            covariance = solution.fit.with_scale_error(covariance)
        # Under skewed errors, a symmetric law's centre is in general not the target.
        if lopsidedness := self.lopsidedness():
            kept = solution.fit.rows.weighted(
                counts_of(~solution.gross), solution.fit.rows.precisions
            )
            target = self.procedure.target_fit(kept, solution.origin, solution.unit)
            gap = target.coefficients - solution.offsets
            own = sandwich(target, None, False, contrasts, self.design.groups).covariance
            wide = at_least(covariance + np.outer(gap, gap), own)
            covariance = covariance + lopsidedness * (wide - covariance)
        local = local._replace(covariance=covariance)
        if edged or not self.procedure.adaptive:
            local = local._replace(linear=None)
        move = self._move if self.procedure.screened else None
        rate, uneven = 1.0 if edged else 0.5, self.procedure.linearised
        result = infer(self.rows, self.design, local, solution.gross, move, rate, uneven)
        return result.times(solution.unit)

    def errors(self) -> Floats:
        """Return the residuals of the rows that are not gross, as of a typical row, in y's
        units."""
        solution = self.solution
        values = solution.residuals() * (self.unit * sqrt(self.design.unit_weight) * self.stretch)
        if solution.scales is not None:
            values *= solution.scales.precisions(self.rows)
        return values[~solution.gross]


def linear_procedure(
    table: Table, options: Options, y: Floats | None = None, ordered: bool = False
) -> tuple[Linear, core.Rows]:
    """Lay out a table. If its response is the residuals of a curve, `y` is the curve's own.

    If `ordered`, the rows are in canonical order already.
    """
    design, rows = make_design(
        table.X,
        table.y,
        table.intercept,
        table.weights,
        is_mapped(table.X),
        ordered=ordered,
        workers=options.workers,
    )
    design = design._replace(groups=table.groups)
    laws = options.laws
    if laws and not rows.n_implicit:
        laws = tuple(law for law in laws if not isinstance(law, LogGamma))
        if not laws:
            raise ValueError(
                "errors has a skewed law, which needs an intercept and equal weights; "
                "choose a symmetric law."
            )
    observations = Observations.of(
        table.y if y is None else y, float(design.spreads[-1]), rows.spread(tuning.LAW_ROWS)
    )
    tied = observations.has_atom if options.selecting else observations.heaped
    target = options.target or ("mean" if tied else "median")
    # No density describes a y that is mostly one value.
    adaptive = not observations.heaped and (target == "median" or bool(laws) or options.skewed)
    return Linear(
        design, observations, target, adaptive, laws, options.skewed, options.screened,
        scale=options.scale,
    ), rows  # fmt: skip


def estimate(table: Table, options: Options) -> LinearEstimate:
    procedure, rows = linear_procedure(table, options)
    return LinearEstimate(procedure, rows, procedure.solve(rows))
