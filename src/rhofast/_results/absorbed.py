"""The results of regressions with an absorbed factor, which look as if it had been dummies."""

from dataclasses import dataclass, field
from functools import cached_property
from math import sqrt
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from rhofast._data import Table
from rhofast._data.validation import Flags, Floats, Indices, frozen, require_memory
from rhofast._engine.absorbed import generalised, linear
from rhofast._engine.absorbed.coding import Coding, Contrasts
from rhofast._engine.absorbed.covariance import Centred
from rhofast._engine.absorbed.inference import Effects, Errors, LevelInference
from rhofast._engine.absorbed.levels import Sorting
from rhofast._engine.estimate import LinearEstimate
from rhofast._engine.generalised_estimate import GeneralisedEstimate
from rhofast._engine.inference import Spread, covariance_root, t_quantile
from rhofast._engine.linear_screen import EXACT
from rhofast._results.common import read_level
from rhofast._results.glm import GeneralisedRegression
from rhofast._results.parametric import ParametricResult, parameter_fields
from rhofast._results.regression import Regression
from rhofast._results.regression_plot import Picture


class Absorption(NamedTuple):
    """What a result knows of its factor."""

    effects: Effects
    coding: Coding
    order: Indices  # of the fitted rows, which the estimate has sorted by level
    names: tuple[str, ...]  # of the other columns

    @classmethod
    def of(
        cls, estimate: LinearEstimate | GeneralisedEstimate, effects: Effects, table: Table,
        sorting: Sorting,
    ) -> Absorption:  # fmt: skip
        coded, design, names = table.encoder.coded, estimate.design, table.encoder.names
        assert coded is not None
        coding = Coding(design, effects.redundancy, coded, sorting.present, table.intercept)
        others = names[: coded.position] + names[coded.position + coded.n_dummies :]
        return cls(effects, coding, sorting.order, others)

    def values(
        self, contrasts: Contrasts, estimate: LinearEstimate | GeneralisedEstimate
    ) -> Floats:
        """Return some contrasts in units of the spread of y."""
        coefficients, design = estimate.coefficients.copy(), estimate.design
        coefficients[0] += design.centres[-1] / design.spreads[-1]
        return contrasts.values(coefficients, self.effects.values, self.coding.shared)


def absorbed_fields(
    estimate: LinearEstimate | GeneralisedEstimate, absorption: Absorption, table: Table
) -> dict[str, Any]:
    """Return the fields that differ from those of the fit to the other columns."""
    design, coding = estimate.design, absorption.coding
    values = absorption.values(coding.parameters, estimate)
    if isinstance(estimate, LinearEstimate) and estimate.solution.exact:
        values[np.abs(values) <= EXACT * design.rounding(estimate.coefficients)] = 0
    with np.errstate(over="ignore", invalid="ignore"):
        params = np.where(coding.aliased, np.nan, values * coding.units)
    return parameter_fields(params, coding.aliased, table) | {"_absorption": absorption}


@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedResult(ParametricResult):
    """No matrix with a row and a column for each level is made until it is asked for.

    The coordinates of a new row end in the code of its level.
    """

    _absorption: Absorption = field(repr=False)

    def __repr__(self) -> str:
        return super().__repr__().removeprefix("Absorbed")

    def _by_input_row[Array: NDArray[Any]](self, values: Array, filler: float) -> Array:
        unsorted = values.copy()
        unsorted[self._absorption.order] = values
        return super()._by_input_row(unsorted, filler)

    def _row_numbers(self) -> Indices:
        return super()._row_numbers()[self._absorption.order]

    def _leverages(self, index: Indices | None = None) -> Floats:
        effects, weights = self._absorption.effects, 1.0 * ~self._flags
        centred = Centred.of(self._estimate.rows, effects.free, effects.levels, weights)
        leverages = centred.leverages(effects.levels)
        return leverages if index is None else leverages[index]

    @cached_property
    def _level_inference(self) -> LevelInference:
        estimate, (effects, coding, *_) = self._estimate, self._absorption
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            if isinstance(estimate, LinearEstimate):
                return linear.level_inference(estimate, effects, coding.shared)
            return generalised.level_inference(estimate, effects, coding.shared)

    @cached_property
    def _parameter_errors(self) -> Errors:
        coding = self._absorption.coding
        with np.errstate(over="ignore", invalid="ignore"):
            errors = self._level_inference.errors(coding.parameters)
            return errors._replace(
                sizes=np.where(coding.aliased, np.nan, errors.sizes * coding.units)
            )

    @property
    def _standard_errors(self) -> Floats:
        return self._parameter_errors.sizes

    @property
    def _freedoms(self) -> Floats:
        return self._parameter_errors.freedom

    @property
    def _widened(self) -> bool:
        return self._parameter_errors.widened

    def _correlations(self, used: Flags) -> Floats:
        count, remedy = int(np.count_nonzero(used)), "use standard_errors, or test fewer terms"
        require_memory(64 * count**2, f"the covariance of {count} coefficients", remedy)
        return self._level_inference.correlations(self._absorption.coding.parameters.take(used))

    def _root_of(self, used: Flags) -> Floats:
        return self._standard_errors[used, None] * covariance_root(self._correlations(used))

    @cached_property
    def _spread(self) -> Spread:
        return Spread(self._root_of(np.ones(len(self.params), bool)), self._freedoms, self._widened)

    @cached_property
    def covariance(self) -> Floats:
        """The covariance matrix of `params`."""
        sizes = self._standard_errors
        return frozen(self._correlations(np.ones(len(sizes), bool)) * np.outer(sizes, sizes))

    def _working(self, matrix: Floats) -> Floats:
        coded = self._encoder.coded
        assert coded is not None
        z = super()._working(np.delete(matrix, coded.position, axis=1))
        z[np.isnan(matrix[:, coded.position])] = np.nan
        return np.column_stack([z, matrix[:, coded.position]])

    def _contrasts(self, z: Floats) -> Contrasts:
        coding = self._absorption.coding
        return coding.contrasts(z[:, :-1], coding.levels(z[:, -1]))

    def _line(self, z: Floats) -> Floats:
        values = self._absorption.values(self._contrasts(z), self._estimate)
        return values * self._estimate.design.spreads[-1]

    def _half_widths(self, z: Floats, level: float) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            errors = self._level_inference.errors(self._contrasts(z))
        freedom = float(np.median(self._freedoms[~self._absorption.coding.aliased]))
        return t_quantile(freedom, level) * errors.sizes * self._estimate.design.spreads[-1]


@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedRegression(AbsorbedResult, Regression):
    __doc__ = Regression.__doc__

    _estimate: LinearEstimate = field(repr=False)

    def _fitted_and_residuals(self) -> tuple[Floats, Floats]:
        (fitted, residuals), effects = super()._fitted_and_residuals(), self._absorption.effects
        shifts = effects.levels.each_row(effects.values * self._estimate.design.spreads[-1])
        return fitted + shifts, residuals

    def prediction_interval(
        self, X: Any, level: float = 0.95, *, weights: ArrayLike | None = None
    ) -> Floats:
        """Return an interval for a new observation that is no gross error, with shape (rows, 2).

        A weighted fit needs the new observations' `weights`.
        """
        level, z, estimate = read_level(level), self._coordinates(X), self._estimate
        roots, (effects, coding, *_) = (
            np.sqrt(self._new_weights(weights, X, len(z))),
            self._absorption,
        )
        sizes, design = 1 / roots, estimate.design
        if estimate.solution.scales is not None:
            relative = 1.0 if design.root_weights is None else roots / sqrt(design.unit_weight)
            sizes *= estimate.solution.scales.scales(z.T[estimate.rows.n_implicit : -1] * relative)
        if effects.noise is not None:
            sizes *= effects.noise[coding.levels(z[:, -1])]
        limits = np.outer(sizes, self._error_quantiles(level))
        widths = np.copysign(np.hypot(limits, self._half_widths(z, level)[:, None]), limits)
        return np.c_[self._line(z)] + widths

    @property
    def _design_names(self) -> tuple[str, ...]:
        return ("intercept", *self._absorption.names)

    def _description(self) -> list[str]:
        lines = super()._description()
        if self._absorption.effects.noise is not None and self._encoder.coded is not None:
            count = np.count_nonzero(self._absorption.effects.noise != 1)
            lines.append(
                f"           {count} levels of {self._encoder.coded.name} have scales of their own"
            )
        return lines

    def _picture(self) -> Picture:
        picture, effects = super()._picture(), self._absorption.effects
        if effects.noise is None:
            return picture
        return picture._replace(
            residuals=picture.residuals / effects.levels.each_row(effects.noise)
        )


@dataclass(frozen=True, eq=False, repr=False)
class AbsorbedGeneralisedRegression(AbsorbedResult, GeneralisedRegression):
    __doc__ = GeneralisedRegression.__doc__

    _estimate: GeneralisedEstimate = field(repr=False)
