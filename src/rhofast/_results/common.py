"""What the parametric results share: read-only arrays, levels, and the parts of a summary."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rhofast._data.validation import Flags, Floats, Indices, frozen, require_between

_LISTED_ROWS = 12


def by_input_row[Array: NDArray[Any]](values: Array, kept: Flags | None, filler: float) -> Array:
    """Return the fitted rows' values among the rows that were left out, read-only."""
    if kept is None:
        return frozen(values)
    result = np.full(len(kept), filler, values.dtype)
    result[kept] = values
    return frozen(result)  # type: ignore[return-value]


class Frozen:
    """Keeps a result's arrays read-only through a pickle."""

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        for value in state.values():
            for part in value if type(value) is tuple else (value,):
                if isinstance(part, np.ndarray):
                    frozen(part)


def read_level(level: float) -> float:
    return require_between(level, "level", 1e-12, 1 - 1e-12, "a number between 0 and 1, like 0.95")


def named_values(names: Sequence[str], values: Floats) -> str:
    return ", ".join(f"{name}={value:.6g}" for name, value in zip(names, values, strict=True))


def estimate_header(level: float) -> list[str]:
    return ["", "estimate", "std error", f"{50 - 50 * level:g}%", f"{50 + 50 * level:g}%"]


def estimate_row(name: str, estimate: float, error: float, limits: Floats) -> list[str]:
    # Enough digits for the limits to differ from the estimate.
    digits = int(np.clip(3 + np.log10(max(abs(estimate), error) / error), 4, 15)) if error else 6
    return [name, f"{estimate:.{digits}g}", f"{error:.3g}", *(f"{x:.{digits}g}" for x in limits)]


def listed_rows(rows: Indices) -> str:
    listed = ", ".join(map(str, rows[:_LISTED_ROWS])) + ", ..." * (len(rows) > _LISTED_ROWS)
    return f"rows {listed} (counting from 0)"


def outlier_line(flags: Flags) -> str:
    flagged = np.flatnonzero(flags)
    where = f", at {listed_rows(flagged)}" if len(flagged) else ""
    return f"Outliers:  {len(flagged) or 'none'}{where}"
