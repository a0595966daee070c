"""`multi_index`: check the arguments, search for a structure by evidence, and reweigh."""

import warnings
from collections.abc import Collection, Sequence
from typing import Any, Literal

import numpy as np

from rhofast._data import Table
from rhofast._data.validation import Floats, require_choice, require_memory
from rhofast._estimators.glm_arguments import read_family, read_rows
from rhofast._estimators.smoother_arguments import read_norm, read_structures
from rhofast._results.multi_index import MultiIndex
from rhofast._smoothers.scattered import tuning
from rhofast._smoothers.scattered.blend import blended, misfits
from rhofast._smoothers.scattered.factors import with_factors
from rhofast._smoothers.scattered.finalists import finalists
from rhofast._smoothers.scattered.fitted import Fitted, Mean
from rhofast._smoothers.scattered.gross import gross_rows
from rhofast._smoothers.scattered.growth import NAMES, gather, label
from rhofast._smoothers.scattered.model import Points, SumOfTerms
from rhofast._smoothers.scattered.scoring import Scoring
from rhofast._smoothers.scattered.surface import FittedSurface
from rhofast._smoothers.scattered.table_rule import choose
from rhofast._smoothers.scattered.units import Units, arranged, points_of
from rhofast._smoothers.scattered.weighting import Weighting, feature_size, reweigh
from rhofast._smoothers.scattered.wide import screened
from rhofast._threads import count_workers
from rhofast.families._laws import GAUSSIAN
from rhofast.families._links import LINKS
from rhofast.families._responses import FAMILIES, Response

MAX_COLUMNS = 200
LEAST_ROWS = 10
_OVERSHOOT = 0.25  # how far a prediction may pass the range of y, as a share of that range
_NEIGHBOURS = 50_000  # the most rows that are checked for detail that the fit has missed


def multi_index(
    X: Any,
    y: Any = None,
    *,
    family: Literal["gaussian", "poisson", "binomial", "gamma", "tweedie"] | None = None,
    p: float = 2,
    structure: str | Sequence[str] = "auto",
    weights: Any = None,
    offset: Any = None,
    groups: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    data: Any = None,
    workers: int = 1,
) -> MultiIndex:
    """Fit y = Σ f_i(E_i x) + error to a table, choosing the structure and resisting outliers.

    Each f_i is a smooth function of one or two linear indices: assumption F of Goldenshluger and
    Lepski. Evidence, the marginal likelihood of the penalised splines, settles the structure. Their
    oracle rule has the last choice among a few finalists, and changes little. Forests add what
    the components miss, if that predicts better.

    Parameters
    ----------
    X, y, weights, nan_policy, data
        As in `rhofast.regress`. X may have up to 200 columns, dummies included. Past 30, they
        are screened first.
    family : "gaussian", "poisson", "binomial", "gamma" or "tweedie", optional
        With a family of `rhofast.glm`, the sum is the log of the mean, or the logit of the chance.
        The default is "binomial" if y is 0 or 1, and otherwise "gaussian".
    offset : array_like, shape (n,), optional
        Added to the sum, as in `rhofast.glm`.
    groups : array_like, shape (n,), optional
        Labels of the rows that belong together, which the bands allow for.
    p : float
        The norm of the loss, from 1 to infinity.
    structure : str or list of str
        "auto", or those to choose among: "constant", "linear", "single index", "additive",
        "projection pursuit", "multi-index" and "mixed".
    workers : int
        Threads for the passes over a long table, and for the forests; -1 for every core. The
        result does not depend on it.

    Returns
    -------
    MultiIndex
        The `structure`, its `directions` and `components`, and the `outliers`.

    References
    ----------
    Goldenshluger and Lepski (2009), Structural adaptation via Lp-norm oracle inequalities.

    Geurts, Ernst and Wehenkel (2006), Extremely randomized trees.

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
    table, extras = read_rows(X, y, data, weights, groups, True, nan_policy, offset=offset)
    name = offset if isinstance(offset, str) else None
    return fit_table(
        table,
        p,
        allowed,
        nan_policy == "omit",
        family,
        offset_name=name,
        workers=count_workers(workers),
        **extras,
    )


def fit_table(
    table: Table, p: float, allowed: Collection[str], omit: bool = False, family: str | None = None,
    *, offset: Floats | None = None, offset_name: str | None = None, workers: int = 1,
) -> MultiIndex:  # fmt: skip
    if family is None:
        family = "binomial" if np.array_equal(np.unique(table.y), [0, 1]) else "gaussian"
    require_choice(family, "family", ("gaussian", *FAMILIES))
    n_rows, width = table.X.shape
    if not 0 < width <= MAX_COLUMNS:
        raise ValueError(
            f"X has {width} columns, dummies included; pass 1 to {MAX_COLUMNS}. "
            "select_features can find the ones that matter."
        )
    if n_rows < LEAST_ROWS:
        raise ValueError(f"X has too few rows: {n_rows}; pass at least {LEAST_ROWS}.")
    require_memory(n_rows * (400 + 100 * width), f"X of shape {table.X.shape}", "use fewer rows")
    offset = np.zeros(n_rows) if offset is None else offset
    # The screen of columns uses only the ranks of y, so the offset can be taken out without a link.
    rates = table.y - offset if family == "gaussian" else table.y * np.exp(offset.min() - offset)
    table = screened(table._replace(y=rates))._replace(y=table.y)
    rows, places = arranged(table, offset, workers)
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):
        if family == "gaussian":
            fitted = _fit_gaussian(
                table._replace(y=table.y - offset).take(rows), p, allowed, workers
            )
        else:
            response, unit = read_family(table, family)
            fitted = _fit_family(
                table.take(rows), response.take(rows), unit, offset[rows], p, allowed, workers
            )
        name = str(label(fitted.model, allowed))
        # Separated classes leave smooth residuals, which would set off this warning falsely.
        if allowed == NAMES and family != "binomial":
            _warn_if_too_fine(fitted.model, np.array(table.encoder.names)[fitted.units.varies])
        events = np.count_nonzero(table.y)
        events = min(events, np.count_nonzero(table.y - 1)) if family == "binomial" else events
        forests = allowed == NAMES and (family == "gaussian" or events >= tuning.LEAST_EVENTS)
        surface = (
            blended(fitted.model, fitted.weights) if forests else FittedSurface.of(fitted.model)
        )
        return MultiIndex.build(
            fitted, surface, family, name, table, places, offset, offset_name, omit
        )


def _points(table: Table, units: Units, workers: int) -> Points:
    points = points_of(table, units)._replace(workers=workers)
    return with_factors(points, table.encoder.terms.values(), units.varies)


def _fit_gaussian(table: Table, p: float, allowed: Collection[str], workers: int) -> Fitted:
    units = Units.of(table)
    base = _points(table, units, workers)
    model, weighting = _estimate(base, p, allowed)
    if allowed == NAMES:  # the forests can fit what the components miss, so unflag those rows
        weighting = weighting._replace(flags=weighting.flags & ~misfits(model, weighting.flags))
    sound = table.y[~weighting.flags]
    margin = _OVERSHOOT * np.ptp(sound)
    mean = Mean(LINKS["identity"], (sound.min() - margin, sound.max() + margin))
    noise = float(weighting.noise * units.size * units.weight**0.5)
    return Fitted(
        model, units, mean, weighting.flags, GAUSSIAN, noise, weighting.varying, table.groups,
        base.weights * ~weighting.flags,
    )  # fmt: skip


def _fit_family(
    table: Table, response: Response, unit: float, offset: Floats, p: float,
    allowed: Collection[str], workers: int,
) -> Fitted:  # fmt: skip
    """The response holds y divided by `unit`."""
    flags = gross_rows(table, response, offset)
    sound = np.flatnonzero(~flags)
    table, response, offset = table.take(sound), response.take(sound), offset[sound]
    units = Units.of(table)._replace(level=0.0, size=1.0)
    scoring = Scoring.of(_points(table, units, workers), response, offset)
    model = choose(scoring.search(allowed), p)
    law, noise = scoring.law(model, unit)
    # A group for each row gives sandwich bands, which hold if the law's variance is wrong. A binary
    # y needs none, since its mean fixes its variance.
    groups = np.arange(len(sound)) if table.groups is None and not response.binary else table.groups
    if not response.y.any():  # every residual is zero, so a sandwich would have no width
        groups = None
    mean = Mean(response.link, scoring.limits, unit)
    return Fitted(model, units, mean, flags, law, noise, False, groups, model.points.weights)


def _warn_if_too_fine(model: SumOfTerms, names: Any) -> None:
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


def _estimate(base: Points, p: float, allowed: Collection[str]) -> tuple[SumOfTerms, Weighting]:
    best, pool = gather(base, allowed)
    weighting, best = _settle(base, best, True)
    size = feature_size(base, best, weighting)
    if size:  # the flagged rows may be a narrow feature, so search again with them counted in
        lenient = gather(base._replace(least_scale=size), allowed)[0]
        base = base._replace(least_scale=size) if weighting.crowded else base
        best, pool = gather(base, allowed, lenient)
        weighting, best = _settle(base, best, True)
    models = finalists(weighting.points, best, pool, allowed)
    if best not in models:  # the search's leader is not allowed, or not the best after all
        weighting, leader = _settle(base, models[0], label(models[0]) != "linear")
        models = finalists(weighting.points, leader, [one.terms for one in models[1:]], allowed)
    return choose(models, p), weighting


def _settle(base: Points, model: SumOfTerms, curved: bool) -> tuple[Weighting, SumOfTerms]:
    """Reweigh and refit, until the weights hold still."""
    for turn in range(5):
        old, weighting = model.points.weights, reweigh(base, model)
        model = SumOfTerms(weighting.points, model.terms, 2).refined(6, 0.3)
        if curved and not turn and not all(term.power for term in model.terms):
            trial = SumOfTerms(model.points, [term.revived() for term in model.terms], 3)
            if trial.score < model.score:
                model = trial.refined(6, 0.3)
                continue
        new = weighting.points.weights
        if np.mean(np.abs(new - old) > 0.5 * np.maximum(new, old)) < 0.02:
            break
    return weighting, model.thinned().refined(2, 0.3)
