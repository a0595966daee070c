"""The checks that every regression shares."""

import warnings
from typing import Any

from rhofast._data import Table
from rhofast._data.validation import require_memory
from rhofast._results.regression import Regression
from rhofast.families._laws import NAMED, ErrorLaw


def read_laws(errors: Any) -> tuple[ErrorLaw, ...] | None:
    if isinstance(errors, str) and errors == "auto":
        return None
    listed = errors if isinstance(errors, (list, tuple)) and errors else [errors]
    laws = [NAMED.get(law.lower()) if isinstance(law, str) else law for law in listed]
    if not all(isinstance(law, ErrorLaw) for law in laws):
        raise ValueError(
            f"errors is {errors!r}; pass 'auto', or one or a list of "
            f"{', '.join(map(repr, NAMED))} and the laws in rhofast.families."
        )
    return tuple(law for law in dict.fromkeys(laws) if law is not None)


def require_size(table: Table) -> None:
    n_rows, size = len(table.y), table.X.shape[1] + table.intercept
    if not size:
        raise ValueError("X has no columns and there is no intercept; there is nothing to fit.")
    if n_rows <= size:
        usable = "" if table.kept is None else " usable"
        raise ValueError(
            f"X has too few rows: {n_rows}{usable} for {size} coefficients and a scale; "
            f"pass at least {size + 1} rows, or fewer columns."
        )
    require_memory(64 * size**2, f"X with {size} coefficients", "use fewer columns")


def warn_if_aliased(result: Regression) -> None:
    if result.not_estimable:
        warnings.warn(
            f"not estimable: {', '.join(result.not_estimable)}. Each is zero or a combination of "
            "earlier columns, so its coefficient is NaN; drop it from X.",
            stacklevel=3,
        )
