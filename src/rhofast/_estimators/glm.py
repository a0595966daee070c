"""`glm`: check the arguments, estimate, and build the result."""

import warnings
from typing import Any, Literal

import numpy as np

from rhofast._data import Table, frame_of, read_table, response_or_frame
from rhofast._data.rows import read_column, require_aligned, usable_rows
from rhofast._data.validation import HUGE, Floats, refuse, require_choice
from rhofast._engine.generalised_estimate import GeneralisedEstimate, estimate_generalised
from rhofast._estimators.regression_arguments import (
    read_contamination,
    require_size,
    warn_if_aliased,
)
from rhofast._results.common import by_input_row
from rhofast._results.glm import GeneralisedRegression
from rhofast._results.parametric import shared_fields
from rhofast._threads import count_workers
from rhofast.families._responses import FAMILIES

_LARGEST_COUNT = 1e15  # past which a count is taken as that


def glm(
    X: Any,
    y: Any = None,
    *,
    family: Literal["poisson", "binomial", "gamma"],
    trials: Any = None,
    offset: Any = None,
    groups: Any = None,
    contamination: Literal["auto"] | None = "auto",
    intercept: bool = True,
    nan_policy: Literal["raise", "omit"] = "raise",
    data: Any = None,
    workers: int = 1,
) -> GeneralisedRegression:
    """Fit a generalised linear model that gross errors cannot move.

    A screen sets aside the rows that are detached from the rest, in y or in X. The others get the
    classical fit, with standard errors that hold if the law is wrong. The link is the log, or the
    logit for "binomial". The plain law and its overdispersed form compete by the ρ-criterion.

    Parameters
    ----------
    X, y, groups, intercept, nan_policy, data, workers
        As in `rhofast.regress`.
    family : "poisson", "binomial" or "gamma"
    trials : array_like, shape (n,), or number, optional
        For "binomial", when y counts successes. With a formula, a column's name will do.
    offset : array_like, shape (n,), optional
        Added to the linear predictor, such as the log of an exposure. A name will do here too.
    contamination : "auto" or None
        None turns the screen off.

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
    screened, workers = read_contamination(contamination), count_workers(workers)
    if trials is not None and family != "binomial":
        raise ValueError(
            "trials goes with family='binomial'; for an exposure, pass its log as offset."
        )
    source, omit = response_or_frame(X, y, data), nan_policy == "omit"
    table = read_table(X, source, None, intercept, nan_policy)
    table = table.grouped(groups, frame_of(X, source), omit)
    n_rows = len(table.y if table.kept is None else table.kept)
    given = {"offset": offset, "trials": trials}
    require_aligned(X=X, y=source, **given)
    extras = {
        name: read_column(one, name, source, n_rows)
        for name, one in given.items()
        if one is not None
    }
    kept, _ = usable_rows(extras, None, n_rows, omit)
    table = table if kept is None else table.restricted(kept)
    extras = {name: one if table.kept is None else one[table.kept] for name, one in extras.items()}
    require_size(table)
    # Omitted rows are ones, which suit every family, so that an error names the caller's row.
    parts = (table.y, extras["trials"]) if "trials" in extras else (table.y,)
    _check_response(family, *(by_input_row(one.view(), table.kept, 1.0) for one in parts))
    if family != "gamma" and np.mean(table.y > _LARGEST_COUNT / 100) > 0.3:
        raise ValueError("y has counts over 1e13, too large to be exact; use family='gamma'.")
    sizes = extras.get("trials", np.ones(len(table.y))).copy()
    offsets = extras.get("offset", np.zeros(len(table.y)))
    amounts = family == "gamma"
    unit = float(np.median(table.y)) if amounts else 1.0
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        values = (table.y / unit).clip(*(1e-100, HUGE) if amounts else (0, _LARGEST_COUNT))
        response = FAMILIES[family](values, sizes)
        estimate = estimate_generalised(table, response, offsets - np.log(unit), screened, workers)
    solution = estimate.solution
    result = GeneralisedRegression(
        **shared_fields(estimate, table, omit), target="mean",
        errors=response.law(solution.dispersion), upsilon=solution.upsilon,
        net=tuple(map(response.law, solution.net)), separation=_separation(estimate, table),
        _observed=table.y.copy(), _unit=unit,
    )  # fmt: skip
    warn_if_aliased(result)
    if result.separation:
        warnings.warn(result.separation, stacklevel=2)
    return result


def _check_response(family: str, y: Floats, trials: Floats | None = None) -> None:
    if family == "gamma":
        refuse(y <= 0, "y", "nonpositive", "a gamma response must be positive")
        return
    refuse(y < 0, "y", "negative", f"a {family} response is a count")
    remedy = "pass counts" + " of successes, with trials" * (family == "binomial")
    refuse(y != np.rint(y), "y", "fractional", remedy)
    if trials is not None:
        refuse(
            (trials < 1) | (trials != np.rint(trials)), "trials", "invalid", "pass counts from 1"
        )
        refuse(y > trials, "y", "too large", "successes cannot exceed trials")
    elif family == "binomial":
        refuse(y > 1, "y", "too large", "pass 0 and 1, or counts with trials")


def _separation(estimate: GeneralisedEstimate, table: Table) -> str | None:
    if estimate.solution.runaway is None:
        return None
    sizes = np.abs(estimate.design.per_unit(estimate.solution.runaway))
    sizes[table.intercept :] *= estimate.design.spreads[:-1]
    sizes[: table.intercept] *= not sizes[1:].any() or sizes[1:].max() < 0.01 * sizes[0]
    names = ("intercept",) * table.intercept + table.encoder.names
    causes = ", ".join(names[j] for j in np.flatnonzero(sizes > 0.1 * sizes.max()))
    return (
        f"separation: {causes} can predict some of y perfectly, so no finite estimate is best. "
        "They are held back by a fraction of an observation; drop or merge columns."
    )
