"""`multi_index`: check the arguments, search, reweigh, and let the oracle rule choose."""

from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np

from rhofast._distributions.sample import column_units
from rhofast._multi_index.result import MultiIndex, Units
from rhofast._multi_index.weighting import Weighting, reweigh
from rhofast._oracle.growth import NAMES, gather, label
from rhofast._oracle.scattered import Model, Points
from rhofast._oracle.table_rule import choose
from rhofast._oracle.terms import Term
from rhofast._regression.ties import find_levels, level_gap
from rhofast._smoothing.arrays import read_norm, read_structures
from rhofast._tables import Table, read_table, response_or_frame
from rhofast._validation import require_memory

MAX_COLUMNS = 30
LEAST_ROWS = 10
_LEAST_NOISE = 2e-4  # of the spread of y: under it, the splines' own error would pass for structure
_REACH = 12.0  # in score: models this far behind the best are not offered to the rule
_SCREENING_ROWS = 5000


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
        As in `rhofast.regress`. X may have up to 30 columns, dummies included.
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
    units = _units(table)
    order = np.random.default_rng(0).permutation(n_rows)
    weights = np.ones(n_rows) if table.weights is None else table.weights[order] / units.weight
    with np.errstate(over="ignore"):
        y = ((table.y[order] - units.level) / units.size).clip(-1e60, 1e60)
    least_scale, levels = _LEAST_NOISE, find_levels(y)
    if levels.coarse:  # a robust fit would call every other level outliers
        least_scale = max(least_scale, 0.7 * level_gap(y, y - levels.mode, levels))
    base = Points(
        units.columns(table.X[order]), y, weights, float(n_rows), _LEAST_NOISE**2, least_scale
    )
    best, pool = gather(base, allowed)
    weighting, best = _settle(base, best, True)
    models = _finalists(weighting.points, best, pool, allowed)
    if best not in models:  # the search's leader is not allowed, or not the best after all
        weighting, leader = _settle(base, models[0], label(models[0]) != "linear")
        models = _finalists(weighting.points, leader, [one.terms for one in models[1:]], allowed)
    model = choose(models, p)
    return MultiIndex.build(model, str(label(model, allowed)), weighting, table, units, order, omit)


def _units(table: Table) -> Units:
    both = np.column_stack([table.X, table.y])
    centres, spreads = column_units(both)
    varies = (table.X[0] != table.X).any(axis=0)
    for j in np.flatnonzero(varies):
        # A column that is mostly one value, or skewed, has a MAD far under its useful range.
        spreads[j] = max(spreads[j], np.ptp(np.quantile(table.X[:, j] / 3.3, [0.05, 0.95])))
    varies[0] |= not varies.any()
    weight = 1.0 if table.weights is None else float(np.median(table.weights))
    return Units(
        varies, centres[:-1][varies], spreads[:-1][varies], centres[-1], spreads[-1], weight
    )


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


def _finalists(
    points: Points, best: Model, pool: list[list[Term]], allowed: Collection[str]
) -> list[Model]:
    """Return the best allowed model of each structure that is near the best of all, in order."""
    sample = points if len(points.y) < 2 * _SCREENING_ROWS else points.head(_SCREENING_ROWS)
    found = [best] * (label(best, allowed) is not None)
    bar = (
        min((one if sample is points else Model(sample, one.terms)).score for one in found)
        if found
        else np.inf
    )
    seen = {_signature(best.terms)}
    for terms in reversed(pool):
        if _signature(terms) in seen:
            continue
        seen.add(_signature(terms))
        model = Model(sample, terms)
        if model.score < bar + 5 * _REACH and label(model, allowed) is not None:
            bar = min(bar, model.score)
            found.append(
                (model if sample is points else Model(points, terms)).refined(4, 0.5).thinned()
            )
    found = [one for one in found if label(one, allowed) is not None] or [Model(points, [])]
    found.sort(key=lambda one: one.score)
    leaders = {label(one): one for one in reversed(found)}.values()
    return sorted(
        (one for one in leaders if one.score <= found[0].score + _REACH), key=lambda one: one.score
    )


def _signature(terms: Sequence[Term]) -> tuple[Any, ...]:
    """Models that share this are the same structure, give or take a turn."""
    return tuple(
        sorted((one.width, one.straight, one.directions.tobytes() * one.aligned) for one in terms)
    )
