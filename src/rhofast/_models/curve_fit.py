"""`curve_fit`: check the arguments, wrap the caller's function, and build the result."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np

from rhofast._models.nonlinear import Curve, CurveFit, fit_curve
from rhofast._regression.regress import read_laws
from rhofast._regression.result import Regression
from rhofast._results import frozen
from rhofast._tables.rows import usable_rows
from rhofast._validation import (
    Flags,
    Floats,
    finite_array,
    real_array,
    refuse,
    require_choice,
    require_finite,
)
from rhofast.families import ErrorLaw

if TYPE_CHECKING:
    from rhofast._regression.plot import Picture

_STEP = 1.5e-8  # the root of the rounding unit


class Function(NamedTuple):
    """The caller's mean and its derivatives, with the checks that their values need."""

    f: Callable[..., Any]
    jac: Callable[..., Any] | None
    sizes: Floats  # of the parameters at the start, for those that pass through zero
    high: Floats

    def mean(self, x: Any, params: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return real_array(self.f(x, *params), "the value of f", range(33))

    def jacobian(self, x: Any, params: Floats, mean: Floats) -> Floats:
        if self.jac is not None:
            result = real_array(self.jac(x, *params), "the value of jac", (2,))
            if result.shape != (len(mean), len(params)):
                raise ValueError(
                    f"jac returned shape {result.shape}; it must be {(len(mean), len(params))}."
                )
        else:
            result = np.array([self._slope(x, params, mean, j) for j in range(len(params))]).T
        if not np.isfinite(result).all():
            require_finite(result, f"the Jacobian at {params.tolist()}", "narrow the bounds")
        return result

    def _slope(self, x: Any, params: Floats, mean: Floats, j: int) -> Floats:
        step = _STEP * (max(abs(params[j]), 1e-3 * self.sizes[j]) or 1.0)
        step *= -1 if params[j] + step > self.high[j] else 1
        moved, floor = params.copy(), 1e-11 * np.abs(mean).max()
        for _ in range(4):
            moved[j] = params[j] + step
            change = self.mean(x, moved) - mean
            largest = np.abs(change).max()
            if largest > floor and largest < np.inf:
                break
            # Rounding has swallowed the step, or it has left the function's domain.
            step *= 300 if largest <= floor else -1
        return change / (moved[j] - params[j])


def curve_fit(
    f: Callable[..., Any],
    x: Any,
    y: Any,
    p0: Any = None,
    sigma: Any = None,
    *,
    bounds: Any = (-np.inf, np.inf),
    jac: Callable[..., Any] | None = None,
    errors: str | ErrorLaw | Sequence[str | ErrorLaw] = "auto",
    nan_policy: Literal["raise", "omit"] = "raise",
) -> "CurveRegression":
    """Fit y = f(x, *params) + error, with the law and scale of the errors unknown.

    It is called as `scipy.optimize.curve_fit` is, and the result unpacks as `popt, pcov`.

    Parameters
    ----------
    f : callable
        The mean, `f(x, *params)`, with shape (n,).
    x : array_like, shape (n,) or (k, n)
    y : array_like, shape (n,)
    p0 : array_like, optional
        Where the search starts. By default every parameter in the signature of f is 1.
    sigma : array_like, shape (n,), optional
        The relative deviations of the errors.
    bounds : (low, high)
        Each is a number, or one for each parameter.
    jac : callable, optional
        The derivatives, `jac(x, *params)`, with shape (n, len(p0)).
    errors, nan_policy
        As in `rhofast.regress`.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> x = np.linspace(0, 4, 200)
    >>> y = 5 * np.exp(-1.3 * x) + np.random.default_rng(0).normal(0, 0.05, 200)
    >>> y[::10] += 4
    >>> fit = rhofast.curve_fit(lambda x, a, b: a * np.exp(-b * x), x, y, [1, 1])
    >>> fit.params.round(1).tolist(), fit.names, int(fit.outliers.sum())
    ([5.0, 1.3], ('a', 'b'), 20)
    """
    require_choice(nan_policy, "nan_policy", ("raise", "omit"))
    if not callable(f) or not (jac is None or callable(jac)):
        raise TypeError("f and jac must be functions, called as f(x, *params).")
    names, start, low, high = _parameters(f, p0, bounds)
    x, response, weights, kept = _data(x, y, sigma, nan_policy == "omit")
    if len(response) <= len(start):
        raise ValueError(
            f"y has too few values: {len(response)} for {len(start)} parameters and a scale."
        )
    function = Function(f, jac, np.abs(start), high)
    first = function.mean(x, start)
    if first.shape != response.shape:
        raise ValueError(f"f returned shape {first.shape}; it must be that of y, {response.shape}.")
    require_finite(first, "f(x, *p0)", "pass a p0 at which f is defined")
    curve = Curve(
        lambda params: function.mean(x, params),
        lambda params, mean: function.jacobian(x, params, mean),
        response, weights, low, high,
    )  # fmt: skip
    with np.errstate(over="ignore", invalid="ignore"):
        found = fit_curve(curve, start, read_laws(errors))
    result = CurveRegression.from_curve(found, names, kept, _function=function, _x=x)
    if result.not_estimable:
        warnings.warn(
            f"not estimable: {', '.join(result.not_estimable)}. At the fit, f does not depend on "
            "each, or other parameters do the same job; try another p0, or remove it from f.",
            stacklevel=2,
        )
    if not found.converged:
        raise RuntimeError("curve_fit did not settle; pass a p0 nearer the data, or bounds.")
    return result


def _parameters(
    f: Callable[..., Any], p0: Any, bounds: Any
) -> tuple[tuple[str, ...], Floats, Floats, Floats]:
    try:
        listed = list(inspect.signature(f).parameters.values())[1:]
    except (TypeError, ValueError):
        listed = []
    names = [
        one.name for one in listed if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
    ]
    start = (
        np.ones(len(names)) if p0 is None else np.atleast_1d(real_array(p0, "p0", (0, 1))).copy()
    )
    if not len(start):
        raise ValueError("p0 is missing, and f names no parameters; pass a value for each.")
    require_finite(start, "p0")
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    try:
        low, high = (np.broadcast_to(np.asarray(end, float), start.shape) for end in pair)
    except (TypeError, ValueError):
        raise ValueError(
            f"bounds is {bounds!r}; pass (low, high), each a number or {len(start)} of them."
        ) from None
    refuse(~(low < high), "bounds", "empty", "each low must be under its high")
    if p0 is None:
        with np.errstate(invalid="ignore"):
            inside = np.where(
                np.isinf(high), low + 1, np.where(np.isinf(low), high - 1, (low + high) / 2)
            )
        start = np.where(np.isinf(low) & np.isinf(high), 1.0, inside)
    refuse((start < low) | (start > high), "p0", "out-of-bounds", "start within bounds")
    names = (names + [f"p{j}" for j in range(len(names), len(start))])[: len(start)]
    return tuple(names), start, low, high


def read_x(x: Any) -> Floats:
    """Return a copy that f cannot write to."""
    return frozen(np.array(real_array(x, "x", range(33)), order="C"))


def _data(
    x: Any, y: Any, sigma: Any, omit: bool
) -> tuple[Floats, Floats, Floats | None, Flags | None]:
    x, response = read_x(x), real_array(y, "y", (1,))
    # SciPy's convention has the observations last, but a table has them first.
    axis = -1 if x.shape[-1:] == response.shape else 0
    if x.ndim and x.shape[axis] != len(response):
        raise ValueError(
            f"x has shape {x.shape} but y has {len(response)} values; they must agree."
        )
    rows = np.moveaxis(np.atleast_1d(x), axis, 0).reshape(len(response), -1)
    weights = None
    if sigma is not None:
        deviations = np.full(len(response), sigma) if np.ndim(sigma) == 0 else sigma
        deviations = finite_array(deviations, "sigma", response.shape, "value of y")
        refuse(deviations <= 0, "sigma", "nonpositive", "deviations must be positive")
        weights = deviations**-2
    kept, weights = usable_rows({"x": rows, "y": response}, weights, len(response), omit)
    if kept is None:
        return x, response, weights, None
    return frozen(x.compress(kept, axis)), response[kept], weights, kept


@dataclass(frozen=True, eq=False, repr=False)
class NonlinearRegression(Regression):
    """A regression whose inference is that of its Jacobian."""

    _curve: CurveFit = field(repr=False)

    @classmethod
    def from_curve(
        cls, found: CurveFit, names: tuple[str, ...], kept: Flags | None, **fields: Any
    ) -> Self:
        lost = found.fit.design.aliased & ~found.pinned
        own = {
            "params": frozen(found.params.copy()), "names": names, "_kept": kept, "_curve": found,
            "not_estimable": tuple(names[j] for j in np.flatnonzero(lost)),
        }  # fmt: skip
        return cls.build(found.fit, found.table, False, **own | fields)

    @cached_property
    def _spread(self) -> Floats:
        result = super()._spread
        result[self._curve.pinned] = 0
        return result

    def _notes(self) -> list[str]:
        held = [self.names[j] for j in np.flatnonzero(self._curve.pinned)]
        return [f"At a bound: {', '.join(held)}, taken as known"] * bool(held)

    def _picture(self) -> "Picture":
        picture, mean = super()._picture(), self._curve.mean
        observed = mean + (picture.observed - picture.fitted)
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

    def predict(self, X: Any) -> Floats:
        """Return f at new values of x."""
        return self._function.mean(read_x(X), self.params)

    def _matrix(self, X: Any) -> Floats:
        x = np.atleast_1d(read_x(X))
        result = self._function.jacobian(x, self.params, self._function.mean(x, self.params))
        if self._fit.design.constant is not None:  # differences leave it a little off
            result[:, self._fit.design.constant[0]] = self._fit.design.constant[1]
        return result

    def _title(self) -> str:
        return f"Robust fit of {getattr(self._function.f, '__name__', 'a curve')}"

    def _picture(self) -> "Picture":
        if self._x.ndim != 1:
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
