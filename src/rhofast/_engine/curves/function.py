"""The function that a caller gives to `curve_fit`, and its binding to their data."""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
lazy from scipy.linalg import solve_triangular

from rhofast._data.frames import is_frame, is_series
from rhofast._data.validation import ANY_SHAPE, Floats, Indices, frozen, real_array, require_finite
from rhofast._dispatch import core
from rhofast._engine.curves.descent import Curve, least_size
from rhofast._engine.curves.neighbours import orders_of

_OFF_GRID = 0.382  # of the way from one row to the next, where no alias meets its wave


class Function(NamedTuple):
    """The caller's mean and its derivatives, with the checks that their values need."""

    f: Callable[..., Any]
    jac: Callable[..., Any] | None
    high: Floats
    step: float  # of a difference, relative to its parameter
    transposed: bool = False  # whether `jac` has a row for each parameter

    def mean(self, x: Any, params: Floats) -> Floats:
        value = self.f(x, *params)
        if type(value) is np.ndarray and value.dtype == np.float64:
            return value.copy()
        return np.array(real_array(value, "the value of f", ANY_SHAPE))

    def given_jacobian(self, x: Any, params: Floats, n_rows: int) -> Floats:
        assert self.jac is not None
        result = real_array(self.jac(x, *params), "the value of jac", (1, 2))
        result = result.T if self.transposed else result
        if result.shape != (n_rows, len(params)) and (result.ndim, result.size) != (1, n_rows):
            raise ValueError(
                f"jac returned shape {result.shape}; it must be {(n_rows, len(params))}."
            )
        return result.reshape(n_rows, -1)

    def jacobian(self, x: Any, params: Floats) -> Floats:
        """Return the derivatives at new values of x."""
        with np.errstate(all="ignore"):
            mean = self.mean(x, params).ravel()
            if self.jac is not None:
                return self.given_jacobian(x, params, len(mean)).copy()
            return core.differences(
                lambda moved: self.mean(x, moved).ravel(), params, mean, self.high, self.step
            ).T


class Problem:
    """A function with its data.

    `places` has a row for each coordinate of x that could be found. `factor` is the Cholesky factor
    of the errors' covariance, if they are correlated; the curve then has whitened rows.
    """

    def __init__(
        self, function: Function, x: Any, places: Floats, y: Floats, weights: Floats | None,
        factor: Floats | None, low: Floats, groups: Indices | None,
    ) -> None:  # fmt: skip
        self.function, self.x, self.places, self.y, self.low = function, x, places, y, low
        self.weights, self.factor, self.groups, self._calls = weights, factor, groups, [0]
        self._last_jacobian: dict[tuple[bytes, bool], Floats] = {}

    @property
    def n_calls(self) -> int:
        return self._calls[0]

    def whitened(self, values: Floats) -> Floats:
        if self.factor is None:
            return values
        return np.asarray(solve_triangular(self.factor, values, lower=True, check_finite=False))

    def mean(self, params: Floats) -> Floats:
        self._calls[0] += 1
        value = self.function.mean(self.x, params)
        if value.shape == self.y.shape:
            return value
        if value.size != 1:
            raise ValueError(
                f"f returned shape {value.shape}; it must be that of y, {self.y.shape}."
            )
        return np.full(self.y.shape, value.item())

    def _tolerant_mean(self, params: Floats) -> Floats:
        try:
            return self.mean(params)
        except Exception:  # whatever f raises at a guess means that the guess is wrong
            return np.full(self.y.shape, np.nan)

    @cached_property
    def _data(self) -> tuple[Floats, float, tuple[Indices | slice, ...]]:
        y = np.ascontiguousarray(self.whitened(self.y))
        return y, least_size(y, self.weights), orders_of(self.places, self.y)

    def curve(self, tolerant: bool = False) -> Curve:
        """A `tolerant` curve is NaN where f raises, and does without `jac`."""
        function, plain = self.function, self._tolerant_mean if tolerant else self.mean
        mean = plain if self.factor is None else lambda params: self.whitened(plain(params))

        def jacobian(params: Floats, value: Floats) -> Floats:
            if function.jac is not None and not tolerant:
                return self.whitened(function.given_jacobian(self.x, params, len(value)))
            # The laws are fitted where a descent has just ended, so they need its last Jacobian.
            if (key := (params.tobytes(), tolerant)) not in last:
                last.clear()
                last[key] = core.differences(mean, params, value, function.high, function.step).T
            return last[key]

        (y, least, orders), last = self._data, self._last_jacobian
        return Curve(
            mean, jacobian, y, self.weights, self.low, function.high, least, orders, self.groups
        )

    def check_start(self, start: Floats) -> None:
        """Refuse a start where f is undefined, and a `jac` that is far from its differences."""
        require_finite(self.mean(start), "f(x, *p0)", "pass a p0 at which f is defined")
        if self.function.jac is None:
            return
        given, own = self.curve(), self.curve(tolerant=True)
        columns, slopes = (one.jacobian(start, own.mean(start)).T for one in (given, own))
        for j, (column, slope) in enumerate(zip(columns, slopes, strict=True)):
            if np.linalg.norm(column - slope) > 0.5 * np.linalg.norm(slope) > 0:
                raise ValueError(f"jac's column {j} is not the derivative of f at p0; check it.")

    def _moved(self, x: Floats, rows: Indices) -> Problem:
        result = copy(self)
        result.__dict__.pop("_data", None)
        result._last_jacobian = {}
        result.x, result.places, result.y = frozen(x), self.places[:, rows], self.y[rows]
        result.weights = None if self.weights is None else self.weights[rows]
        return result

    @property
    def _has_rows(self) -> bool:
        is_array = isinstance(self.x, np.ndarray) and self.x.shape[-1:] == self.y.shape
        return is_array and self.factor is None

    def thinned(self, count: int, params: Floats) -> Problem:
        """Return about `count` rows spread along x, if f treats each row by itself."""
        if len(self.y) < 2 * count or not self._has_rows:
            return self
        rows = np.arange(len(self.y))[self._data[2][0]][core.spread_rows(count, len(self.y))]
        part = self._moved(self.x.take(rows, -1), rows)
        values, expected = part._tolerant_mean(params), self.mean(params)[rows]
        alike = (
            np.allclose(values, expected, 1e-12, 0, equal_nan=True) and np.isfinite(values).any()
        )
        # The step of y is the same on some rows, and counting its ties again would take a sort.
        vars(part)["_data"] = part.y, self._data[1], orders_of(part.places, part.y)
        return part if alike else self

    def roughness(self, params: Floats) -> float:
        """Return how far f strays, between neighbouring rows, from the line that joins them."""
        if not self._has_rows:
            return 0.0
        rows = np.arange(len(self.y))[self._data[2][0]]
        x, mean = self.x.take(rows, -1), self._tolerant_mean(params)[rows]
        between = self._moved(x[..., :-1] + _OFF_GRID * np.diff(x), rows[:-1])
        gaps = between._tolerant_mean(params) - mean[:-1] - _OFF_GRID * np.diff(mean)
        return float(np.nan_to_num(np.abs(gaps).sum(), nan=np.inf))


def read_x(x: Any) -> Any:
    """Return numbers as an array that f cannot write to, and anything else as it is."""
    if is_frame(x):
        return x.copy() if hasattr(x, "iloc") else x
    if isinstance(x, list | tuple | np.ndarray | range) or is_series(x):
        return frozen(np.array(real_array(x, "x", ANY_SHAPE), order="C"))
    return x
