"""`curve_fit`: check the arguments, fit the caller's function, and build the result."""

import warnings
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
lazy from scipy.optimize import OptimizeWarning

from rhofast._data.validation import require_choice
from rhofast._engine.curves.estimate import fit_curve
from rhofast._estimators.curve_arguments import check_options, read_parameters, read_problem
from rhofast._estimators.regression_arguments import read_options
from rhofast._results.curve import CurveRegression
from rhofast.families import ErrorLaw

_MISSING: Any = type("Missing", (), {"__repr__": lambda _: "..."})()  # None is a valid x


def curve_fit(
    f: Callable[..., Any],
    xdata: Any = _MISSING,
    ydata: Any = _MISSING,
    p0: Any = None,
    sigma: Any = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Any = (-np.inf, np.inf),
    method: str | None = None,
    jac: Callable[..., Any] | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: Literal["raise", "omit"] | None = None,
    errors: str | ErrorLaw | Sequence[str | ErrorLaw] = "auto",
    groups: Any = None,
    **options: Any,
) -> Any:
    """Fit y = f(x, *params) + error, with no need of a start, and unmoved by gross errors.

    It takes every call that `scipy.optimize.curve_fit` takes.

    Parameters
    ----------
    f : callable
        The mean, `f(x, *params)`, with shape (n,).
    xdata : array_like, frame or any object
        What f takes as x. The keyword may also be `x`.
    ydata : array_like, shape (n,)
        The keyword may also be `y`.
    p0 : array_like, optional
        Where the descent starts. Without it, or if the fit near it is poor, parameters of every
        plausible size are searched.
    sigma : number, or array_like of shape (n,) or (n, n), optional
        The deviations of the errors, or their covariance matrix.
    absolute_sigma : bool
        Whether `sigma` is known. The fit is then by least squares, and `covariance` is what
        `sigma` implies. Otherwise only the ratios within `sigma` count.
    check_finite, method
        Accepted for SciPy's sake. Input is always checked, and there is one method.
    bounds : (low, high) or scipy.optimize.Bounds
        Each is a number, or one for each parameter.
    jac : callable or str, optional
        The derivatives, `jac(x, *params)`, with shape (n, len(p0)). By default, or for any of
        SciPy's names, they are found by differences.
    full_output : bool
        Whether to return SciPy's `popt, pcov, infodict, mesg, ier` in place of the result.
    nan_policy, errors, groups
        As in `rhofast.regress`.
    **options
        SciPy's. No round of the search begins after `maxfev` or `max_nfev` calls of f. `epsfcn`
        or `diff_step` lengthens the differences of a noisy f. `col_deriv` and `kwargs` are as in
        SciPy. Tolerances, `loss` and the other settings of its optimisers have no effect.

    Returns
    -------
    CurveRegression
        It unpacks as `popt, pcov`.

    Raises
    ------
    RuntimeError
        If no parameters are found that fit better than a constant. It is a `ValueError` too.

    References
    ----------
    Golub and Pereyra (1973), The differentiation of pseudo-inverses and nonlinear least squares
    problems whose variables separate. SIAM Journal on Numerical Analysis 10, 413-432.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> x = np.linspace(0, 4000, 200)
    >>> y = 5 * np.exp(-0.0013 * x) + np.random.default_rng(0).normal(0, 0.05, 200)
    >>> y[::10] += 4
    >>> fit = rhofast.curve_fit(lambda x, a, b: a * np.exp(-b * x), x, y)
    >>> [f"{value:.2g}" for value in fit.params], fit.names, int(fit.outliers.sum())
    (['5', '0.0013'], ('a', 'b'), 20)
    """
    x = options.pop("x", _MISSING) if xdata is _MISSING else xdata
    y = options.pop("y", _MISSING) if ydata is _MISSING else ydata
    if x is _MISSING or y is _MISSING:
        raise TypeError("xdata or ydata is missing; call curve_fit(f, xdata, ydata).")
    check_options(options)
    require_choice(nan_policy, "nan_policy", (None, "raise", "omit"))
    require_choice(method, "method", (None, "lm", "trf", "dogbox"))
    if not callable(f):
        raise TypeError("f must be a function, called as f(x, *params).")
    if not callable(jac):
        require_choice(jac, "jac", (None, "2-point", "3-point", "cs"))
    settings = read_options(errors)
    if absolute_sigma:
        if groups is not None:
            raise ValueError("groups and absolute_sigma each set the covariance; pass one of them.")
        settings = settings._replace(target="mean", laws=None, skewed=False)
    budget = options.get("max_nfev") or options.get("maxfev") or np.inf
    with np.errstate(all="ignore"):
        names, start, low, high = read_parameters(f, p0, bounds)
        bound = partial(f, **options["kwargs"]) if options.get("kwargs") else f
        problem, kept = read_problem(
            bound, x, y, sigma, jac, groups, nan_policy == "omit", (start, low, high), options
        )
        if len(problem.y) < len(start):
            raise ValueError(f"y has too few values: {len(problem.y)} for {len(start)} parameters.")
        if p0 is not None:
            problem.check_start(start)
        found = fit_curve(problem, start, p0 is not None, budget, settings)
        mean = found.mean if problem.factor is None else problem.mean(found.params)
    result = CurveRegression.from_curve(
        found, names, kept, _function=problem.function, _x=problem.x, _y=problem.y, _mean=mean,
        _absolute=bool(absolute_sigma),
    )  # fmt: skip
    if result.not_estimable:
        warnings.warn(
            f"not estimable: {', '.join(result.not_estimable)}. At the fit, f does not depend on "
            "each, or other parameters do the same job; try another p0, or remove it from f.",
            OptimizeWarning,
            stacklevel=2,
        )
    elif len(problem.y) == len(start) and not absolute_sigma:
        message = "y has only one value for each parameter, so their covariance is unknown."
        warnings.warn(message, OptimizeWarning, stacklevel=2)
    if not full_output:
        return result
    details = {"nfev": problem.n_calls, "fvec": -problem.curve().misfit(found.mean)}
    return *result, details, "The fit is at a minimum of its loss.", 1
