"""`select_model`: fit each design, and let the fits compete."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import ceil, floor, log, log2
from typing import Any, Literal

import numpy as np

from rhofast._data import Table, read_table, response_or_frame
from rhofast._data.validation import Floats, finite_array, require_choice
from rhofast._engine.design import constant_column
from rhofast._engine.estimate import LinearEstimate, estimate
from rhofast._engine.selection.comparison import Ranked, compete, price
from rhofast._estimators.regression_arguments import (
    read_options,
    reporter,
    require_size,
    warn_if_aliased,
)
from rhofast._results.regression import Regression
from rhofast._results.selection import ranking_lines
from rhofast._threads import count_workers, ordered_map
from rhofast.families import ErrorLaw


@dataclass(frozen=True, eq=False, repr=False)
class ModelSelection(Regression):
    """The chosen design's `Regression`, whose `upsilon` is now over all the designs.

    Attributes
    ----------
    index : int
        The chosen design's position. `predict` takes new rows of that design.
    label : str
        Its key, its formula, or its position.
    ranking : tuple
        Each design's `label`, `size`, `errors`, `penalty` and `upsilon`, from best to worst.
    """

    index: int
    label: str
    ranking: tuple[Ranked, ...]

    def _notes(self, level: float) -> list[str]:
        return ranking_lines(self.ranking)


def select_model(
    designs: Sequence[Any] | Mapping[Any, Any],
    y: Any = None,
    *,
    penalty: Any = None,
    prior: Any = None,
    errors: str | ErrorLaw | Sequence[str | ErrorLaw] = "auto",
    intercept: bool = True,
    weights: Any = None,
    nan_policy: Literal["raise", "omit"] = "raise",
    data: Any = None,
    progress: bool | Callable[[str], object] = False,
    workers: int = 1,
) -> ModelSelection:
    """Choose among design matrices, jointly with the law and scale of the errors.

    This is equation (76) of Baraud, Birgé and Sart, over each design's `regress` fit.

    Parameters
    ----------
    designs : list or dict
        Arrays, frames or formulas, as for `regress`. One with a constant column gets no intercept.
    y : array_like, shape (n,)
        The response or, for formulas, their frame.
    penalty : array_like, optional
        One for each design, in units of T, in place of the default.
    prior : array_like or "paper", optional
        Weights Δ with Σ exp(-Δ) ≤ 1, equation (75). A quarter of each is added to the penalty.
        "paper" takes those of equation (85).
    progress : bool or callable
        Whether to write a line to stderr for each design, or a function to give it to.
    errors, intercept, weights, nan_policy, data, workers
        As in `rhofast.regress`.

    Returns
    -------
    ModelSelection
        The regression on the chosen design, with its `index`, its `label` and the `ranking`.

    References
    ----------
    Baraud, Birgé and Sart (2017), A new method for estimation and model selection: ρ-estimation.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> rng = np.random.default_rng(0)
    >>> x = rng.uniform(-2, 2, 200)
    >>> y = 1 + x - x**3 + rng.standard_cauchy(200)
    >>> rhofast.select_model([np.vander(x, degree + 1) for degree in range(7)], y).index
    3
    """
    report, options, workers = (
        reporter(progress),
        read_options(errors)._replace(selecting=True),
        count_workers(workers),
    )
    labels, tables = _read(designs, y, data, weights, intercept, nan_policy)
    count = len(tables)
    given = None if penalty is None else finite_array(penalty, "penalty", (count,), "design")
    fits, deltas = list[LinearEstimate](), _read_prior(prior, count)
    for fit in ordered_map(lambda table: estimate(table, options), tables, workers):
        fits.append(fit)
        report(f"select_model: fitted {len(fits)} of {count} designs")
    sizes = np.array([one.rows.n_params for one in fits])
    n_rows = len(tables[0].y)
    # A needless coefficient gains more when few rows are left over, so its price rises to match.
    usual = sizes * price(n_rows) / 4 * n_rows / np.maximum(n_rows - sizes - 1, 0.5)
    penalties = usual if given is None else given
    penalties = penalties + (_paper_weights(fits) if deltas is None else deltas) / 4
    upsilons = compete(
        fits, penalties, lambda j, law: estimate(tables[j], options.under(law)), given is None
    )
    order, omit = upsilons.argsort(kind="stable").tolist(), nan_policy == "omit"
    ranking = tuple(
        Ranked(
            labels[j], int(sizes[j]), fits[j].solution.law, float(penalties[j]), float(upsilons[j])
        )
        for j in order
    )
    best = order[0]
    result = ModelSelection.build(
        fits[best], tables[best], omit, upsilon=ranking[0].upsilon, index=best,
        label=labels[best], ranking=ranking,
    )  # fmt: skip
    warn_if_aliased(result)
    return result


def _read(
    designs: Any, y: Any, data: Any, weights: Any, intercept: bool, nan_policy: str
) -> tuple[list[str], list[Table]]:
    """Return the designs' labels, and their tables on the rows that all of them can use."""
    if not isinstance(designs, (list, tuple, Mapping)) or not designs:
        raise TypeError("designs must be a list or a dict of design matrices, with at least one.")
    named = designs if isinstance(designs, Mapping) else dict(enumerate(designs))
    labels, tables = [], []
    for key, design in named.items():
        try:
            table = read_table(
                design, response_or_frame(design, y, data), weights, intercept, nan_policy
            )
            require_size(table._replace(intercept=table.intercept and not table.X.shape[1]))
            if table.intercept and constant_column(table.X) is not None:
                table = table._replace(intercept=False)
            require_size(table)
        except (TypeError, ValueError) as error:
            raise type(error)(f"designs[{key!r}]: {error}") from None
        labels.append(design if isinstance(design, str) and named is not designs else str(key))
        tables.append(table)
    masks = [table.kept for table in tables if table.kept is not None]
    if masks:
        tables = [table.restricted(np.logical_and.reduce(masks)) for table in tables]
        for table in tables:
            require_size(table)
    if not all(np.array_equal(table.y, tables[0].y) for table in tables):
        raise ValueError("designs have different responses; give the formulas one left side.")
    return labels, tables


def _read_prior(prior: Any, count: int) -> Floats | None:
    if isinstance(prior, str):
        require_choice(prior, "prior", ("paper",))
        return None
    if prior is None:
        return np.zeros(count)
    deltas = finite_array(prior, "prior", (count,), "design")
    mass = np.exp(-deltas.clip(-700)).sum()
    if mass > 1 + 1e-9:
        raise ValueError(
            f"prior has Σ exp(-Δ) = {mass:.4g}, but equation (75) needs at most 1; "
            f"add {log(mass):.4g} or more to each."
        )
    return deltas


def _paper_weights(fits: Sequence[LinearEstimate]) -> Floats:
    """Return equation (85) for equally likely designs, with scales in units of y's spread.

    The law's term is in every contest already.
    """
    fineness = ceil(log2(fits[0].rows.n_rows) / 2)
    octaves = np.array([abs(floor(log2(one.solution.unit))) for one in fits])
    return log(len(fits)) + octaves + fineness + 2 + fineness * log(2)
