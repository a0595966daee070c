"""`glm`: check the arguments, estimate, and build the result."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np

from rhofast._data import Table, response_or_frame
from rhofast._data.validation import Floats, require_choice
from rhofast._engine.absorbed.generalised import estimate_absorbed
from rhofast._engine.absorbed.levels import sorted_by_level
from rhofast._engine.generalised_estimate import (
    GeneralisedEstimate,
    estimate_generalised,
    generalised,
)
from rhofast._estimators.glm_arguments import check_inflation, read_family, read_rows
from rhofast._estimators.regression_arguments import (
    first_few,
    read_contamination,
    require_size,
    warn_if_aliased,
)
from rhofast._results.absorbed import AbsorbedGeneralisedRegression, Absorption, absorbed_fields
from rhofast._results.glm import GeneralisedFit, GeneralisedRegression
from rhofast._results.inflated import InflatedRegression
from rhofast._results.parametric import shared_fields
from rhofast._split import is_chunked
from rhofast._threads import count_workers
from rhofast.families._responses import FAMILIES, Response
lazy from rhofast._estimators.chunked import glm_in_chunks


def glm(
    X: Any,
    y: Any = None,
    *,
    family: Literal["poisson", "binomial", "gamma", "tweedie"],
    link: Literal["log", "logit", "probit", "cloglog", "identity"] | None = None,
    weights: Any = None,
    trials: Any = None,
    offset: Any = None,
    groups: Any = None,
    inflation: bool = False,
    contamination: Literal["auto"] | None = "auto",
    intercept: bool = True,
    nan_policy: Literal["raise", "omit"] = "raise",
    data: Any = None,
    workers: int = 1,
) -> GeneralisedRegression:
    """Fit a generalised linear model that gross errors cannot move.

    A screen sets aside the rows that are detached from the rest, in y or in X. The others get the
    classical fit, with standard errors that hold if the law is wrong. The plain law and its
    overdispersed form compete by the ρ-criterion.

    Parameters
    ----------
    X, y, groups, intercept, nan_policy, data, workers
        As in `rhofast.regress`.
    family : "poisson", "binomial", "gamma" or "tweedie"
        "tweedie" is for amounts with exact zeros, and its power is estimated. Counts and
        proportions with fractions are fitted by quasi-likelihood.
    link : str, optional
        "log" (the default) or "identity". For "binomial", "logit" (the default), "probit",
        "cloglog", "log" or "identity".
    weights : array_like, shape (n,), optional
        Each row's variance is divided by its weight. Only their ratios matter. With a formula,
        a column's name will do.
    trials : array_like, shape (n,), or number, optional
        For "binomial", when y counts successes. With a formula, a column's name will do.
    offset : array_like, shape (n,), optional
        Added to the linear predictor, such as the log of an exposure. A name will do here too.
        New rows then take their offset from the column of that name.
    inflation : bool
        For "poisson", whether to add a logistic model of excess zeros on the same columns.
    contamination : "auto" or None
        None turns the screen off.

    Returns
    -------
    GeneralisedRegression
        With `inflation`, an `InflatedRegression`.

    References
    ----------
    McCullagh and Nelder (1989), Generalized Linear Models.

    Lambert (1992), Zero-inflated Poisson regression.

    Dunn and Smyth (2005), Series evaluation of Tweedie exponential dispersion model densities.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> rng = np.random.default_rng(0)
    >>> x = rng.normal(size=2000)
    >>> y = rng.poisson(np.exp(1 + 0.5 * x))
    >>> y[:100] = 200
    >>> fit = rhofast.glm(x, y, family="poisson")
    >>> fit.params.round(1).tolist(), str(fit.errors), bool(fit.outliers[:100].all())
    ([1.0, 0.5], 'poisson', True)
    """
    require_choice(family, "family", FAMILIES)
    require_choice(inflation, "inflation", (True, False))
    screened, workers = read_contamination(contamination), count_workers(workers)
    if trials is not None and family != "binomial":
        raise ValueError(
            "trials goes with family='binomial'; for an exposure, pass its log as offset."
        )
    omit = nan_policy == "omit"
    fit: Callable[..., GeneralisedFit] = partial(
        fit_table, family=family, link=link, inflation=bool(inflation), screened=screened,
        workers=workers, omit=omit, offset_name=offset if isinstance(offset, str) else None,
    )  # fmt: skip
    source, result = response_or_frame(X, y, data), None
    if is_chunked(X) or is_chunked(source):
        obstacles = {
            "groups": groups is not None, "inflation": bool(inflation),
            f"link={link!r}": link == "identity" or (link, family) == ("log", "binomial"),
        }  # fmt: skip
        result = glm_in_chunks(
            {"X": X, "y": source, "weights": weights, "offset": offset, "trials": trials}, fit,
            _separation, obstacles, intercept=intercept, nan_policy=nan_policy, family=family,
        )  # fmt: skip
    if result is None:
        table, extras = read_rows(
            X,
            y,
            data,
            weights,
            groups,
            intercept,
            nan_policy,
            codes=True,
            offset=offset,
            trials=trials,
        )
        result = fit(table, **extras).result
    warn_if_aliased(result)
    if result.separation:
        warnings.warn(result.separation, stacklevel=2)
    return result


def fit_table(
    table: Table,
    family: str,
    *,
    screened: bool,
    workers: int,
    link: str | None = None,
    inflation: bool = False,
    offset: Floats | None = None,
    trials: Floats | None = None,
    offset_name: str | None = None,
    omit: bool = False,
) -> GeneralisedFit:
    """Fit a table that has been read, with no warnings."""
    require_size(table)
    response, unit = read_family(table, family, link, trials)
    if inflation:
        check_inflation(response)
    offset = np.zeros(len(table.y)) if offset is None else offset
    own: dict[str, Any] = {
        "target": "mean", "link": response.link.name, "_unit": unit, "_offset_name": offset_name,
    }  # fmt: skip
    if table.encoder.coded is not None:
        if not (inflation or response.confined):
            return _fit_absorbed(table, response, offset, unit, screened, workers, omit, own)
        require_size(table := table.with_dummies())
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        procedure = generalised(
            table, response, offset, unit, screened=screened, inflated=inflation, workers=workers
        )
        estimate = estimate_generalised(procedure)
    result = (InflatedRegression if inflation else GeneralisedRegression)(
        **shared_fields(estimate, table, omit), **own, separation=_separation(estimate, table),
        _observed=table.y.copy(),
    )  # fmt: skip
    return GeneralisedFit(result, estimate, unit)


def _fit_absorbed(
    table: Table, response: Response, offset: Floats, unit: float, screened: bool, workers: int,
    omit: bool, own: dict[str, Any],
) -> GeneralisedFit:  # fmt: skip
    others, sorting = sorted_by_level(table)
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        procedure = generalised(
            others, response.take(sorting.order), offset[sorting.order], unit,
            screened=screened, workers=workers,
        )  # fmt: skip
        estimate, effects = estimate_absorbed(procedure, sorting.sizes)
    absorption = Absorption.of(estimate, effects, table, sorting)
    fields = shared_fields(estimate, others, omit) | absorbed_fields(estimate, absorption, table)
    separation = None
    if effects.runaway is not None:
        coding = absorption.coding
        sizes = np.abs(coding.parameters.values(*effects.runaway, coding.shared))
        separation = _name_causes(np.where(coding.aliased, 0, sizes), table)
    result = AbsorbedGeneralisedRegression(
        **fields, **own, separation=separation, _observed=others.y
    )
    return GeneralisedFit(result, estimate, unit)


def _separation(estimate: GeneralisedEstimate, table: Table) -> str | None:
    if estimate.solution.runaway is None:
        return None
    sizes = np.abs(estimate.design.per_unit(estimate.solution.runaway))
    sizes[table.intercept :] *= estimate.design.spreads[:-1]
    return _name_causes(sizes, table)


def _name_causes(sizes: Floats, table: Table) -> str:
    """`sizes` say how fast each parameter runs away."""
    sizes[: table.intercept] *= not sizes[1:].any() or sizes[1:].max() < 0.01 * sizes[0]
    names = ("intercept",) * table.intercept + table.encoder.names
    causes = first_few([names[j] for j in np.flatnonzero(sizes > 0.1 * sizes.max())])
    return (
        f"separation: {causes} can predict some of y perfectly, so no finite estimate is best. "
        "They are held back by a fraction of an observation; drop or merge columns."
    )
