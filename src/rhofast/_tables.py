"""Read a regression's input, be it arrays, frames or a formula, as float64 arrays.

An encoder remembers how X was read, so that `predict` reads new rows in the same way.
"""

import re
import warnings
from collections.abc import Hashable
from dataclasses import dataclass
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from rhofast._validation import (
    Flags,
    Floats,
    import_extra,
    real_array,
    refuse,
    require_choice,
    require_finite,
    require_memory,
    weight_array,
)

_NAN_REMEDY = "drop those rows or pass nan_policy='omit'"


class Column(NamedTuple):
    """Numbers, or positions in `levels`. NaN is missing either way."""

    values: Floats
    levels: list[Hashable] | None


def is_frame(table: Any) -> bool:
    return hasattr(table, "columns")


def _column_names(frame: Any, name: str) -> list[Hashable]:
    names = list(frame.columns if is_frame(frame) else frame)
    if len(set(names)) < len(names):
        raise ValueError(f"{name} has two columns with one name; rename one of them.")
    return names


def _read_column(series: Any, name: Hashable) -> Column:
    label, dtype = f"column {name!r}", getattr(series, "dtype", None)
    declared = getattr(dtype, "categories", None) if str(dtype) != "Categorical" else None
    array = np.asarray(series)
    if array.ndim != 1 or (declared is None and array.dtype.kind not in "OU"):
        return Column(real_array(series, label, (1,)), None)
    if hasattr(series, "isna"):
        array = np.where(series.isna(), np.nan, array.astype(object))
    labels = array.tolist()
    seen = {value for value in set(labels) if value is not None and value == value}
    if declared is None and all(isinstance(value, Number) for value in seen):
        return Column(real_array(array, label, (1,)), None)
    levels = sorted(seen, key=str) if declared is None else list(declared)
    codes = {level: float(code) for code, level in enumerate(levels)}
    return Column(np.array([codes.get(value, np.nan) for value in labels]), levels)


def _read_columns(frame: Any, names: list[Hashable]) -> list[Column]:
    if is_frame(frame) and names == list(frame.columns) and _all_numeric(frame):
        return [Column(values, None) for values in real_array(frame, "X", (2,)).T]
    return [_read_column(frame[name], name) for name in names]


def _all_numeric(frame: Any) -> bool:
    return all(
        dtype.kind in "biuf" if hasattr(dtype, "kind") else dtype.is_numeric()
        for dtype in frame.dtypes
    )


def _keep_rows(column: Column, kept: Flags | None) -> Column:
    """Drop rows, and then the levels that no row has."""
    values = column.values if kept is None else column.values[kept]
    if column.levels is None:
        return Column(values, None)
    used, codes = np.unique(values.astype(int), return_inverse=True)
    return Column(codes.astype(float), [column.levels[code] for code in used])


def _recode(column: Column, levels: list[Hashable] | None, name: Hashable) -> Column:
    """Express a new column in the levels of the fit."""
    if levels is None:
        if column.levels is not None:
            raise ValueError(f"column {name!r} holds labels, but was fitted as numbers.")
        return column
    present = ~np.isnan(column.values)
    used, positions = np.unique(column.values[present], return_inverse=True)
    labels = used.tolist() if column.levels is None else [column.levels[int(k)] for k in used]
    codes = {level: code for code, level in enumerate(levels)}
    for label in labels:
        if label not in codes:
            raise ValueError(
                f"column {name!r} has the level {label!r}, which the fit never saw; "
                "drop those rows or fit again with it."
            )
    values = np.full(len(present), np.nan)
    values[present] = np.array([codes[label] for label in labels])[positions]
    return Column(values, levels)


@dataclass(frozen=True)
class Encoder:
    """How the columns of X become the columns of the design."""

    names: tuple[str, ...]  # of the design's columns
    sources: dict[Hashable, list[Hashable] | None] | None = None  # a frame's columns, with levels
    full_factor: bool = False  # without an intercept, the first factor keeps its first level
    spec: Any = None  # a formula's right-hand side

    def transform(self, X: Any, omit: bool) -> Floats:
        """Return the design of new rows; with `omit`, rows with a missing value are NaN."""
        if self.sources is None or not (is_frame(X) or isinstance(X, dict)):
            if self.spec is not None or any((self.sources or {}).values()):
                raise TypeError(f"X must be a frame with the columns {list(self.sources or ())}.")
            matrix = _matrix(X)
        else:
            matrix = self._from_frame(X, self.sources)
        if matrix.shape[1] != len(self.names):
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but the fit has {len(self.names)}; "
                f"pass shape (rows, {len(self.names)})."
            )
        require_finite(matrix[~np.isnan(matrix).any(axis=1)] if omit else matrix, "X")
        return matrix

    def _from_frame(self, frame: Any, sources: dict[Hashable, list[Hashable] | None]) -> Floats:
        present = set(_column_names(frame, "X"))
        absent = [name for name in sources if name not in present]
        if absent:
            raise ValueError(f"X lacks the columns {absent}; the fit used {list(sources)}.")
        read = zip(sources, _read_columns(frame, list(sources)), strict=True)
        columns = {name: _recode(column, sources[name], name) for name, column in read}
        n_rows = _length(columns, frame)
        if self.spec is None:
            return _expand(columns, n_rows, self.full_factor)[0]
        kept = ~_missing([column.values for column in columns.values()], n_rows)
        matrix = np.full((n_rows, len(self.names)), np.nan)
        columns = {name: Column(one.values[kept], one.levels) for name, one in columns.items()}
        matrix[kept] = _without_intercept(_materialise(self.spec, columns, int(kept.sum())))[0]
        return matrix


class Table(NamedTuple):
    """Finite arrays, with positive weights, and where their rows were in the input."""

    X: Floats
    y: Floats
    weights: Floats | None
    kept: Flags | None  # None if every row is
    encoder: Encoder
    intercept: bool
    response_name: str


def read_table(X: Any, y: Any, weights: Any, intercept: bool, nan_policy: str) -> Table:
    """Check and convert the input. With a formula for X, y is the frame that it refers to."""
    require_choice(nan_policy, "nan_policy", ("raise", "omit"))
    if not isinstance(intercept, (bool, np.bool_)):
        require_choice(intercept, "intercept", (True, False))
    omit, intercept = nan_policy == "omit", bool(intercept)
    if y is None:
        raise TypeError("y is missing; pass the response, or the frame that a formula refers to.")
    if isinstance(X, str):
        return _read_formula(X, y, weights, intercept, omit)
    if not (type(X) is type(y) is np.ndarray):
        _require_aligned(X, y, weights)
    response = real_array(y, "y", (1, 2))
    if response.ndim == 2:
        if response.shape[1] != 1:
            raise ValueError(f"y has shape {response.shape}; fit one response at a time.")
        response = response[:, 0]
    response_name = _label(y, "y")
    if is_frame(X) and not _all_numeric(X):
        names = _column_names(X, "X")
        _require_rows(len(X), len(response))
        read = dict(zip(names, _read_columns(X, names), strict=True))
        parts = {f"column {name!r}": column.values for name, column in read.items()}
        kept, weights = _usable_rows({**parts, "y": response}, weights, len(response), omit)
        columns = {name: _keep_rows(column, kept) for name, column in read.items()}
        response = response if kept is None else response[kept]
        matrix, labels = _expand(columns, len(response), not intercept)
        sources = {name: column.levels for name, column in columns.items()}
        encoder = Encoder(labels, sources, not intercept)
        return Table(matrix, response, weights, kept, encoder, intercept, response_name)
    matrix = _matrix(X)
    _require_rows(len(matrix), len(response))
    if is_frame(X):
        names = _column_names(X, "X")
        encoder = Encoder(tuple(map(str, names)), dict.fromkeys(names))
    else:
        encoder = Encoder(tuple(_label(X, f"x{j + 1}") for j in range(matrix.shape[1])))
    kept, weights = _usable_rows({"X": matrix, "y": response}, weights, len(response), omit)
    if kept is not None:
        matrix, response = matrix[kept], response[kept]
    return Table(matrix, response, weights, kept, encoder, intercept, response_name)


def _label(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else default


def _matrix(X: Any) -> Floats:
    matrix = real_array(X, "X", (1, 2))
    return matrix[:, None] if matrix.ndim == 1 else matrix


def _require_rows(n_design: int, n_response: int) -> None:
    if n_design != n_response:
        raise ValueError(
            f"X has {n_design} rows but y has {n_response}; pass one row of X for each y."
        )


def _require_aligned(X: Any, y: Any, weights: Any) -> None:
    named = {"X": X, "y": y, "weights": weights}
    indexed = [(name, part.index) for name, part in named.items() if hasattr(part, "iloc")]
    for name, index in indexed[1:]:
        if len(index) == len(indexed[0][1]) and not index.equals(indexed[0][1]):
            raise ValueError(
                f"{indexed[0][0]} and {name} have different indexes; align them, or pass "
                f"{name}.to_numpy() to pair rows by position."
            )


def _missing(parts: list[Floats], n_rows: int) -> Flags:
    missing = np.zeros(n_rows, bool)
    for values in parts:
        missing |= np.isnan(values) if values.ndim == 1 else np.isnan(values).any(axis=1)
    return missing


def _usable_rows(
    parts: dict[str, Floats], weights: Any, n_rows: int, omit: bool
) -> tuple[Flags | None, Floats | None]:
    """Check the values. Return the rows to fit (None for all) and their weights."""
    if weights is not None:
        weights = real_array(weights, "weights", (1,))
        if not omit:
            require_finite(weights, "weights", _NAN_REMEDY)
        weights = weight_array(np.where(np.isnan(weights), 0, weights), "weights", n_rows, "row")
    kept = None if weights is None else weights > 0
    for name, values in parts.items():
        if omit:
            refuse(np.isinf(values), name, "infinite", "drop or replace them")
        else:
            require_finite(values, name, _NAN_REMEDY)
    if omit:
        kept = ~_missing(list(parts.values()), n_rows) & (True if kept is None else kept)
    if kept is None or kept.all():
        return None, weights
    return kept, None if weights is None else weights[kept]


def _expand(
    columns: dict[Hashable, Column], n_rows: int, full_factor: bool
) -> tuple[Floats, tuple[str, ...]]:
    """Return the design and its names, with a dummy for every level but a factor's first."""
    width = sum(len(column.levels or "1") for column in columns.values())
    require_memory(8 * n_rows * width, f"X with {width} dummies", "drop columns of identifiers")
    matrix, names = np.empty((width, n_rows)), list[str]()
    for name, (values, levels) in columns.items():
        if levels is None:
            matrix[len(names)] = values
            names.append(str(name))
            continue
        for code in range(0 if full_factor else 1, len(levels)):
            matrix[len(names)] = np.where(np.isnan(values), np.nan, values == code)
            names.append(f"{name}[{levels[code]}]")
        full_factor = False
    return matrix[: len(names)].T, tuple(names)


def _length(columns: dict[Hashable, Column], frame: Any) -> int:
    lengths = {len(column.values) for column in columns.values()}
    if len(lengths) > 1:
        raise ValueError(f"the columns have lengths {sorted(lengths)}; they must all be equal.")
    return lengths.pop() if lengths else len(frame)


def _read_formula(formula: str, data: Any, weights: Any, intercept: bool, omit: bool) -> Table:
    if not (is_frame(data) or isinstance(data, dict)):
        raise TypeError("X is a formula, so the second argument must be a frame or a dict.")
    if formula.count("~") != 1:
        raise ValueError(f"the formula {formula!r} must have the form 'response ~ terms'.")
    available = _column_names(data, "data")
    if isinstance(weights, str):
        if weights not in available:
            raise ValueError(f"weights is {weights!r}; pass one of the columns {available}.")
        weights = data[weights]
    _require_aligned(data, None, weights)
    names = _mentioned(formula, available)
    read = dict(zip(names, _read_columns(data, names), strict=True))
    parts = {f"column {name!r}": column.values for name, column in read.items()}
    kept, weights = _usable_rows(parts, weights, _length(read, data), omit)
    columns = {name: _keep_rows(column, kept) for name, column in read.items()}
    sides = _materialise(formula + ("" if intercept else " - 1"), columns, _length(columns, data))
    if sides.lhs.shape[1] != 1:
        raise ValueError(f"the left side of {formula!r} must be one numeric column.")
    response = real_array(sides.lhs, "y", (2,))[:, 0]
    matrix, labels = _without_intercept(sides.rhs)
    for name, values in (("the formula's response", response), ("the formula's design", matrix)):
        require_finite(values, name, "check its transformations")
    response_name = str(sides.lhs.columns[0])
    used = _mentioned(formula.partition("~")[2], names)
    sources = {name: columns[name].levels for name in used if name != response_name}
    encoder = Encoder(labels, sources, spec=sides.rhs.model_spec)
    intercept = len(labels) < sides.rhs.shape[1]
    return Table(matrix, response, weights, kept, encoder, intercept, response_name)


def _mentioned(formula: str, names: list[Hashable]) -> list[Hashable]:
    def appears(name: Hashable) -> bool:
        return bool(re.search(rf"(?<![\w.]){re.escape(str(name))}(?!\w)", formula))

    return names if re.search(r"(?<![\w.])\.(?!\w)", formula) else list(filter(appears, names))


def _materialise(spec: Any, columns: dict[Hashable, Column], n_rows: int) -> Any:
    formulaic, pandas = import_extra("formulaic", "formula"), import_extra("pandas", "formula")
    frame = pandas.DataFrame(
        {
            name: values if levels is None else pandas.Categorical.from_codes(
                values.astype(int), levels
            )
            for name, (values, levels) in columns.items()
        },
        index=range(n_rows),
    )  # fmt: skip
    try:
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            warnings.simplefilter("error", formulaic.errors.DataMismatchWarning)
            return formulaic.model_matrix(spec, frame, context={}, na_action="ignore")
    except (formulaic.errors.FormulaicError, formulaic.errors.DataMismatchWarning) as error:
        raise ValueError(f"the formula does not apply to these columns: {error}") from error


def _without_intercept(matrix: Any) -> tuple[Floats, tuple[str, ...]]:
    names = [name for name in matrix.columns if name != "Intercept"]
    # Whole numbers were read as floats, which would show in the names of their levels.
    return np.asarray(matrix[names], float), tuple(name.replace(".0]", "]") for name in names)
