"""`regress`: check the arguments, estimate, and build the result."""

import warnings
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np

from rhofast._data import Table, frame_of, read_table, response_or_frame
from rhofast._data.censoring import censored_table
from rhofast._data.validation import Floats
from rhofast._engine.absorbed.levels import sorted_by_level
from rhofast._engine.absorbed.linear import can_absorb, estimate_absorbed
from rhofast._engine.censored import estimate_censored
from rhofast._engine.censored_likelihood import has_tails
from rhofast._engine.estimate import Options, estimate
from rhofast._engine.quantile import estimate_quantile
from rhofast._estimators.regression_arguments import read_options, require_size, warn_if_aliased
from rhofast._results.absorbed import AbsorbedRegression, Absorption, absorbed_fields
from rhofast._results.censored import CensoredRegression
from rhofast._results.quantile import QuantileRegression
from rhofast._results.regression import Regression
from rhofast._rho.search import require_room
from rhofast._split import is_chunked
from rhofast.families._laws import ErrorLaw
lazy from rhofast._estimators.chunked import regress_in_chunks


def regress(
    X: Any,
    y: Any = None,
    *,
    target: Literal["auto", "median", "mean"] | float = "auto",
    errors: str | ErrorLaw | Sequence[str | ErrorLaw] = "auto",
    contamination: Literal["auto"] | None = "auto",
    intercept: bool = True,
    weights: Any = None,
    groups: Any = None,
    censored: Any = None,
    scale: float | None = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    data: Any = None,
    workers: int = 1,
) -> Regression:
    """Fit y = intercept + X b + error, with the law and scale of the errors unknown.

    A screen sets aside the rows that are gross errors, in y or in X. On the others, error laws
    compete by the penalised ρ-criterion: equation (76) and section 7.2 of Baraud, Birgé and Sart.
    Once the screen has run, that criterion seldom differs from penalised likelihood.
    The winner is kept if it agrees with the median regression, which is the fit otherwise.

    Parameters
    ----------
    X : array_like or frame, shape (n,) or (n, p), or a formula
        The predictors. Categorical and string columns of a pandas or polars frame become
        dummies. A formula such as "y ~ x + C(group)" needs the `formula` extra. A long
        `numpy.memmap` is read in place, and must not change while the result is in use. A long
        Dask array or frame stays on its workers, and what has a value for each row is then lazy.
    y : array_like, shape (n,)
        The response or, after a formula, the frame that it refers to.
    target : "auto", "median", "mean" or float
        What is estimated. "auto" is the median, unless over half of y is one value. The mean is
        fitted by least squares on the rows that are not gross. A number between 0 and 1 is that
        quantile of those rows, fitted as by Koenker and Bassett (1978), with no law.
    errors : "auto", "skewed", law or list of laws
        A law is "gaussian", "laplace", "student" (4 degrees of freedom), "cauchy", "uniform",
        an object from `rhofast.families`, a continuous SciPy distribution, or a function that
        returns a log density at an array. A law that you name sets the slopes whether or not it
        agrees with the target. "skewed" adds skewed laws to those of "auto", on the same terms:
        use it if X only shifts the errors. A distribution or function that is not symmetric
        about 0 sets the intercept too, so it takes no `target`.
    contamination : "auto" or None
        None turns the screen off. The mean is then ordinary least squares. The median is the
        plain ρ-estimator, which is slower, and which outliers bias under a light-tailed law.
    intercept : bool
        Whether to add an intercept.
    weights : array_like, shape (n,), optional
        Precision weights: the scale of row i's error is `scale / sqrt(weights[i])`. Rows of
        weight zero are left out. With a formula, a column's name will do.
    groups : array_like, shape (n,), optional
        Labels of the rows that belong together, such as a subject or a clinic. Intervals and tests
        then allow for any dependence within a group. With a frame, a column's name will do.
    censored : array_like, shape (n,), optional
        -1, 0 or 1 for each row: the true y is below, at or above the one given. With a frame, a
        column's name will do. The Gaussian, Student and log-gamma laws can be fitted.
    scale : float, optional
        The scale of the errors, if it is known: the factor on the standard form of the law that
        `errors` names or, for "gaussian", the standard deviation.
    nan_policy : "raise" or "omit"
        What to do with rows that have a NaN, null or masked value.
    data : frame, optional
        The formula's frame, by keyword.
    workers : int
        Threads to use, or -1 for every core. The result does not depend on it.

    Returns
    -------
    Regression
        The coefficients in `params`, with their intervals, the `outliers` and a `summary`.

    References
    ----------
    Baraud, Birgé and Sart (2017), A new method for estimation and model selection: ρ-estimation.

    Koenker and Bassett (1978), Regression quantiles.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> x = np.arange(20.0)
    >>> y = 3 - x / 2
    >>> y[[4, 19]] = 40, 250
    >>> fit = rhofast.regress(x, y)
    >>> fit.params.round(9).tolist(), np.flatnonzero(fit.outliers).tolist()
    ([3.0, -0.5], [4, 19])
    """
    options = read_options(errors, target, contamination, workers, scale)
    source = response_or_frame(X, y, data)
    if is_chunked(X) or is_chunked(source):
        given = {"X": X, "y": source, "weights": weights}
        if result := regress_in_chunks(given, options, groups, censored, intercept, nan_policy):
            return _warned(result, options)
    table = read_table(
        X, source, weights, intercept, nan_policy, True, (groups, censored), codes=True
    )
    table = table.grouped(groups, frame_of(X, source), nan_policy == "omit")
    sides = None
    if censored is not None:
        table, sides = censored_table(table, censored, frame_of(X, source), nan_policy == "omit")
    return _warned(fit_table(table, options, nan_policy == "omit", sides), options)


def _warned(result: Regression, options: Options) -> Regression:
    warn_if_aliased(result, stacklevel=4)
    if options.target is not None and result.target == "location":
        warnings.warn(
            f"target is {options.target!r}, but under {result.errors} the slopes differ from the "
            f"{options.target}'s and estimate that law's location; leave out errors to keep the "
            "target.",
            stacklevel=3,
        )
    return result


def _require_lawless(options: Options) -> None:
    if options.laws or options.skewed or options.scale is not None:
        raise ValueError(
            f"target is the quantile {options.target}, which is fitted with no law; leave out "
            "errors and scale, or pass target='median'."
        )


def _require_censorable(options: Options) -> None:
    if isinstance(options.target, float):
        raise ValueError(
            f"target is the quantile {options.target}, which cannot be fitted with censored; "
            "pass target='median', and take other quantiles from prediction_interval."
        )
    if options.scale is not None:
        raise ValueError("scale cannot be given with censored; leave it out, to be estimated.")
    for law in options.laws or ():
        if not has_tails(law):
            raise ValueError(
                f"errors has the law {law}, which cannot be fitted with censored; pass 'auto', "
                "'gaussian', or a Student or LogGamma from rhofast.families."
            )


def _fit_absorbed(table: Table, options: Options, omit: bool) -> Regression:
    require_size(table)
    others, sorting = sorted_by_level(table)
    found, effects = estimate_absorbed(others, options, sorting.sizes)
    fields = absorbed_fields(found, Absorption.of(found, effects, table, sorting), table)
    return AbsorbedRegression.build(found, others, omit, **fields)


def fit_table(
    table: Table, options: Options, omit: bool = False, sides: Floats | None = None
) -> Regression:
    if table.encoder.coded is not None:
        if (sides is None or not sides.any()) and can_absorb(options, len(table.y)):
            return _fit_absorbed(table, options, omit)
        table = table.with_dummies()
    require_size(table)
    if sides is not None and sides.any():
        _require_censorable(options)
        return CensoredRegression.build(estimate_censored(table, sides, options), table, omit)
    if isinstance(options.target, float):
        _require_lawless(options)
        return QuantileRegression.build(estimate_quantile(table, options), table, omit)
    if not options.screened and options.target != "mean":
        require_room(len(table.y))
    result = Regression.build(estimate(table, options), table, omit)
    if options.scale is not None and 2 * np.count_nonzero(result.outliers) > len(table.y):
        raise ValueError(
            f"scale is {options.scale:g}, which does not describe the errors of most rows; "
            "check its units, or leave it out."
        )
    return result
