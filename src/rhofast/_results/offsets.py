"""The offsets, and other columns beside X, of the rows to predict."""

from typing import Any

from numpy.typing import ArrayLike

from rhofast._data.frames import column_names, is_frame
from rhofast._data.rows import read_column, require_aligned, usable_rows
from rhofast._data.validation import Floats


def new_column(values: ArrayLike, name: str, X: Any, n_rows: int, omit: bool) -> Floats:
    require_aligned(X=X, **{name: values})
    column = read_column(values, name, X, n_rows)
    usable_rows({name: column}, None, n_rows, omit)
    return column


def new_offsets(
    offset: ArrayLike | None, name: str | None, X: Any, n_rows: int, omit: bool
) -> Floats:
    """Return those given, or else the column of X that the fit had by `name`, or else zeros."""
    if offset is None and name is not None:
        if not (is_frame(X) or isinstance(X, dict)) or name not in column_names(X, "X"):
            raise ValueError(
                f"X has no column {name!r}, the offset of the fit; add it, or pass offset=0 "
                "for a rate."
            )
        offset = name
    return new_column(0.0 if offset is None else offset, "offset", X, n_rows, omit)
