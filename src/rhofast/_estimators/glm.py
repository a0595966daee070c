"""`glm`: check the arguments, estimate, and build the result."""

import warnings
from typing import Any, Literal

import numpy as np

from rhofast._data import Table, read_table, response_or_frame
from rhofast._data.rows import read_column, require_aligned, usable_rows
from rhofast._data.validation import Floats, refuse, require_choice
from rhofast._engine import model_tuning as tuning
from rhofast._engine.design import make_design
from rhofast._engine.estimate import Estimate, Search
from rhofast._engine.generalised import Outcome, estimate
from rhofast._engine.likelihood import Likelihood
from rhofast._engine.remote import lost_tails
from rhofast._engine.responses import FAMILIES, Response, rough_quantile
from rhofast._estimators.regression_arguments import require_size, warn_if_aliased
from rhofast._results.common import by_input_row, listed_rows
from rhofast._results.glm import GeneralisedRegression
from rhofast._threads import count_workers


def glm(
    X: Any,
    y: Any = None,
    *,
    family: Literal["poisson", "binomial", "gamma"],
    trials: Any = None,
    offset: Any = None,
    intercept: bool = True,
    nan_policy: Literal["raise", "omit"] = "raise",
    data: Any = None,
    workers: int = 1,
) -> GeneralisedRegression:
    """Fit a generalised linear model that resists outliers.

    The link is the log, or the logit for "binomial". Counts may be overdispersed: the plain law
    and its overdispersed form compete by the penalised ρ-criterion.

    Parameters
    ----------
    X, y, intercept, nan_policy, data, workers
        As in `rhofast.regress`.
    family : "poisson", "binomial" or "gamma"
    trials : array_like, shape (n,), or number, optional
        For "binomial", when y counts successes. With a formula, a column's name will do.
    offset : array_like, shape (n,), optional
        Added to the linear predictor, such as the log of an exposure. A name will do here too.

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
    if trials is not None and family != "binomial":
        raise ValueError(
            "trials goes with family='binomial'; for an exposure, pass its log as offset."
        )
    source, omit = response_or_frame(X, y, data), nan_policy == "omit"
    table = read_table(X, source, None, intercept, nan_policy)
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
    if family != "gamma" and np.mean(table.y > tuning.LARGEST_COUNT / 100) > 0.3:
        raise ValueError("y has counts over 1e13, too large to be exact; use family='gamma'.")
    sizes = extras.get("trials", np.ones(len(table.y))).copy()
    offsets = extras.get("offset", np.zeros(len(table.y)))
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        result = _fit(table, FAMILIES[family], sizes, offsets, count_workers(workers), omit)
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


def _fit(
    table: Table, kind: type[Response], trials: Floats, offset: Floats, workers: int, omit: bool
) -> GeneralisedRegression:
    design, rows = make_design(table.X, np.zeros(len(offset)), table.intercept, None)
    design.spreads[-1], rows.workers = 1.0, workers
    unit = rough_quantile(table.y) if kind.always_dispersed else 1.0
    limits = (1e-100, 1e100) if kind.always_dispersed else (0, tuning.LARGEST_COUNT)
    response = kind((table.y / unit).clip(*limits), trials)
    model = Likelihood(rows, response, offset - np.log(unit))
    outcome = estimate(model, design)
    winner = outcome.winner
    for j in design.stored_columns()[lost_tails(rows, outcome.aside)]:
        warnings.warn(
            f"the long tail of {table.encoder.names[j]} does not follow the fit to the other rows, "
            "so it is flagged, and predictions there will be off; try the log of that column.",
            stacklevel=3,
        )
    fit = Estimate(design, rows, Search(None, True), winner.coefficients, 1.0)
    names = ("intercept",) * table.intercept + table.encoder.names
    return GeneralisedRegression.build(
        fit, table, omit, errors=response.law(winner.dispersion), upsilon=outcome.upsilon,
        net=tuple(response.law(one.dispersion) for one in outcome.net),
        separation=_separation(outcome, fit, table, names), _outcome=outcome, _response=response,
        _means=model.mean(winner), _observed=table.y.copy(), _unit=unit,
    )  # fmt: skip


def _separation(
    outcome: Outcome, fit: Estimate, table: Table, names: tuple[str, ...]
) -> str | None:
    if outcome.runaway is not None:
        sizes = np.abs(fit.design.per_unit(outcome.runaway))
        sizes[table.intercept :] *= fit.design.spreads[:-1]
        sizes[: table.intercept] *= not sizes[1:].any() or sizes[1:].max() < 0.01 * sizes[0]
        causes = ", ".join(
            name for name, size in zip(names, sizes, strict=True) if size > 0.1 * sizes.max()
        )
        return (
            f"separation: {causes} can predict some of y perfectly, so no finite estimate is best. "
            "These are held back by half an observation each; drop or merge columns."
        )
    if outcome.overlap is None or not len(outcome.overlap):
        return None
    rows = outcome.overlap if table.kept is None else np.flatnonzero(table.kept)[outcome.overlap]
    return (
        f"near separation: the classes overlap mainly through {listed_rows(rows)}. The "
        "size of the coefficients rests on them, so they were kept."
    )
