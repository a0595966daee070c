"""The result of `glm` with `inflation=True`."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
lazy from scipy.special import stdtr

from rhofast._data.validation import Floats, frozen
from rhofast._engine.inference import covariance_root, lengths, t_quantile
from rhofast._engine.inflation import Inflation
from rhofast._engine.objective import predictor
from rhofast._results.common import estimate_header, estimate_row, read_level
from rhofast._results.estimates import EstimateTable
from rhofast._results.glm import GeneralisedRegression
from rhofast._results.text import aligned_table
from rhofast.families._links import LOGIT


class _WithZeros(NamedTuple):
    """A law of counts, mixed with a chance of an excess zero."""

    counts: Any
    chance: Floats

    def cdf(self, y: Floats) -> Floats:
        return self.chance + (1 - self.chance) * self.counts.cdf(y)

    def pmf(self, y: Floats) -> Floats:
        return self.chance * (y == 0) + (1 - self.chance) * self.counts.pmf(y)

    def ppf(self, levels: Floats) -> Floats:
        return np.maximum(
            self.counts.ppf(np.maximum(levels - self.chance, 0) / (1 - self.chance)), 0
        )


@dataclass(frozen=True, eq=False, repr=False)
class InflatedRegression(GeneralisedRegression):
    """Counts with excess zeros. `params` are the counts', and `predict` gives the overall mean."""

    @property
    def _inflation(self) -> Inflation:
        assert self._estimate.solution.inflation is not None
        return self._estimate.solution.inflation

    @cached_property
    def _joint_root(self) -> Floats:
        with np.errstate(over="ignore", under="ignore", invalid="ignore"):
            return covariance_root(self._estimate.joint_covariance())

    @cached_property
    def inflation_params(self) -> Floats:
        """The coefficients of the log odds of an excess zero, in the order of `names`."""
        return frozen(self._estimate.design.parameters(self._inflation.odds))

    @cached_property
    def inflation_standard_errors(self) -> Floats:
        """The standard errors of `inflation_params`."""
        design, root = self._estimate.design, self._joint_root[len(self._inflation.odds) :]
        return frozen(np.where(design.aliased, np.nan, lengths(design.per_unit(root.T.copy()).T)))

    @cached_property
    def _chances(self) -> Floats:
        return LOGIT.inverse(predictor(self._estimate.rows, self._inflation.odds))

    def _fitted_and_residuals(self) -> tuple[Floats, Floats]:
        fitted = self._means * (1 - self._chances)
        return fitted, self._observed - fitted

    def predict_inflation(self, X: Any) -> Floats:
        """Return the chance of an excess zero at each row."""
        return LOGIT.inverse(self._coordinates(X) @ self._inflation.odds)

    def predict(self, X: Any, *, offset: ArrayLike | None = None, trials: ArrayLike = 1) -> Floats:
        """Return the mean at each row, excess zeros included."""
        return super().predict(X, offset=offset, trials=trials) * (1 - self.predict_inflation(X))

    def mean_interval(
        self, X: Any, level: float = 0.95, *, offset: ArrayLike | None = None, trials: ArrayLike = 1
    ) -> Floats:
        """Return a confidence interval for `predict` at each row, with shape (rows, 2)."""
        z = self._coordinates(X)
        slopes = np.hstack([z, -z * self.predict_inflation(X)[:, None]])  # of log(mean)
        half = t_quantile(self._typical_freedom, read_level(level))
        half = half * lengths(slopes @ self._joint_root)
        factors = self._response.rate(np.outer(half, [-1, 1]))
        return self.predict(X, offset=offset, trials=trials)[:, None] * factors

    def prediction_interval(
        self, X: Any, level: float = 0.95, *, offset: ArrayLike | None = None, trials: ArrayLike = 1
    ) -> Floats:
        """Return the fitted law's central interval at each row, as if the fit were exact."""
        means = super().predict(X, offset=offset, trials=trials)[:, None]
        counts = self._response.distribution(means, np.ones(1), self._dispersion)
        levels = 0.5 + read_level(level) * np.array([-0.5, 0.5])
        return _WithZeros(counts, self.predict_inflation(X)[:, None]).ppf(levels)

    def _law(self) -> Any:
        return _WithZeros(super()._law(), self._chances)

    def _title(self) -> str:
        return f"Zero-inflated regression of the counts of {self._response_name}"

    def _inflation_limits(self, level: float) -> Floats:
        half = t_quantile(self._typical_freedom, level) * self.inflation_standard_errors
        return self.inflation_params[:, None] + np.outer(half, [-1, 1])

    def table(self, level: float = 0.95) -> EstimateTable:
        """Return the counts' coefficients, then those of the log odds, as "inflation:name"."""
        counts, (low, high) = super().table(level), self._inflation_limits(read_level(level)).T
        params, errors = self.inflation_params, self.inflation_standard_errors
        with np.errstate(divide="ignore", invalid="ignore"):
            p_values = 2 * stdtr(self._typical_freedom, -np.abs(params) / errors)
        own = {
            "estimate": params, "std_error": errors, "low": low, "high": high, "p_value": p_values,
        }  # fmt: skip
        terms = counts["term"] + [f"inflation:{name}" for name in self.names]
        return EstimateTable(term=terms, **{key: np.append(counts[key], own[key]) for key in own})

    def _summary_table(self) -> EstimateTable:
        return super().table()  # the summary's notes have the log odds

    def _notes(self, level: float) -> list[str]:
        table, limits = [estimate_header(level)], self._inflation_limits(level)
        params, errors = self.inflation_params, self.inflation_standard_errors
        table += [
            estimate_row(name, params[j], errors[j], limits[j])
            for j, name in enumerate(self.names)
            if name not in self.not_estimable
        ]
        title = f"Log odds of an excess zero, whose mean chance is {self._chances.mean():.1%}"
        return ["", title, "", aligned_table(table), *super()._notes(level)]
