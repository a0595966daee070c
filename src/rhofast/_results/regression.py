"""The results of regressions with an additive error."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import sqrt
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rhofast._data import Table
from rhofast._data.rows import read_column, require_aligned
from rhofast._data.validation import Floats, refuse, require_finite
from rhofast._engine.estimate import LinearEstimate
from rhofast._engine.inference import t_quantile
from rhofast._engine.objective import predictor
from rhofast._results.common import read_level
from rhofast._results.parametric import ParametricResult, shared_fields
from rhofast._results.regression_plot import Picture
from rhofast.families._given import GivenLaw
from rhofast.families._laws import GAUSSIAN, ErrorLaw, special
from rhofast.families._reference import GAUSSIAN_MAD


@lru_cache(maxsize=256)
def _quartile_scale(law: ErrorLaw) -> float:
    if law == GAUSSIAN:
        return sqrt(0.5)
    low, high = law.ppf([0.25, 0.75])
    return float(high - low) / (2 * GAUSSIAN_MAD)


@dataclass(frozen=True, eq=False, repr=False)
class AdditiveResult(ParametricResult):
    """The fit of y = some function + error."""

    errors: ErrorLaw
    upsilon: float
    net: tuple[ErrorLaw, ...]
    _estimate: LinearEstimate = field(repr=False)
    _weighted: bool = field(repr=False)

    @classmethod
    def build(cls, estimate: LinearEstimate, table: Table, omit: bool, **fields: Any) -> Self:
        """`fields` are those of a subclass, and may replace the others."""
        outcome = estimate.solution.outcome
        own: dict[str, Any] = {
            "target": "location" if estimate.solution.astray else estimate.procedure.target,
            "errors": estimate.solution.law,
            "upsilon": outcome.upsilon if outcome else 0.0, "net": outcome.net if outcome else (),
            "_weighted": table.weights is not None,
        }  # fmt: skip
        return cls(**shared_fields(estimate, table, omit) | own | fields)

    @property
    def _law_name(self) -> str:
        return str(self.errors)

    @cached_property
    def scale(self) -> float:
        """The errors' interquartile range over 1.349 or, after least squares, their deviation."""
        estimate = self._estimate
        if estimate.solution.adaptive:
            unit = estimate.unit * sqrt(estimate.design.unit_weight)
            return unit / estimate.fit.precision * _quartile_scale(self.errors)
        errors = estimate.errors()
        if self.target == "mean":
            return float(np.hypot.reduce(errors)) / sqrt(
                max(len(errors) - estimate.rows.n_params, 1)
            )
        return float(np.ptp(np.quantile(errors, [0.25, 0.75]))) / (2 * GAUSSIAN_MAD)

    @property
    def law_scale(self) -> float:
        """The factor that takes the standard form of `errors` to the errors of unit weight."""
        return self.scale / _quartile_scale(self.errors)

    def _fitted_and_residuals(self) -> tuple[Floats, Floats]:
        estimate, design = self._estimate, self._estimate.design
        line = predictor(estimate.rows, estimate.coefficients) / design.roots
        residuals = estimate.solution.residuals() / design.roots * estimate.unit
        return design.centres[-1] + design.spreads[-1] * line, residuals

    def predict(self, X: Any) -> Floats:
        """Return the fitted value at each row of X. A frame's columns are matched by name."""
        return self._line(self._coordinates(X))

    def mean_interval(self, X: Any, level: float = 0.95) -> Floats:
        """Return a confidence interval for `predict(X)` at each row, with shape (rows, 2)."""
        level, z = read_level(level), self._coordinates(X)
        return np.c_[self.predict(X)] + np.outer(self._half_widths(z, level), [-1, 1])

    def _new_weights(self, weights: ArrayLike | None, X: Any, n_rows: int) -> Floats:
        if weights is None and self._weighted:
            raise ValueError("weights is missing; a weighted fit needs one for each new row.")
        require_aligned(X=X, weights=weights)
        values = read_column(1.0 if weights is None else weights, "weights", X, n_rows)
        require_finite(values, "weights")
        refuse(values <= 0, "weights", "nonpositive", "a new row's weight must be positive")
        return values

    def _law_quantiles(self, ranks: Floats) -> Floats:
        """Return the law's quantiles of the error of a typical row, as measured from the fit."""
        centre = 0.0 if isinstance(self.errors, GivenLaw) else self.errors.ppf(0.5)
        return (self.errors.ppf(ranks) - centre) * self.law_scale

    def _error_quantiles(self, level: float) -> Floats:
        """Return the errors' central interval: the residuals' own, widened by the law's if there
        are too few of them for the level."""
        errors, tails = self._estimate.errors(), np.array([1 - level, 1 + level]) / 2
        spare = max(len(errors) - self._estimate.rows.n_params, 1)
        limits = np.quantile(errors, tails, method="weibull")
        # Fitting shrinks the residuals, but not under a law with an edge, which they still reach.
        if not self._estimate.solution.sharpness:
            limits *= sqrt(len(errors) / spare)
        if len(errors) * tails[0] < 1:
            by_law = self._law_quantiles(tails)
            by_law *= t_quantile(spare, level) / t_quantile(np.inf, level)
            limits = np.array([min(limits[0], by_law[0]), max(limits[1], by_law[1])])
        return limits

    def prediction_interval(
        self, X: Any, level: float = 0.95, *, weights: ArrayLike | None = None
    ) -> Floats:
        """Return an interval for a new observation that is no gross error, with shape (rows, 2).

        A weighted fit needs the new observations' `weights`.
        """
        level, z, estimate = read_level(level), self._coordinates(X), self._estimate
        roots = np.sqrt(self._new_weights(weights, X, len(z)))
        sizes, design = 1 / roots, estimate.design
        if estimate.solution.scales is not None:
            relative = 1.0 if design.root_weights is None else roots / sqrt(design.unit_weight)
            sizes *= estimate.solution.scales.scales(z.T[estimate.rows.n_implicit :] * relative)
        limits = np.outer(sizes, self._error_quantiles(level))
        widths = np.copysign(np.hypot(limits, self._half_widths(z, level)[:, None]), limits)
        return np.c_[self.predict(X)] + widths

    def _loss_name(self) -> str:
        return "squares" if self.target == "mean" else "absolute deviations"

    @property
    def _design_names(self) -> tuple[str, ...]:
        """The names of the coefficients that have a column in the design."""
        return self.names

    def _description(self) -> list[str]:
        estimate, solution = self._estimate, self._estimate.solution
        if solution.exact:
            return ["Errors:    none; the fit is exact on every row that is not flagged"]
        if solution.adaptive:
            count = len(self.net)
            chosen = f"; the best of {count} candidates" * (count > 1)
            lines = [f"Errors:    {self.errors}, scale {self.scale:.4g}{chosen}"]
        else:
            loss = self._loss_name()
            lines = [f"Errors:    no law assumed, scale {self.scale:.4g}; fitted by least {loss}"]
        if solution.scales is not None:
            design = estimate.design
            names = self._design_names
            columns = names[len(names) + 1 - len(design.centres) :]
            stored = ["the weights"] * (design.intercept and not estimate.rows.n_implicit)
            stored += [columns[j] for j in design.stored_columns()]
            causes = dict.fromkeys(stored[j % len(stored)] for j in solution.scales.chosen)
            lines.insert(1, f"           at a typical row; it varies with {', '.join(causes)}")
        return lines

    def _picture(self) -> Picture:
        estimate = self._estimate
        (fitted, residuals), design = self._fitted_and_residuals(), estimate.design
        scaled = residuals * design.roots * sqrt(design.unit_weight)
        if estimate.solution.scales is not None:
            scaled *= estimate.solution.scales.precisions(estimate.rows)
        return Picture(fitted, fitted + residuals, scaled, self.scale, *self._reference_law())

    def _reference_law(self) -> tuple[Callable[[Floats], Floats], str]:
        """Return the quantiles that the Q-Q plot holds the residuals against, and their name."""
        if self._estimate.solution.adaptive or self.errors == GAUSSIAN:
            return self._law_quantiles, str(self.errors)
        # A median or a quantile was fitted with no law, so `errors` only names its loss.
        centre = np.median(self._estimate.errors())
        return lambda ranks: centre + self.scale * special().ndtri(ranks), "the normal law"


@dataclass(frozen=True, eq=False, repr=False)
class Regression(AdditiveResult):
    """A fitted linear model. For inference and plots it keeps a copy of the data, or their file.

    Attributes
    ----------
    params : ndarray
        The coefficients, intercept first. One that is not estimable is NaN.
    names : tuple of str
        Their names.
    not_estimable : tuple of str
        The columns that are zero or combinations of earlier ones.
    target : str or float
        What the fit estimates: the "median", "mean" or a quantile of y, gross errors aside. It is
        the law's own "location" if you chose a law whose slopes differ from those.
    errors : rhofast.families.ErrorLaw
        The law whose loss was fitted. If no law earned its place, it is the target's own:
        Laplace's for the median, and the Gaussian for the mean.
    upsilon : float
        The Υ over `net` of the law that won. Zero means that none there beats it.
    net : tuple of rhofast.families.ErrorLaw
        The error laws that competed within this model, in no order.
    """

    def _picture(self) -> Picture:
        picture, rows, design = super()._picture(), self._estimate.rows, self._estimate.design
        if len(self._encoder.names) != 1 or design.mixing is not None:
            return picture

        def band(grid: Floats) -> tuple[Floats, Floats]:
            along = design.coordinates(grid[:, None])
            line = self._line(along)
            return line, line[:, None] + np.outer(self._half_widths(along, 0.95), [-1, 1])

        x = design.centres[0] + design.spreads[0] * rows.columns(slice(None))[-1] / design.roots
        return picture._replace(x=x, label=self._encoder.names[0], band=band)
