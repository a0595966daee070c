"""What every regression's result has: its parameters, flags, intervals and summary."""

import re
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
lazy from matplotlib.figure import Figure
lazy from scipy.special import stdtr

from rhofast._data import Encoder, Table
from rhofast._data.validation import Flags, Floats, Indices, frozen, refuse
from rhofast._dispatch import core
from rhofast._engine.diagnostics import bend_p_value
from rhofast._engine.estimate import LinearEstimate
from rhofast._engine.generalised_estimate import GeneralisedEstimate
from rhofast._engine.inference import Inference, Spread, lengths, t_quantile
from rhofast._results.common import (
    by_input_row,
    estimate_header,
    estimate_row,
    named_values,
    outlier_line,
    read_level,
)
from rhofast._results.estimates import Estimates, EstimateTable
from rhofast._results.plotting import thinned
from rhofast._results.regression_plot import Picture, draw
from rhofast._results.text import Text, aligned_table

_NOTABLE = 0.001  # the p-value under which the summary reports a lack of fit
_SOUND_GROUPS = 20


def shared_fields(
    estimate: LinearEstimate | GeneralisedEstimate, table: Table, omit: bool
) -> dict[str, Any]:
    """Return the fields of `ParametricResult` that an estimate and its table give."""
    fields = parameter_fields(estimate.parameters(), estimate.design.aliased, table)
    return fields | {"_estimate": estimate, "_omit": omit}


def parameter_fields(params: Floats, lost: Flags, table: Table) -> dict[str, Any]:
    """Return the fields that name a table's parameters, of which some are `lost` to aliasing."""
    names = ("intercept",) * table.intercept + table.encoder.names
    aliased = tuple(names[j] for j in lost.nonzero()[0])
    if np.count_nonzero(np.isfinite(params)) + len(aliased) < len(params):
        raise OverflowError("a coefficient is too large for float64; rescale X or y.")
    return {
        "params": frozen(params), "names": names, "not_estimable": aliased,
        "_encoder": table.encoder, "_kept": table.kept, "_response_name": table.response_name,
    }  # fmt: skip


@dataclass(frozen=True, eq=False)
class ParametricResult(Estimates):
    """Flags and inference are computed when they are first asked for."""

    params: Floats
    names: tuple[str, ...]
    not_estimable: tuple[str, ...]
    target: str | float
    _estimate: LinearEstimate | GeneralisedEstimate = field(repr=False)
    _encoder: Encoder = field(repr=False)
    _kept: Flags | None = field(repr=False)
    _omit: bool = field(repr=False)
    _response_name: str = field(repr=False)

    def __repr__(self) -> str:
        pairs = named_values(self.names, self.params)
        return f"{type(self).__name__}({pairs}; target={self.target}, errors={self._law_name})"

    @property
    def _law_name(self) -> str:
        raise NotImplementedError

    @property
    def n_samples(self) -> int:
        """The number of rows fitted."""
        return self._estimate.rows.n_rows

    @cached_property
    def _flags(self) -> Flags:
        return self._estimate.flags()

    def _by_input_row[Array: NDArray[Any]](self, values: Array, filler: float) -> Array:
        return by_input_row(values, self._kept, filler)

    @cached_property
    def outliers(self) -> Flags:
        """For each input row, whether it was set aside or discounted. Omitted rows are False."""
        return self._by_input_row(self._flags, False)

    def _fitted_and_residuals(self) -> tuple[Floats, Floats]:
        raise NotImplementedError

    @cached_property
    def fitted(self) -> Floats:
        """The fit at each input row, flagged ones included. Omitted rows are NaN."""
        return self._by_input_row(self._fitted_and_residuals()[0], np.nan)

    @cached_property
    def residuals(self) -> Floats:
        """y minus the fit, for each input row. Omitted rows are NaN; sizes stop at 1e100 scales."""
        return self._by_input_row(self._fitted_and_residuals()[1], np.nan)

    @cached_property
    def _inference(self) -> Inference:
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            return self._estimate.inference()

    @cached_property
    def _spread(self) -> Spread:
        design = self._estimate.design
        with np.errstate(over="ignore", invalid="ignore"):
            result = self._inference.of(
                lambda root: design.per_unit(root.T.copy()).T, self._inference.freedom
            )
        result.root[design.aliased] = np.nan
        return result

    @property
    def _widened(self) -> bool:
        return self._spread.widened

    @cached_property
    def covariance(self) -> Floats:
        """The covariance matrix of `params`."""
        return frozen(self._spread.root @ self._spread.root.T)

    @cached_property
    def standard_errors(self) -> Floats:
        """Standard errors of the whole procedure, which need no law and no equal variances."""
        return frozen(self._standard_errors)

    @cached_property
    def p_values(self) -> Floats:
        """Two-sided p-values for each coefficient being zero, which agree with the intervals."""
        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(self.params == 0, 0, np.abs(self.params) / self.standard_errors)
        return frozen(2 * stdtr(self._freedoms, -ratios))

    def confidence_interval(self, level: float = 0.95) -> Floats:
        """Return the lower and upper limit of each coefficient, with shape (k, 2)."""
        half = t_quantile(self._freedoms, read_level(level)) * self.standard_errors
        return self.params[:, None] + np.outer(half, [-1, 1])

    def table(self, level: float = 0.95) -> EstimateTable:
        """Return each coefficient's name, estimate, standard error, limits and p-value."""
        return EstimateTable(super().table(level), p_value=self.p_values.copy())

    @property
    def _n_units(self) -> float:
        groups = self._estimate.design.groups
        return max(self.n_samples - len(self.params), 1) if groups is None else int(groups.max())

    @property
    def _terms(self) -> dict[str, list[int]]:
        first = len(self.names) - len(self._encoder.names)
        if self.names[first:] != self._encoder.names:  # as for a curve, which has no columns
            return {}
        terms = {name: [first + j for j in own] for name, own in self._encoder.terms.items()}
        # A formula's C(site) answers to site as well.
        bare = {re.sub(r"\bC\((\w+)[^:]*\)", r"\1", name): own for name, own in terms.items()}
        return bare | terms

    def _matrix(self, X: Any) -> Floats:
        """Return the design of new rows: the derivatives of their predictor in the parameters."""
        return self._encoder.transform(X, self._omit)

    def _coordinates(self, X: Any) -> Floats:
        return self._working(self._matrix(X))

    def _working(self, matrix: Floats) -> Floats:
        design = self._estimate.design
        if design.constant is not None:
            j, value = design.constant
            remedy = f"column {j} is the intercept, and must be {value:g} as in the fit"
            refuse(np.abs(matrix[:, j] - value) > 0, "X", "unexpected", remedy)
        with np.errstate(over="ignore", invalid="ignore"):
            z = design.coordinates(matrix)
        overflowing = ~np.isfinite(z) & ~np.isnan(matrix).any(axis=1, keepdims=True)
        refuse(overflowing, "X", "overflowing", "rescale X")
        return z

    def _line(self, z: Floats) -> Floats:
        design = self._estimate.design
        return design.centres[-1] + design.spreads[-1] * (z @ self._estimate.coefficients)

    @property
    def _typical_freedom(self) -> float:
        """The degrees of freedom of a quantity that depends on all the coefficients."""
        return float(np.median(self._inference.freedom[~self._estimate.design.aliased]))

    def _half_widths(self, z: Floats, level: float) -> Floats:
        spread = self._inference.of(lambda root: z @ root, self._typical_freedom)
        return spread.half_widths(level) * self._estimate.design.spreads[-1]

    def _title(self) -> str:
        return f"Regression of the {self.target} of {self._response_name}"

    def _description(self) -> list[str]:
        """Return the summary's lines on the law."""
        raise NotImplementedError

    def _misfits(self) -> list[str]:
        """Return the ways in which the model plainly does not fit."""
        p_value = bend_p_value(self._estimate.fit, self._estimate.coefficients)
        bent = f"the residuals bend with the fitted value (p = {p_value:.1g})"
        return [bent] * (p_value < _NOTABLE)

    def _notes(self, level: float) -> list[str]:
        """Return what a subclass adds to the end of the summary."""
        return []

    def _total_line(self) -> list[str]:
        """Compare the totals, if y is an amount that has one."""
        fitted, residuals = self._fitted_and_residuals()
        observed, kept = fitted + residuals, ~self._flags
        if observed[kept].min() < -1e-9 * observed[kept].max() or not observed[kept].sum() > 0:
            return []
        line = f"Total:     fitted over observed, {fitted[kept].sum() / observed[kept].sum():.3f}"
        if not kept.all():
            line += f" without the flagged rows, and {fitted.sum() / observed.sum():.3g} with them"
        return [line]

    def _fit_line(self) -> list[str]:
        fitted, residuals = (one[~self._flags] for one in self._fitted_and_residuals())
        observed = fitted + residuals
        total, left = lengths(np.array([one - one.mean() for one in (observed, residuals)]))
        if not total > 1e-12 * np.abs(observed).max() or not np.isfinite(left):
            return []
        rows = " on the unflagged rows" * bool(self._flags.any())
        return [f"Fit:       explains {1 - (left / total) ** 2:.1%} of the variance{rows}"]

    def _interval_line(self) -> str:
        groups = self._estimate.design.groups
        line = "Intervals: allow for unequal variances"
        if groups is not None:
            count = groups.max() + 1
            line += f", and for dependence within {count} groups"
            line += f" (unsure with under {_SOUND_GROUPS})" * int(count < _SOUND_GROUPS)
        return line + "; widened by refits" * self._widened

    def _leverages(self, index: Indices | None = None) -> Floats:
        """Return the leverage of some rows, or of all, against the unflagged ones."""
        rows = self._estimate.rows
        asked = rows if index is None else rows.take(index)
        return core.leverages(rows.weighted(~self._flags), asked)

    def _reason_lines(self) -> list[str]:
        """Say why rows were flagged."""
        estimate, flags = self._estimate, self._flags
        if not flags.any():
            return []
        gross = flags & estimate.solution.gross
        leverages = self._leverages()
        remote = gross & (leverages > 2 * leverages[~flags].max(initial=0))
        reasons = {
            "set aside, far out in X and against the trend of the rest": remote,
            f"set aside, with {self._response_name} detached from the rest": gross & ~remote,
            "discounted, far in the tail of the errors": flags & ~gross,
        }
        return [f"           {rows.sum()} {why}" for why, rows in reasons.items() if rows.any()]

    def _coefficient_table(self, level: float) -> str:
        table, limits = [[*estimate_header(level), "p"]], self.confidence_interval(level)
        lost = set(self.not_estimable)
        for j, name in enumerate(self.names):
            if name in lost:
                table.append([name, "not estimable", "", "", "", ""])
                continue
            error, p_value = self.standard_errors[j], self.p_values[j]
            shown = "" if not error else "<0.001" if p_value < 0.001 else f"{p_value:.3f}"
            table.append([*estimate_row(name, self.params[j], error, limits[j]), shown])
        return aligned_table(table)

    def summary(self, level: float = 0.95) -> str:
        """Return what is estimated, the coefficients, the flagged rows and any lack of fit."""
        level, omitted = read_level(level), len(self.outliers) - self.n_samples
        title = f"{self._title()}, on {self.n_samples} rows" + f" ({omitted} omitted)" * bool(
            omitted
        )
        lines = [title, "", self._coefficient_table(level), "", *self._description()]
        with np.errstate(all="ignore"):
            lines += [*self._fit_line(), *self._total_line(), self._interval_line()]
            lines += [outlier_line(self.outliers), *self._reason_lines()]
            lines += [*(f"Lack of fit: {one}" for one in self._misfits())]
        return Text("\n".join(lines + self._notes(level)))

    def _picture(self) -> Picture:
        raise NotImplementedError

    def plot(self) -> Figure:
        """Draw the fit, residuals against leverage, and a Q-Q plot. Needs the `plot` extra."""
        return self._draw(self._picture())

    def _draw(self, picture: Picture) -> Figure:
        shown = thinned(self._flags)
        leverages, numbers = self._leverages(shown), self._row_numbers()[shown]
        return draw(picture, self._flags, shown, leverages, numbers, self._response_name)

    def _row_numbers(self) -> Indices:
        """Return the place in the input of each fitted row."""
        return np.arange(self.n_samples) if self._kept is None else np.flatnonzero(self._kept)
