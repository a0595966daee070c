"""The result of `regress`. Flags and inference are computed when first asked for."""

from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from math import sqrt
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rhofast._data import Encoder, Table
from rhofast._data.rows import read_column, require_aligned
from rhofast._data.validation import Flags, Floats, frozen, refuse, require_finite
from rhofast._engine import inference, tuning
from rhofast._engine.estimate import Estimate
from rhofast._engine.residuals import flag_outliers
from rhofast._results.common import Frozen, by_input_row, named_values, read_level
from rhofast.families._laws import GAUSSIAN, ErrorLaw
from rhofast.families._reference import GAUSSIAN_MAD

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from rhofast._results.regression_plot import Picture


@lru_cache(maxsize=256)
def _quartile_scale(law: ErrorLaw) -> float:
    if law == GAUSSIAN:
        return sqrt(0.5)
    low, high = law.ppf([0.25, 0.75])
    return float(high - low) / (2 * GAUSSIAN_MAD)


@dataclass(frozen=True, eq=False)
class Regression(Frozen):
    """A fitted linear model. For inference and plots it keeps a copy of the data, or their file.

    Attributes
    ----------
    params : ndarray
        The coefficients, intercept first. One that is not estimable is NaN.
    names : tuple of str
        Their names.
    not_estimable : tuple of str
        The columns that are zero or combinations of earlier ones.
    errors : rhofast.families.ErrorLaw
        The chosen law.
    upsilon : float
        The chosen candidate's Υ over `net`. Zero means that none there beats it.
    net : tuple of rhofast.families.ErrorLaw
        The law of each candidate that competed.
    """

    params: Floats
    names: tuple[str, ...]
    not_estimable: tuple[str, ...]
    errors: ErrorLaw
    upsilon: float
    net: tuple[ErrorLaw, ...]
    _fit: Estimate = field(repr=False)
    _encoder: Encoder = field(repr=False)
    _kept: Flags | None = field(repr=False)
    _omit: bool = field(repr=False)
    _weighted: bool = field(repr=False)
    _response_name: str = field(repr=False)

    @classmethod
    def build(cls, fit: Estimate, table: Table, omit: bool, **fields: Any) -> Self:
        """`fields` are those of a subclass, and may replace the others."""
        names = ("intercept",) * table.intercept + table.encoder.names
        params = fit.design.parameters(fit.coefficients)
        aliased = tuple(names[j] for j in fit.design.aliased.nonzero()[0])
        if np.count_nonzero(np.isfinite(params)) + len(aliased) < len(params):
            raise OverflowError("a coefficient is too large for float64; rescale X or y.")
        upsilon, net = 0.0, list[ErrorLaw]()
        if fit.outcome is not None:
            upsilon = fit.outcome.upsilon
            net = [one.rung.law for one in fit.outcome.net]
        own: dict[str, Any] = {
            "params": frozen(params), "names": names, "not_estimable": aliased, "errors": fit.law,
            "upsilon": upsilon, "net": tuple(net), "_fit": fit, "_encoder": table.encoder,
            "_kept": table.kept, "_omit": omit, "_weighted": table.weights is not None,
            "_response_name": table.response_name,
        }  # fmt: skip
        return cls(**own | fields)

    def __repr__(self) -> str:
        pairs = named_values(self.names, self.params)
        return f"{type(self).__name__}({pairs}; errors={self.errors}, scale={self.scale:.4g})"

    @property
    def n_samples(self) -> int:
        """The number of rows fitted."""
        return self._fit.rows.n_rows

    @property
    def law_scale(self) -> float:
        """The factor that takes the standard form of `errors` to the errors of unit weight."""
        fit = self._fit
        if fit.outcome is None:
            return 0.0
        return fit.unit * sqrt(fit.design.unit_weight) / float(fit.outcome.winner.theta[-2])

    @cached_property
    def scale(self) -> float:
        """The fitted law's interquartile range over 1.349: for Gaussian errors, their deviation."""
        fit = self._fit
        if fit.search.coarse:  # the law was held wide enough to span the levels
            values = fit.residuals()[~self._flags]
            variance = values @ values / max(len(values) - fit.rows.n_params, 1)
            return fit.unit * sqrt(fit.design.unit_weight * variance)
        return self.law_scale * _quartile_scale(self.errors)

    @cached_property
    def _flags(self) -> Flags:
        fit = self._fit
        if fit.outcome is None:
            return fit.rows.response != 0
        if fit.search.coarse:
            return np.abs(fit.rows.response) >= tuning.WINDOW[-1]
        return flag_outliers(fit.rows, fit.outcome.winner)

    @cached_property
    def outliers(self) -> Flags:
        """For each input row, whether the fitted law cannot explain it. Omitted rows are False."""
        return by_input_row(self._flags, self._kept, False)

    @cached_property
    def residuals(self) -> Floats:
        """y minus the fit, for each input row. Omitted rows are NaN; sizes stop at 1e100 scales."""
        fit = self._fit
        values = fit.residuals()
        values /= fit.design.roots
        return by_input_row(values * fit.unit, self._kept, np.nan)

    @cached_property
    def _uncertainty(self) -> inference.Uncertainty:
        return inference.uncertainty(self._fit, self._flags)

    @cached_property
    def _spread(self) -> Floats:
        """A matrix whose product with its transpose is the covariance of `params`."""
        design = self._fit.design
        result = design.per_unit(self._uncertainty.root.T * self._fit.pilot_scale).T
        result[design.aliased] = np.nan
        return result

    @cached_property
    def covariance(self) -> Floats:
        """The covariance matrix of `params`."""
        return frozen(self._spread @ self._spread.T)

    @cached_property
    def standard_errors(self) -> Floats:
        """Standard errors that allow for the choice of law and for unequal variances."""
        return frozen(np.hypot.reduce(self._spread, axis=1, initial=0.0))

    @cached_property
    def p_values(self) -> Floats:
        """Two-sided p-values for each coefficient being zero, which agree with the intervals."""
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            ratios = np.where(self.params == 0, 0, np.abs(self.params) / self.standard_errors)
        return frozen(2 * stdtr(self._uncertainty.freedom, -ratios))

    def confidence_interval(self, level: float = 0.95) -> Floats:
        """Return the lower and upper limit of each coefficient, with shape (k, 2)."""
        level = read_level(level)
        half = inference.t_quantile(self._uncertainty.freedom, level) * self.standard_errors
        return self.params[:, None] + np.outer(half, [-1, 1])

    def _matrix(self, X: Any) -> Floats:
        """Return the design of new rows: the derivatives of their mean in the parameters."""
        return self._encoder.transform(X, self._omit)

    def _coordinates(self, X: Any) -> Floats:
        matrix = self._matrix(X)
        if self._fit.design.constant is not None:
            j, value = self._fit.design.constant
            remedy = f"column {j} is the intercept, and must be {value:g} as in the fit"
            refuse(np.abs(matrix[:, j] - value) > 0, "X", "unexpected", remedy)
        with np.errstate(over="ignore", invalid="ignore"):
            z = self._fit.design.coordinates(matrix)
        refuse(
            ~np.isfinite(z) & ~np.isnan(matrix).any(axis=1, keepdims=True),
            "X",
            "overflowing",
            "rescale X",
        )
        return z

    def _line(self, z: Floats) -> Floats:
        design = self._fit.design
        return design.centres[-1] + design.spreads[-1] * (z @ self._fit.coefficients)

    def predict(self, X: Any) -> Floats:
        """Return the fitted value at each row of X. A frame's columns are matched by name."""
        return self._line(self._coordinates(X))

    def _half_widths(self, z: Floats, level: float) -> Floats:
        root, freedom, _ = self._uncertainty
        typical = float(np.median(freedom[~self._fit.design.aliased]))
        deviations = np.hypot.reduce(z @ root, axis=1, initial=0.0) * self._fit.unit
        return inference.t_quantile(typical, level) * deviations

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

    def prediction_interval(
        self, X: Any, level: float = 0.95, *, weights: ArrayLike | None = None
    ) -> Floats:
        """Return an interval for a new observation that is no outlier, with shape (rows, 2).

        A weighted fit needs the new observations' `weights`.
        """
        level, z, fit = read_level(level), self._coordinates(X), self._fit
        relative = self._new_weights(weights, X, len(z)) / fit.design.unit_weight
        if fit.variance is not None:
            relative *= fit.variance.weights(self._matrix(X))
        limits = inference.error_quantiles(fit, self._flags, level) * fit.unit
        limits = limits / np.sqrt(relative)[:, None]
        widths = np.hypot(limits, self._half_widths(z, level)[:, None])
        return np.c_[self.predict(X)] + widths * [-1, 1]

    def _title(self) -> str:
        return f"Robust regression of {self._response_name}"

    def _notes(self) -> list[str]:
        """Return what a subclass adds to the end of the summary."""
        return []

    def _picture(self) -> "Picture":
        from rhofast._results.regression_plot import linear_picture

        return linear_picture(self)

    def summary(self, level: float = 0.95) -> str:
        """Return a table of the coefficients, with the law, the scale and the flagged rows."""
        from rhofast._results.regression_summary import summarise

        return summarise(self, read_level(level))

    def plot(self) -> "Figure":
        """Draw the fit, residuals against leverage, and a Q-Q plot. Needs the `plot` extra."""
        from rhofast._results.regression_plot import draw

        return draw(self)
