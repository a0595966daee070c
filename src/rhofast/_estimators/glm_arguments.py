"""The checks of a family, its link and its response."""

from typing import Any

import numpy as np

from rhofast._data import Table, frame_of, read_table, response_or_frame
from rhofast._data.rows import named_column, read_column, require_aligned, usable_rows
from rhofast._data.validation import HUGE, Floats, refuse, require_choice
from rhofast._results.common import by_input_row
from rhofast.families._links import LINKS
from rhofast.families._responses import FAMILIES, FRACTIONAL, Response

_LARGEST_COUNT = 1e15  # larger counts are clipped to this
_ROUNDING = 1e-9  # a count this near to a whole number is that number


def read_rows(
    X: Any, y: Any, data: Any, weights: Any, groups: Any, intercept: bool, nan_policy: str,
    codes: bool = False, **given: Any,
) -> tuple[Table, dict[str, Floats]]:  # fmt: skip
    """Return the table, and on its rows those of the `given` columns that are not None."""
    source, omit = response_or_frame(X, y, data), nan_policy == "omit"
    roles, weights = (weights, groups, *given.values()), named_column(weights, "weights", source)
    table = read_table(X, source, weights, intercept, nan_policy, roles=roles, codes=codes)
    table = table.grouped(groups, frame_of(X, source), omit)
    n_rows = len(table.y if table.kept is None else table.kept)
    require_aligned(X=X, y=source, weights=weights, **given)
    extras = {
        name: read_column(one, name, source, n_rows)
        for name, one in given.items()
        if one is not None
    }
    kept, _ = usable_rows(extras, None, n_rows, omit)
    table = table if kept is None else table.restricted(kept)
    extras = {name: one if table.kept is None else one[table.kept] for name, one in extras.items()}
    return table, extras


def read_family(
    table: Table, family: str, link: str | None = None, trials: Floats | None = None
) -> tuple[Response, float]:
    """Return a table's response under a family, and the unit that y was divided by."""
    require_choice(family, "family", FAMILIES)
    kind, y = FAMILIES[family], table.y
    if link is not None:
        require_choice(link, f"link, for family={family!r},", kind.kinds)
    check_range(table, family, trials)
    if family == "tweedie" and not y.any():
        raise ValueError("y is 0 on every row; a tweedie response needs some positive amounts.")
    if family in FRACTIONAL:
        whole = np.rint(y)
        exact = np.array_equal(y, whole) or np.allclose(y, whole, 0, _ROUNDING * min(y.max(), 1))
        kind, y = (kind, whole) if exact else (FRACTIONAL[family], y)
    if kind.unitless and np.count_nonzero(y > _LARGEST_COUNT / 100) > 0.3 * len(y):
        raise ValueError("y has counts over 1e13, too large to be exact; use family='gamma'.")
    unit = 1.0 if kind.unitless else _typical_amount(y)
    with np.errstate(over="ignore", under="ignore"):
        y = y / unit if y is table.y else np.divide(y, unit, out=y)
        y.clip(*(1e-100, HUGE) if family == "gamma" else (0, _LARGEST_COUNT), out=y)
    weights = table.weights
    if weights is not None:
        weights = weights / weights.max()
        weights = None if weights.min() == 1 else np.maximum(weights / weights.mean(), 1e-30)
    sizes = np.ones(len(y)) if trials is None else trials.copy()
    return kind(y, sizes, LINKS[link] if link else kind.default_link(), weights), unit


def _typical_amount(y: Floats) -> float:
    """Return the median or, if y has zeros, the lower quartile of the rest, of which gross errors
    can be half."""
    n_zeros = np.count_nonzero(y == 0)
    rank = n_zeros + (len(y) - n_zeros - 1) // (4 if n_zeros else 2)
    return float(np.partition(y, rank)[rank])


def check_inflation(response: Response) -> None:
    if response.names[0] != "poisson" or response.link.name != "log":
        raise ValueError(
            "inflation=True needs whole counts, family='poisson' and the log link; "
            "for amounts with zeros, use family='tweedie'."
        )
    if response.y.all() or not response.y.any():
        raise ValueError("inflation=True needs both zeros and positive counts in y; leave it out.")


def check_range(table: Table, family: str, trials: Floats | None) -> None:
    y = table.y
    # Put the omitted rows back as 1, which every family allows, so that row numbers in an error
    # are the caller's.
    parts = (y,) if trials is None else (y, trials)
    _check_range(family, *(by_input_row(one.view(), table.kept, 1.0) for one in parts))


def _check_range(family: str, y: Floats, trials: Floats | None = None) -> None:
    if family == "gamma":
        remedy = "a gamma response must be positive, and family='tweedie' allows zeros"
        refuse(y <= 0, "y", "nonpositive", remedy)
        return
    refuse(y < 0, "y", "negative", f"a {family} response is at least 0, so use regress")
    if trials is not None:
        refuse(
            (trials < 1) | (trials != np.rint(trials)), "trials", "invalid", "pass counts from 1"
        )
        refuse(y > trials, "y", "too large", "successes cannot exceed trials")
        if (y <= 1).all() and trials.min() > 1:
            remedy = "pass counts of successes with trials, or proportions with weights"
            refuse(np.abs(y - np.rint(y)) > _ROUNDING, "y", "fractional", remedy)
    elif family == "binomial":
        refuse(y > 1, "y", "too large", "pass values from 0 to 1, or counts with trials")
