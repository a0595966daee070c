"""The results of regressions on a nonlinear mean."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self

import numpy as np

from rhofast._data.validation import Flags, Floats, frozen
from rhofast._engine.curves.estimate import CurveEstimate
from rhofast._engine.curves.function import Function, read_x
from rhofast._engine.inference import Spread
from rhofast._results.regression import AdditiveResult
from rhofast._results.regression_plot import Picture


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearResult(AdditiveResult):
    """A regression whose inference is that of its Jacobian."""

    _mean: Floats = field(repr=False)
    _pinned: Flags = field(repr=False)

    @classmethod
    def from_curve(
        cls, found: CurveEstimate, names: tuple[str, ...], kept: Flags | None, **fields: Any
    ) -> Self:
        lost = found.estimate.design.aliased & ~found.pinned
        own: dict[str, Any] = {
            "params": frozen(found.params.copy()), "names": names, "_kept": kept,
            "not_estimable": tuple(names[j] for j in np.flatnonzero(lost)), "_mean": found.mean,
            "_pinned": found.pinned,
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
        return []

    def _notes(self) -> list[str]:
        held = [self.names[j] for j in np.flatnonzero(self._pinned)]
        return [f"At a bound: {', '.join(held)}, taken as known"] * bool(held)


@dataclass(frozen=True, eq=False, repr=False)
class CurveRegression(NonlinearResult):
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
        x, constant = read_x(X if np.ndim(X) else [X]), self._estimate.design.constant
        result = self._function.jacobian(x, self.params, self._function.mean(x, self.params))
        if constant is not None:  # differences leave it a little off
            result[:, constant[0]] = constant[1]
        return result

    def _title(self) -> str:
        name = getattr(self._function.f, "__name__", "a curve")
        return f"Fit of {name} to the {self.target} of y"

    def _picture(self) -> Picture:
        picture = super()._picture()
        if np.ndim(self._x) != 1:
            return picture
        return picture._replace(
            x=self._x, label="x", band=lambda grid: (self.predict(grid), self.mean_interval(grid))
        )
