"""`curve_fit`: check the arguments, wrap the caller's function, and build the result."""

import inspect
import warnings
from collections.abc import Callable, Sequence
from typing import Any, Literal

import numpy as np

from rhofast._data.columns import column_names, is_frame, read_columns
from rhofast._data.rows import read_column, require_aligned, usable_rows
from rhofast._data.validation import (
    Flags,
    Floats,
    frozen,
    real_array,
    refuse,
    require_choice,
    require_finite,
)
from rhofast._engine.curves.descent import Curve, least_size
from rhofast._engine.curves.estimate import fit_curve
from rhofast._engine.curves.function import Function, read_x
from rhofast._estimators.regression_arguments import read_options
from rhofast._results.curve import CurveRegression
from rhofast.families import ErrorLaw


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
) -> CurveRegression:
    """Fit y = f(x, *params) + error, with the law and scale of the errors unknown.

    The first five arguments are those of `scipy.optimize.curve_fit`, and the result
    unpacks as `popt, pcov`.

    Parameters
    ----------
    f : callable
        The mean, `f(x, *params)`, with shape (n,).
    x : array_like, shape (n,) or (k, n), or a frame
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
    function = Function(f, jac, np.abs(start), high)
    x, response, weights, kept = _data(
        x, y, sigma, nan_policy == "omit", lambda x: function.mean(x, start)
    )
    if len(response) <= len(start):
        raise ValueError(
            f"y has too few values: {len(response)} for {len(start)} parameters and a scale."
        )
    first = function.mean(x, start)
    if first.shape != response.shape:
        raise ValueError(f"f returned shape {first.shape}; it must be that of y, {response.shape}.")
    require_finite(first, "f(x, *p0)", "pass a p0 at which f is defined")
    function.check_derivatives(x, start, first)
    curve = Curve(
        lambda params: function.mean(x, params),
        lambda params, mean: function.jacobian(x, params, mean),
        response, weights, low, high, least_size(response, weights),
    )  # fmt: skip
    with np.errstate(over="ignore", invalid="ignore"):
        found = fit_curve(curve, start, read_options(errors))
    result = CurveRegression.from_curve(found, names, kept, _function=function, _x=x)
    if result.not_estimable:
        warnings.warn(
            f"not estimable: {', '.join(result.not_estimable)}. At the fit, f does not depend on "
            "each, or other parameters do the same job; try another p0, or remove it from f.",
            stacklevel=2,
        )
    return result


def _parameters(
    f: Callable[..., Any], p0: Any, bounds: Any
) -> tuple[tuple[str, ...], Floats, Floats, Floats]:
    try:
        listed = list(inspect.signature(f).parameters.values())[1:]
    except TypeError, ValueError:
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
    except TypeError, ValueError:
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


def _data(
    x: Any, y: Any, sigma: Any, omit: bool, first_mean: Callable[[Any], Floats]
) -> tuple[Any, Floats, Floats | None, Flags | None]:
    require_aligned(x=x, y=y, sigma=sigma)
    x, response = read_x(x), real_array(y, "y", (1,))
    # SciPy's convention has the observations last, but a table has them first.
    axis = -1 if x.shape[-1:] == response.shape and not is_frame(x) else 0
    if not x.shape or x.shape[axis] != len(response):
        raise ValueError(
            f"x has shape {x.shape} but y has {len(response)} values; they must agree."
        )
    parts = {"y": response}
    if not is_frame(x):
        parts["x"] = np.moveaxis(x, axis, 0).reshape(len(response), -1)
    elif omit and (mean := first_mean(x)).shape == response.shape:
        # Only f knows which of a frame's columns count.
        columns = read_columns(x, column_names(x, "x"))[0].values()
        missing = np.any([np.isnan(column.values) for column in columns], axis=0)
        parts["x"] = np.where(missing & np.isnan(mean), np.nan, 0.0)
    if sigma is not None:
        parts["sigma"] = read_column(sigma, "sigma", None, len(response))
        invalid = (parts["sigma"] < 1e-150) | (parts["sigma"] > 1e150)
        refuse(invalid, "sigma", "invalid", "deviations must be from 1e-150 to 1e150")
    kept, _ = usable_rows(parts, None, len(response), omit)
    rows = slice(None) if kept is None else kept
    if kept is not None and is_frame(x):
        x = x[kept] if hasattr(x, "iloc") else x.filter(kept)
    elif kept is not None:
        x = frozen(x.compress(kept, axis))
    return x, response[rows], None if sigma is None else parts["sigma"][rows] ** -2, kept
