"""`select_features`: search under each link, and let the best subsets compete."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cache
from math import e, log
from typing import Any, Literal

import numpy as np

from rhofast._data import Table, read_table, response_or_frame
from rhofast._data.validation import Floats, Indices, frozen, require_between, require_choice
from rhofast._engine import tuning
from rhofast._engine.curves.descent import descend
from rhofast._engine.curves.estimate import CurveEstimate, settle
from rhofast._engine.curves.links import IndexLink, read_links
from rhofast._engine.estimate import LinearEstimate, Options, estimate
from rhofast._engine.selection.comparison import Ranked, compete, price
from rhofast._engine.selection.feature_search import FeatureColumns, FeatureSearch, Visit
from rhofast._engine.selection.terms import TermColumns
from rhofast._estimators.regression_arguments import read_options, reporter
from rhofast._results.curve import NonlinearResult
from rhofast._results.regression import Regression
from rhofast._results.selection import ranking_lines
from rhofast.families import ErrorLaw

_LEAST_ROWS = 5


@dataclass(frozen=True, eq=False, repr=False)
class FeatureSelection(Regression):
    """The `Regression` on the chosen columns. `predict` takes rows with all the columns.

    Attributes
    ----------
    selected : ndarray of int
        The chosen columns, in order. `params` is the intercept, then one for each of them.
    selected_terms : tuple of str
        The names of the chosen numeric columns, factors, or terms of the formula.
    link : str
        The name of the chosen link.
    ranking : tuple
        Each finalist's `label`, `size`, `errors`, `penalty` and `upsilon`, from best to worst.
    """

    selected: Indices
    selected_terms: tuple[str, ...]
    link: str
    ranking: tuple[Ranked, ...]

    def _notes(self, level: float) -> list[str]:
        return [f"Link:      {self.link}"] * (self.link != "identity") + ranking_lines(self.ranking)


@dataclass(frozen=True, eq=False, repr=False)
class LinkedSelection(FeatureSelection, NonlinearResult):
    _link: IndexLink = field(repr=False)

    def _eta(self, X: Any) -> tuple[Floats, Floats]:
        matrix = self._encoder.transform(X, self._omit)
        matrix = np.column_stack([np.ones(len(matrix)), matrix])
        return matrix, matrix @ self.params

    def predict(self, X: Any) -> Floats:
        """Return the link of the linear predictor at each row."""
        return self._link(self._eta(X)[1])

    def _matrix(self, X: Any) -> Floats:
        matrix, eta = self._eta(X)
        return matrix * self._link.slope(eta)[:, None]


def select_features(
    X: Any,
    y: Any = None,
    *,
    links: Any = None,
    penalty: float | None = None,
    prior: Literal["paper"] | None = None,
    errors: str | ErrorLaw | Sequence[str | ErrorLaw] = "auto",
    weights: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    data: Any = None,
    progress: bool | Callable[[str], object] = False,
) -> FeatureSelection:
    """Choose the few columns that matter in y = Ψ(intercept + X b) + error.

    This is section 7.4 of Baraud, Birgé and Sart. X may have more columns than rows. A factor,
    or a term of a formula, is taken or left whole.

    Parameters
    ----------
    X, y, errors, weights, nan_policy, data
        As in `rhofast.regress`.
    links : list, optional
        The links Ψ to choose among: vectorised functions that are monotone or unimodal, or
        "identity", "exp", "logistic", "tanh", "softplus" and "sinh". The default is the identity.
    penalty : float, optional
        For each selected column, in units of T, in place of the default.
    prior : "paper", optional
        Use the weights of section 7.4 for the part of the penalty that pays for the search.
    progress : bool or callable
        Whether to write a line to stderr after each round, or a function to give it to.

    Returns
    -------
    FeatureSelection
        The regression on the chosen columns, with `selected`, `selected_terms` and `ranking`.

    References
    ----------
    Baraud, Birgé and Sart (2017), A new method for estimation and model selection: ρ-estimation.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> rng = np.random.default_rng(0)
    >>> X = rng.normal(size=(100, 500))
    >>> y = 2 * X[:, 7] - 2 * X[:, 300] + rng.normal(size=100)
    >>> y[:10] = 99
    >>> rhofast.select_features(X, y).selected.tolist()
    [7, 300]
    """
    require_choice(prior, "prior", (None, "paper"))
    report, options, choices = (
        reporter(progress),
        read_options(errors)._replace(selecting=True),
        read_links(links),
    )
    table = read_table(X, response_or_frame(X, y, data), weights, True, nan_policy)
    n_rows, width = table.X.shape
    if n_rows < _LEAST_ROWS or not width or not table.intercept:
        raise ValueError(
            f"X has shape {table.X.shape}; pass at least {_LEAST_ROWS} rows and 1 column, and "
            "leave the intercept in a formula."
        )
    each = None if penalty is None else require_between(penalty, "penalty", 0, 1e12, "0 or more")

    groups = table.encoder.terms.values() if table.encoder.owners else ()
    blocks = [group for group in groups if len(group) > 1]
    n_terms = width - sum(len(block) - 1 for block in blocks)

    @cache
    def cost(count: int, size: int) -> float:
        if each is not None:
            return 4 * each * size
        if prior is None:
            # A factor is searched for once. Its further coefficients pay Hannan and Quinn's
            # price, the least that keeps a useless one out as the rows grow.
            return count * (price(n_rows) + log(n_terms)) + (size - count) * max(
                log(log(n_rows)), 1
            )
        search = count * log(e * n_terms / max(count, 1)) + log(len(choices) * n_terms)
        return size * price(n_rows) + search

    with np.errstate(over="ignore", invalid="ignore"):
        columns = FeatureColumns(
            table, TermColumns(width, blocks, cost, min(width, max(n_rows // 3, 1), 300))
        )
        visits = [one for link in choices for one in FeatureSearch(columns, link).run(report)]
        return _contest(columns, visits, options, each is None, nan_policy == "omit")


def _narrowed(table: Table, visit: Visit) -> Table:
    return table._replace(X=table.X[:, visit.subset], encoder=table.encoder.picking(visit.subset))


def _full_fit(
    columns: FeatureColumns, visit: Visit, options: Options
) -> tuple[LinearEstimate, CurveEstimate | None]:
    table = _narrowed(columns.table, visit)
    if visit.params is None:
        return estimate(table, options), None
    centres, spreads = columns.units[:2, visit.subset]
    slopes = visit.params[1:] / spreads
    start = np.append(visit.params[0] - slopes @ centres, slopes)
    curve = visit.link.curve(table.X, table.y, table.weights)
    found = settle(curve, descend(curve, start).params, options)
    return found.estimate, found


def _contest(
    columns: FeatureColumns, visits: list[Visit], options: Options, calibrated: bool,
    omit: bool,
) -> FeatureSelection:  # fmt: skip
    visits.sort(key=lambda one: one.score)
    # Nothing improves on an exact fit, and a contest would only compare rounding errors.
    count = 1 if columns.is_exact(visits[0]) else tuning.FINALISTS
    visits = [one for one in visits[:count] if one.score < visits[0].score + tuning.SHORTLIST]
    fits, curves = zip(*(_full_fit(columns, one, options) for one in visits), strict=True)
    penalties = np.array([columns.terms.cost(one.subset) / 4 for one in visits])
    upsilons = compete(
        fits,
        penalties,
        lambda j, law: _full_fit(columns, visits[j], options.under(law))[0],
        calibrated,
        columns.trust,
    )
    order, ranking = upsilons.argsort(kind="stable").tolist(), []
    for j in order:
        subset, link = visits[j].subset, visits[j].link
        label = ", ".join(columns.table.encoder.picking(subset).terms) or "nothing"
        label = label if link.function is None else f"{link.name}({label})"
        ranking.append(
            Ranked(
                label,
                len(subset) + 1,
                fits[j].solution.law,
                float(penalties[j]),
                float(upsilons[j]),
            )
        )
    best, curve = visits[order[0]], curves[order[0]]
    table = _narrowed(columns.table, best)
    fields: dict[str, Any] = {
        "selected": frozen(np.array(best.subset, np.intp)), "link": best.link.name,
        "selected_terms": tuple(table.encoder.terms),
        "ranking": tuple(ranking), "upsilon": ranking[0].upsilon,
    }  # fmt: skip
    if curve is None:
        return FeatureSelection.build(fits[order[0]], table, omit, **fields)
    return LinkedSelection.from_curve(
        curve, ("intercept", *table.encoder.names), table.kept, _link=best.link, _omit=omit,
        _encoder=table.encoder, _response_name=table.response_name, **fields,
    )  # fmt: skip
