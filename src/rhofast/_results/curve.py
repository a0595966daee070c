"""The results of regressions on a nonlinear mean."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from math import sqrt
from typing import Any, Self

import numpy as np

from rhofast._data.frames import is_series
from rhofast._data.validation import HUGE, Flags, Floats, frozen, require_finite
from rhofast._engine.curves.estimate import CurveEstimate
from rhofast._engine.curves.function import Function, read_x
from rhofast._engine.design import symmetric_inverse
from rhofast._engine.inference import Inference, Spread, covariance_root
from rhofast._engine.sandwich import weighted_gram
from rhofast._results.regression import AdditiveResult
from rhofast._results.regression_plot import Picture


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearResult(AdditiveResult):
    """A regression whose inference is that of its Jacobian."""

    _mean: Floats = field(repr=False)
    _pinned: Flags = field(repr=False)
    _misfit: bool = field(repr=False)

    @classmethod
    def from_curve(
        cls, found: CurveEstimate, names: tuple[str, ...], kept: Flags | None, **fields: Any
    ) -> Self:
        lost = found.estimate.design.aliased & ~found.pinned
        own: dict[str, Any] = {
            "params": frozen(found.params.copy()), "names": names, "_kept": kept,
            "not_estimable": tuple(names[j] for j in np.flatnonzero(lost)), "_mean": found.mean,
            "_pinned": found.pinned, "_misfit": found.misfit,
        }  # fmt: skip
        return cls.build(found.estimate, found.table, False, **own | fields)

    @cached_property
    def _spread(self) -> Spread:
        result = super()._spread
        result.root[self._pinned] = 0
        return result

    def _fitted_and_residuals(self) -> tuple[Floats, Floats]:
        return self._mean.copy(), super()._fitted_and_residuals()[1]

    def _misfits(self) -> list[str]:
        return ["neighbouring residuals are alike, so f misses some of the shape"] * self._misfit

    def _notes(self, level: float) -> list[str]:
        held = [self.names[j] for j in np.flatnonzero(self._pinned)]
        return [f"At a bound: {', '.join(held)}, taken as known"] * bool(held)


@dataclass(frozen=True, eq=False, repr=False)
class CurveRegression(NonlinearResult):
    """A fitted curve, with the members of `Regression`. It unpacks as `params, covariance`."""

    _function: Function = field(repr=False)
    _x: Any = field(repr=False)
    _y: Floats = field(repr=False)
    _absolute: bool = field(repr=False)  # whether sigma is known, not only up to a factor

    @cached_property
    def _inference(self) -> Inference:
        estimate = self._estimate
        if not self._absolute:
            return super()._inference
        # The working response is y over its spread, and the weights are relative to a typical one.
        design, kept = estimate.design, 1.0 * ~estimate.solution.gross
        root = covariance_root(symmetric_inverse(weighted_gram(estimate.rows, kept)))
        unit = design.spreads[-1] * sqrt(design.unit_weight)
        return Inference.plain(root / unit, np.full(len(self.params), HUGE))

    @cached_property
    def _spread(self) -> Spread:
        result = super()._spread
        if self.n_samples <= len(self.params) and not self._absolute:  # nothing shows the noise
            return result._replace(root=np.full_like(result.root, np.inf))
        return result

    def _fitted_and_residuals(self) -> tuple[Floats, Floats]:
        return self._mean.copy(), self._y - self._mean

    def __iter__(self) -> Iterator[Floats]:
        return iter((self.params.copy(), self.covariance.copy()))

    def __len__(self) -> int:
        return 2

    def __getitem__(self, position: int) -> Floats:
        return tuple(self)[position]

    def predict(self, X: Any) -> Floats:
        """Return f at new values of x."""
        with np.errstate(all="ignore"):
            return self._function.mean(self._new_x(X), self.params)

    def _new_x(self, X: Any) -> Any:
        return X if is_series(self._x) else read_x(X)

    def _matrix(self, X: Any) -> Floats:
        constant = self._estimate.design.constant
        result = self._function.jacobian(self._new_x(X), self.params)
        require_finite(result, "the Jacobian at X", "pass values of x where f is defined")
        if constant is not None:  # differences leave it a little off
            result[:, constant[0]] = constant[1]
        return result

    def _title(self) -> str:
        name = getattr(self._function.f, "__name__", "a curve")
        return f"Fit of {name} to the {self.target} of y"

    def _picture(self) -> Picture:
        picture = super()._picture()
        if not isinstance(self._x, np.ndarray) or self._x.shape != self._y.shape:
            return picture
        return picture._replace(
            x=self._x, label="x", band=lambda grid: (self.predict(grid), self.mean_interval(grid))
        )
