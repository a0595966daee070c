"""Read `censored` and `truncation`."""

from math import inf
from typing import Any

import numpy as np

from rhofast._data.frames import computed
from rhofast._data.read import Table
from rhofast._data.rows import named_column, require_aligned
from rhofast._data.validation import ANY_SHAPE, Flags, Floats, finite_array, real_array, refuse


def read_sides(censored: Any, n_rows: int) -> Floats:
    """Return -1, 0 or 1 for each row: the true value is below, at or above the one given."""
    flat = real_array(censored, "censored", ANY_SHAPE).ravel()
    sides = finite_array(flat, "censored", (n_rows,), "observation")
    refuse(~np.isin(sides, (-1, 0, 1)), "censored", "other", "pass -1, 0 or 1 for each value")
    return sides


def censored_table(table: Table, censored: Any, frame: Any, omit: bool) -> tuple[Table, Floats]:
    """Return a table and its rows' sides. `censored` may name a column of the `frame`."""
    values = computed(named_column(censored, "censored", frame))
    require_aligned(data=frame, censored=values)
    values = real_array(values, "censored", (1,))
    missing = np.isnan(values) & omit
    sides = read_sides(
        np.where(missing, 0, values), len(table.y if table.kept is None else table.kept)
    )
    table = table.restricted(~missing)
    return table, sides if table.kept is None else sides[table.kept]


def read_truncation(truncation: Any) -> tuple[float, float]:
    if truncation is None:
        return -inf, inf
    ends = real_array(truncation, "truncation", ANY_SHAPE)
    if ends.shape != (2,) or not ends[0] < ends[1]:
        raise ValueError(
            f"truncation is {truncation!r}; pass (low, high) with low < high, "
            "and inf for an open end."
        )
    return float(ends[0]), float(ends[1])


def outside(low: Floats, high: Floats, window: tuple[float, float]) -> Flags:
    """Return which rows, each in (low, high) or at low = high, cannot lie in a closed window."""
    exact = (low < window[0]) | (low > window[1])
    return np.where(low == high, exact, (high <= window[0]) | (low >= window[1]))


def require_within(beyond: Flags, truncation: Any) -> None:
    refuse(beyond, "x", "out-of-bounds", f"widen truncation={truncation!r}, or drop them")
