"""The results of regressions on a nonlinear mean."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from rhofast._data.validation import (
    Flags,
    Floats,
    frozen,
)
from rhofast._engine.function import Function, read_x
from rhofast._engine.inference import t_quantile
from rhofast._engine.nonlinear import CurveFit
from rhofast._results.common import by_input_row
from rhofast._results.regression import Regression

if TYPE_CHECKING:
    from rhofast._results.regression_plot import Picture


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearRegression(Regression):
    """A regression whose inference is that of its Jacobian."""

    _curve: CurveFit = field(repr=False)

    @classmethod
    def from_curve(
        cls, found: CurveFit, names: tuple[str, ...], kept: Flags | None, **fields: Any
    ) -> Self:
        lost = found.fit.design.aliased & ~found.pinned
        own: dict[str, Any] = {
            "params": frozen(found.params.copy()), "names": names, "_kept": kept, "_curve": found,
            "not_estimable": tuple(names[j] for j in np.flatnonzero(lost)),
        }  # fmt: skip
        return cls.build(found.fit, found.table, False, **own | fields)

    @cached_property
    def _spread(self) -> Floats:
        result = super()._spread
        result[self._curve.pinned] = 0
        return result

    @cached_property
    def _flags(self) -> Flags:
        return super()._flags if self._curve.flags is None else self._curve.flags

    @cached_property
    def residuals(self) -> Floats:
        """y minus the fit, for each input row. Omitted rows are NaN."""
        own = self._curve.residuals
        return super().residuals if own is None else by_input_row(own, self._kept, np.nan)

    def prediction_interval(
        self, X: Any, level: float = 0.95, *, weights: ArrayLike | None = None
    ) -> Floats:
        """Return an interval for a new observation that is no outlier, with shape (rows, 2)."""
        if self._curve.noise is None:
            return super().prediction_interval(X, level, weights=weights)
        mean, limits = np.atleast_1d(self.predict(X)), self.mean_interval(X, level)
        deviations = self._curve.noise.at(mean) / np.sqrt(self._new_weights(weights, X, len(mean)))
        halves = np.hypot(t_quantile(self.n_samples, level) * deviations, limits[:, 1] - mean)
        return mean[:, None] + np.outer(halves, [-1, 1])

    def _notes(self) -> list[str]:
        held = [self.names[j] for j in np.flatnonzero(self._curve.pinned)]
        return [f"At a bound: {', '.join(held)}, taken as known"] * bool(held) + [
            "The scale grows with the mean, so the rows are weighted by it."
        ] * (self._curve.noise is not None)

    def _picture(self) -> "Picture":
        picture, mean = super()._picture(), self._curve.mean
        observed = mean + self.residuals[slice(None) if self._kept is None else self._kept]
        return picture._replace(
            fitted=mean, observed=observed, x=None, label="fitted value", band=None
        )


@dataclass(frozen=True, eq=False, repr=False)
class CurveRegression(NonlinearRegression):
    """A fitted curve, with the members of `Regression`. It unpacks as `params, covariance`."""

    _function: Function = field(repr=False)
    _x: Floats = field(repr=False)

    def __iter__(self) -> Iterator[Floats]:
        return iter((self.params.copy(), self.covariance.copy()))

    def __getitem__(self, position: int) -> Floats:
        return tuple(self)[position]

    def predict(self, X: Any) -> Floats:
        """Return f at new values of x."""
        return self._function.mean(read_x(X), self.params)

    def _matrix(self, X: Any) -> Floats:
        x = read_x(X if np.ndim(X) else [X])
        result = self._function.jacobian(x, self.params, self._function.mean(x, self.params))
        if self._fit.design.constant is not None:  # differences leave it a little off
            result[:, self._fit.design.constant[0]] = self._fit.design.constant[1]
        return result

    def _title(self) -> str:
        return f"Robust fit of {getattr(self._function.f, '__name__', 'a curve')}"

    def _picture(self) -> "Picture":
        if np.ndim(self._x) != 1:
            return super()._picture()
        return (
            super()
            ._picture()
            ._replace(
                x=self._x,
                label="x",
                band=lambda grid: (self.predict(grid), self.mean_interval(grid)),
            )
        )
