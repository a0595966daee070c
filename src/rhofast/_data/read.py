"""From the arguments of a regression to finite arrays."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from rhofast._data import formula
from rhofast._data.columns import (
    Columns,
    as_frame,
    column_names,
    expand,
    is_frame,
    is_numeric,
    labelled,
    read_columns,
)
from rhofast._data.encoder import Encoder, as_matrix
from rhofast._data.rows import named_column, require_aligned, usable_rows
from rhofast._data.validation import Flags, Floats, real_array, require_choice, require_finite


class Table(NamedTuple):
    """Finite arrays, with positive weights, and where their rows were in the input."""

    X: Floats
    y: Floats
    weights: Floats | None
    kept: Flags | None  # None if every row is
    encoder: Encoder
    intercept: bool
    response_name: str

    def restricted(self, kept: Flags) -> Table:
        """Return the table on those of its rows that are among some input rows."""
        own = kept if self.kept is None else kept[self.kept]
        if own.all():
            return self
        weights = None if self.weights is None else self.weights[own]
        kept = kept if self.kept is None else kept & self.kept
        return self._replace(X=self.X[own], y=self.y[own], weights=weights, kept=kept)


def response_or_frame(X: Any, y: Any, data: Any) -> Any:
    if data is not None and (y is not None or not isinstance(X, str)):
        raise TypeError("data goes with a formula and no y, as in ('y ~ x', data=frame).")
    return y if data is None else data


def read_table(
    X: Any, y: Any, weights: Any, intercept: bool, nan_policy: str, in_place: bool = False
) -> Table:
    """Check and convert the input. With a formula for X, y is the frame that it refers to.

    If `in_place`, a float32 or memory-mapped X stays as it is, to be read in blocks.
    """
    require_choice(nan_policy, "nan_policy", ("raise", "omit"))
    if not isinstance(intercept, (bool, np.bool_)):
        require_choice(intercept, "intercept", (True, False))
    omit, intercept = nan_policy == "omit", bool(intercept)
    if y is None:
        raise TypeError("y is missing; pass the response, or the frame that a formula refers to.")
    if isinstance(X, str):
        return _read_formula(X, y, weights, intercept, omit)
    if not (type(X) is type(y) is np.ndarray):
        require_aligned(X=X, y=y, weights=weights)
        X = as_frame(X)
    response = real_array(y, "y", (1, 2))
    if response.ndim == 2:
        if response.shape[1] != 1:
            raise ValueError(f"y has shape {response.shape}; fit one response at a time.")
        response = response[:, 0]
    if is_frame(X) and not all(map(is_numeric, X.dtypes)):
        _require_rows(len(X), len(response))
        columns, kept, weights, count = _usable(X, column_names(X, "X"), response, weights, omit)
        matrix, labels, owners = expand(columns, count, not intercept)
        sources = {key: one.levels for key, one in columns.items()}
        encoder = Encoder(labels, sources, not intercept, owners=owners)
    else:
        plain = in_place and type(X) in (np.ndarray, np.memmap) and X.ndim == 2 and X.flags.aligned
        matrix = X if plain and X.dtype in (np.float32, np.float64) else as_matrix(X)
        _require_rows(len(matrix), len(response))
        if is_frame(X):
            encoder = Encoder.numeric(column_names(X, "X"))
        else:
            encoder = Encoder(tuple(_label(X, f"x{j + 1}") for j in range(matrix.shape[1])))
        kept, weights = usable_rows({"X": matrix, "y": response}, weights, len(response), omit)
        matrix = matrix if kept is None else matrix[kept]
    response = response if kept is None else response[kept]
    return Table(matrix, response, weights, kept, encoder, intercept, _label(y, "y"))


def _usable(
    frame: Any, names: list[Hashable], response: Floats | None, weights: Any, omit: bool
) -> tuple[Columns, Flags | None, Floats | None, int]:
    """Return some columns on the usable rows, then those rows, their weights and their number."""
    read, n_rows = read_columns(frame, names)
    parts = labelled(read) | ({} if response is None else {"y": response})
    kept, weights = usable_rows(parts, weights, n_rows, omit)
    columns = {name: column.keep(kept) for name, column in read.items()}
    return columns, kept, weights, n_rows if kept is None else int(kept.sum())


def _label(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else default


def _require_rows(n_design: int, n_response: int) -> None:
    if n_design != n_response:
        raise ValueError(
            f"X has {n_design} rows but y has {n_response}; pass one row of X for each y."
        )


def _read_formula(text: str, data: Any, weights: Any, intercept: bool, omit: bool) -> Table:
    if not (is_frame(data) or isinstance(data, dict)):
        raise TypeError("X is a formula, so the second argument must be a frame or a dict.")
    available = column_names(data, "data")
    weights = named_column(weights, "weights", data)
    require_aligned(data=data, weights=weights)
    parsed = formula.parse(text + ("" if intercept else " - 1"), available)
    left, right = formula.variables(parsed.lhs), formula.variables(parsed.rhs)
    names = [name for name in available if name in left | right]
    columns, kept, weights, count = _usable(data, names, None, weights, omit)
    sides = formula.materialise(parsed, columns, count)
    if sides.lhs.shape[1] != 1:
        raise ValueError(f"the left side of {text!r} must be one numeric column.")
    response = real_array(sides.lhs, "y", (2,))[:, 0]
    matrix, labels, owners = formula.without_intercept(sides.rhs)
    for name, values in (("the formula's response", response), ("the formula's design", matrix)):
        require_finite(values, name, "check its transformations")
    sources = {name: columns[name].levels for name in names if name in right}
    encoder = Encoder(labels, sources, spec=sides.rhs.model_spec, owners=owners)
    intercept = len(labels) < sides.rhs.shape[1]
    return Table(matrix, response, weights, kept, encoder, intercept, str(sides.lhs.columns[0]))
