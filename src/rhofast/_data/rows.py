"""Which rows can be used: none with a missing value, and none of weight zero."""

from typing import Any

import numpy as np

from rhofast._data.frames import column_names, is_frame
from rhofast._data.validation import Flags, Floats, real_array, refuse, require_finite, weight_array

NAN_REMEDY = "drop those rows or pass nan_policy='omit'"


def usable_rows(
    parts: dict[str, Floats], weights: Any, n_rows: int, omit: bool
) -> tuple[Flags | None, Floats | None]:
    """Check some named arrays. Return the rows to use (None for all) and their weights."""
    if weights is not None:
        weights = real_array(weights, "weights", (1,))
        if not omit:
            require_finite(weights, "weights", NAN_REMEDY)
        weights = weight_array(np.where(np.isnan(weights), 0, weights), "weights", n_rows, "row")
    kept = None if weights is None else weights > 0
    for name, values in parts.items():
        if not omit:
            require_finite(values, name, NAN_REMEDY)
            continue
        refuse(np.isinf(values), name, "infinite", "drop or replace them")
        missing = np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)
        kept = ~missing & (True if kept is None else kept)
    if kept is None or kept.all():
        return None, weights
    return kept, None if weights is None else weights[kept]


def named_column(values: Any, name: str, frame: Any) -> Any:
    """Return the column of a frame that `values` names, or else `values`."""
    if not isinstance(values, str):
        return values
    if not is_frame(frame) and not isinstance(frame, dict):
        raise TypeError(f"{name} is a name, which needs a formula and a frame; pass its values.")
    available = column_names(frame, "data")
    if values not in available:
        raise ValueError(f"{name} is {values!r}; pass one of the columns {available}.")
    return frame[str(values)]


def read_column(values: Any, name: str, frame: Any, n_rows: int) -> Floats:
    """Read a number, one for each row, or the name of a column of a frame."""
    array = real_array(named_column(values, name, frame), name, (0, 1))
    if array.ndim and len(array) != n_rows:
        raise ValueError(f"{name} has {len(array)} values; pass one for each of {n_rows} rows.")
    return np.broadcast_to(array, n_rows)


def require_aligned(**named: Any) -> None:
    """Refuse pandas objects whose indexes would pair rows differently from their positions."""
    indexed = [(name, part.index) for name, part in named.items() if hasattr(part, "iloc")]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise ValueError(
                f"{indexed[0][0]} and {name} have different indexes; align them, or pass "
                f"{name}.to_numpy() to pair rows by position."
            )
