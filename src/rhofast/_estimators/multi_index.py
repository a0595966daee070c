"""`multi_index`: check the arguments, search, reweigh, and let the oracle rule choose."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np

from rhofast._data import Table, read_table, response_or_frame
from rhofast._data.validation import require_memory
from rhofast._estimators.smoother_arguments import read_norm, read_structures
from rhofast._results.multi_index import MultiIndex
from rhofast._smoothers.scattered.blend import blended
from rhofast._smoothers.scattered.factors import with_factors
from rhofast._smoothers.scattered.finalists import finalists
from rhofast._smoothers.scattered.growth import NAMES, gather, label
from rhofast._smoothers.scattered.model import Model, Points
from rhofast._smoothers.scattered.surface import Surface
from rhofast._smoothers.scattered.table_rule import choose
from rhofast._smoothers.scattered.units import Units, points_of
from rhofast._smoothers.scattered.weighting import Weighting, feature_size, reweigh
from rhofast._smoothers.scattered.wide import screened

MAX_COLUMNS = 200
LEAST_ROWS = 10
_NEIGHBOURS = 50_000  # rows in which detail that the fit has missed is looked for


def multi_index(
    X: Any,
    y: Any = None,
    *,
    p: float = 2,
    structure: str | Sequence[str] = "auto",
    weights: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    data: Any = None,
) -> MultiIndex:
    """Fit y = Σ f_i(E_i x) + error to a table, choosing the structure and resisting outliers.

    Each f_i is a smooth function of one or two linear indices: assumption F of Goldenshluger and
    Lepski, whose rule chooses the structure and the smoothness.

    Parameters
    ----------
    X, y, weights, nan_policy, data
        As in `rhofast.regress`. X may have up to 200 columns, dummies included. Past 30, they
        are screened first.
    p : float
        The norm of the loss, from 1 to infinity.
    structure : str or list of str
        "auto", or those to choose among: "constant", "linear", "single index", "additive",
        "projection pursuit", "multi-index" and "mixed".

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(1000, 4))
    >>> y = (X @ [0.6, 0, 0.8, 0]) ** 2 + rng.normal(0, 0.2, 1000)
    >>> y[:50] = 99
    >>> fit = rhofast.multi_index(X, y)
    >>> fit.structure, fit.directions.round(1).tolist(), bool(fit.outliers[:50].all())
    ('single index', [[0.6, 0.0, 0.8, 0.0]], True)
    """
    p, allowed = read_norm(p), read_structures(structure, NAMES)
    table = read_table(X, response_or_frame(X, y, data), weights, True, nan_policy)
    return fit_table(table, p, allowed, nan_policy == "omit")


def fit_table(table: Table, p: float, allowed: Collection[str], omit: bool = False) -> MultiIndex:
    n_rows, width = table.X.shape
    if not 0 < width <= MAX_COLUMNS:
        raise ValueError(
            f"X has {width} columns, dummies included; pass 1 to {MAX_COLUMNS}. "
            "select_features can find the ones that matter."
        )
    if n_rows < LEAST_ROWS:
        raise ValueError(f"X has too few rows: {n_rows}; pass at least {LEAST_ROWS}.")
    require_memory(n_rows * (400 + 100 * width), f"X of shape {table.X.shape}", "use fewer rows")
    table = screened(table)
    with np.errstate(over="ignore", invalid="ignore"):
        units = Units.of(table)
        base, places = points_of(table, units)
        base = with_factors(base, table.encoder.terms.values(), units.varies)
        model, weighting = _estimate(base, p, allowed)
        name = str(label(model, allowed))
        if allowed == NAMES:
            _warn_if_too_fine(model, np.array(table.encoder.names)[units.varies])
        surface = blended(model) if allowed == NAMES else Surface.of(model)
        return MultiIndex.build(model, name, weighting, table, units, places, omit, surface)


def _warn_if_too_fine(model: Model, names: Any) -> None:
    """Warn if much of y is left over, and is correlated in rows that are neighbours on a column."""
    points, rows = model.points, slice(_NEIGHBOURS)
    residuals = model.residuals[rows] * np.sqrt(points.weights[rows])
    total = residuals @ residuals
    if len(residuals) < 200 or total < 0.1 * (points.weights[rows] @ points.y[rows] ** 2):
        return
    for name, column in zip(names, points.columns[:, rows], strict=True):
        ordered = residuals[column.argsort()]
        if max(abs(ordered[lag:] @ ordered[:-lag]) for lag in (1, 2, 3)) > 0.6 * total:
            warnings.warn(
                f"the residuals are correlated along {name}. If y cycles too fast for the fit, "
                "add its phase as a column; if its errors are correlated, the bands do not hold.",
                stacklevel=4,
            )


def _estimate(base: Points, p: float, allowed: Collection[str]) -> tuple[Model, Weighting]:
    best, pool = gather(base, allowed)
    weighting, best = _settle(base, best, True)
    size = feature_size(base, best, weighting)
    if size:  # search again with those rows as ordinary ones, then go on from there
        lenient = gather(base._replace(least_scale=size), allowed)[0]
        best, pool = gather(base, allowed, lenient)
        weighting, best = _settle(base, best, True)
    models = finalists(weighting.points, best, pool, allowed)
    if best not in models:  # the search's leader is not allowed, or not the best after all
        weighting, leader = _settle(base, models[0], label(models[0]) != "linear")
        models = finalists(weighting.points, leader, [one.terms for one in models[1:]], allowed)
    return choose(models, p), weighting


def _settle(base: Points, model: Model, curved: bool) -> tuple[Weighting, Model]:
    """Reweigh and refit, until the weights hold still."""
    for turn in range(5):
        old, weighting = model.points.weights, reweigh(base, model)
        model = Model(weighting.points, model.terms, 2).refined(6, 0.3)
        if curved and not turn and not all(term.power for term in model.terms):
            trial = Model(model.points, [term.revived() for term in model.terms], 3)
            if trial.score < model.score:
                model = trial.refined(6, 0.3)
                continue
        new = weighting.points.weights
        if np.mean(np.abs(new - old) > 0.5 * np.maximum(new, old)) < 0.02:
            break
    return weighting, model.thinned().refined(2, 0.3)
