"""Read the arguments of `curve_fit`, which are SciPy's."""

import inspect
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from rhofast._data.columns import read_columns
from rhofast._data.frames import column_names, is_frame, is_series
from rhofast._data.groups import numbered, read_groups
from rhofast._data.rows import require_aligned, usable_rows
from rhofast._data.validation import (
    ANY_SHAPE,
    Flags,
    Floats,
    frozen,
    real_array,
    refuse,
    require_finite,
)
from rhofast._engine.curves.function import Function, Problem, read_x

# Settings of SciPy's optimisers. Ours stops at a small share of a standard error, in any units.
_IDLE_OPTIONS = frozenset((
    "ftol", "xtol", "gtol", "factor", "diag", "x_scale", "loss", "f_scale", "tr_solver",
    "tr_options", "jac_sparsity", "verbose", "callback", "workers",
))  # fmt: skip
_USED_OPTIONS = frozenset(("maxfev", "max_nfev", "epsfcn", "diff_step", "col_deriv", "kwargs"))


def check_options(options: Mapping[str, Any]) -> None:
    if unknown := sorted(options.keys() - _IDLE_OPTIONS - _USED_OPTIONS):
        raise TypeError(f"curve_fit has no argument {unknown[0]!r}; check its spelling.")


def read_parameters(
    f: Callable[..., Any], p0: Any, bounds: Any
) -> tuple[tuple[str, ...], Floats, Floats, Floats]:
    """Return the parameters' names, start, and lower and upper bounds."""
    try:
        listed = list(inspect.signature(f).parameters.values())[1:]
    except TypeError, ValueError:
        listed = []
    names = [
        one.name for one in listed if one.kind in (one.POSITIONAL_ONLY, one.POSITIONAL_OR_KEYWORD)
    ]
    start = np.ones(len(names)) if p0 is None else real_array(p0, "p0", ANY_SHAPE).flatten()
    if not len(start):
        raise ValueError("p0 is missing, and f names no parameters; pass a value for each.")
    require_finite(start, "p0")
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    try:
        low, high = (np.full(start.shape, end, float) for end in pair)
    except TypeError, ValueError:
        raise ValueError(
            f"bounds is {bounds!r}; pass (low, high), each a number or {len(start)} of them."
        ) from None
    refuse(~(low < high), "bounds", "empty", "each low must be under its high")
    if p0 is None:
        inside = np.where(
            np.isinf(high), low + 1, np.where(np.isinf(low), high - 1, (low + high) / 2)
        )
        start = np.where(np.isinf(low) & np.isinf(high), 1.0, inside)
    refuse((start < low) | (start > high), "p0", "out-of-bounds", "start within bounds")
    names = (names + [f"p{j}" for j in range(len(names), len(start))])[: len(start)]
    return tuple(names), start, low, high


def _coordinates(x: Any, n_rows: int) -> Floats:
    """Return, as rows, the parts of x that have a number for each value of y."""
    if is_frame(x):
        columns = read_columns(x, column_names(x, "x"))[0].values() if len(x) == n_rows else ()
        parts = [column.values for column in columns]
    elif isinstance(x, Mapping):
        listed = [one for one in x.values() if isinstance(one, np.ndarray) or is_series(one)]
        parts = [row for one in listed for row in _coordinates(np.asarray(one), n_rows)]
    elif is_series(x):
        parts = [read_columns({"x": x}, ["x"])[0]["x"].values] * (len(x) == n_rows)
    elif not isinstance(x, np.ndarray) or x.dtype.kind not in "iuf" or x.size % n_rows:
        parts = []
    elif x.shape[-1:] != (n_rows,) == x.shape[:1]:  # a table; SciPy's convention has the rows last
        return x.reshape(n_rows, -1).T.astype(float)
    else:
        return x.reshape(-1, n_rows).astype(float, copy=False)
    return np.array(parts, float).reshape(-1, n_rows)


def _take_rows(x: Any, kept: Flags) -> Any:
    if is_frame(x) or is_series(x):
        return x[kept] if hasattr(x, "iloc") else x.filter(kept)
    if not isinstance(x, np.ndarray) or len(kept) not in (*x.shape[:1], *x.shape[-1:]):
        raise ValueError(
            "nan_policy='omit' needs an x with an axis as long as y; drop the missing rows first."
        )
    return frozen(x.compress(kept, -1 if x.shape[-1] == len(kept) else 0))


def _read_sigma(sigma: Any, n_rows: int) -> tuple[Floats, Floats | None]:
    """Return each row's deviation, and the covariance matrix if the errors are correlated."""
    values = real_array(sigma, "sigma", (0, 1, 2))
    if values.size == 1 or values.shape == (n_rows,):
        return np.broadcast_to(np.abs(values.ravel()), n_rows), None
    if values.shape != (n_rows, n_rows):
        raise ValueError(
            f"sigma has shape {values.shape}; pass a number, one for each of {n_rows} rows, "
            "or their covariance matrix."
        )
    refuse(values.diagonal() <= 0, "sigma's diagonal", "nonpositive", "it must hold variances")
    return np.sqrt(values.diagonal()), values if np.tril(values, -1).any() else None


def _cholesky(covariance: Floats) -> Floats:
    require_finite(covariance, "sigma")
    try:
        return np.asarray(np.linalg.cholesky(covariance), float)
    except np.linalg.LinAlgError:
        raise ValueError("sigma is not positive definite; pass a covariance matrix.") from None


def _as_f_takes_it(f: Callable[..., Any], x: Any, start: Floats) -> tuple[Any, Any]:
    """Return x and f's value. A series becomes an array, which is far faster, if f allows."""
    try:
        array = read_x(x)
        return array, f(array, *start)
    except AttributeError, TypeError, ValueError, KeyError:
        if not is_series(x):
            raise
    return x, f(x, *start)


def read_problem(
    f: Callable[..., Any], x: Any, y: Any, sigma: Any, jac: Any, groups: Any, omit: bool,
    limits: tuple[Floats, Floats, Floats], options: Mapping[str, Any],
) -> tuple[Problem, Flags | None]:  # fmt: skip
    """Return the problem, and the rows that it keeps (None for all)."""
    require_aligned(x=x, y=y, sigma=sigma)
    response, (start, low, high) = real_array(y, "y", (0, 1)).flatten(), limits
    if not len(response):
        raise ValueError("y is empty; pass at least one value for each parameter.")
    x, first = _as_f_takes_it(f, x, start)
    if len(response) == 1:
        response = np.full(np.size(first), response[0])
    if np.size(first) != 1 and np.shape(first) != response.shape:
        raise ValueError(
            f"f returned shape {np.shape(first)}; it must be that of y, {response.shape}."
        )
    places, parts, covariance = _coordinates(x, len(response)), {"y": response}, None
    parts["x"] = places.T
    if not isinstance(x, np.ndarray):  # only f knows which of its columns count
        unused = np.isfinite(real_array(first, "the value of f", ANY_SHAPE)).ravel()
        parts["x"] = np.where(unused, 0.0, places).T
    if sigma is not None:
        parts["sigma"], covariance = _read_sigma(sigma, len(response))
        invalid = parts["sigma"] < 1e-150
        refuse(invalid, "sigma", "invalid", "deviations must be at least 1e-150")
        parts["sigma"] = np.minimum(parts["sigma"], 1e150)
    if groups is not None:
        parts["groups"] = read_groups(groups, x if is_frame(x) else y, len(response), omit)
    kept, _ = usable_rows(parts, None, len(response), omit)
    rows = slice(None) if kept is None else kept
    x, places = x if kept is None else _take_rows(x, kept), places[:, rows]
    factor = None if covariance is None else _cholesky(covariance[rows][:, rows])
    weights = None if sigma is None or factor is not None else parts["sigma"][rows] ** -2
    rounding = np.finfo(np.float32 if getattr(first, "dtype", None) == np.float32 else float).eps
    step = max(float(rounding), options.get("epsfcn") or 0.0) ** 0.5
    if options.get("diff_step") is not None:
        step = max(step, float(np.max(options["diff_step"])))
    function = Function(
        f, jac if callable(jac) else None, high, step, bool(options.get("col_deriv"))
    )
    places = places[np.isfinite(places).all(axis=1)]
    numbers = None if groups is None else numbered(parts["groups"][rows])
    return Problem(function, x, places, response[rows], weights, factor, low, numbers), kept
