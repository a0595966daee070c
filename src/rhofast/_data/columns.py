"""The columns of pandas and polars frames, as numbers or as codes for their levels."""

from collections.abc import Hashable, Iterable
from numbers import Number
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats, real_array, require_memory

Levels = list[Hashable] | None


class Column(NamedTuple):
    """Numbers, or positions in `levels`. NaN is missing either way."""

    values: Floats
    levels: Levels
    boolean: bool = False

    def keep(self, kept: Flags | None) -> Column:
        """Drop rows, and then the levels that no row has."""
        values = self.values if kept is None else self.values[kept]
        if self.levels is None:
            return self._replace(values=values)
        used, codes = np.unique(values.astype(int), return_inverse=True)
        return Column(codes.astype(float), [self.levels[code] for code in used])

    def recode(self, levels: Levels, name: Hashable) -> Column:
        """Express a new column in the levels of the fit."""
        if levels is None:
            if self.levels is not None:
                raise ValueError(f"column {name!r} holds labels, but was fitted as numbers.")
            return self
        present = ~np.isnan(self.values)
        used, positions = np.unique(self.values[present], return_inverse=True)
        labels = used.tolist() if self.levels is None else [self.levels[int(k)] for k in used]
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


Columns = dict[Hashable, Column]


def is_frame(table: Any) -> bool:
    return hasattr(table, "columns")


def is_numeric(dtype: Any) -> bool:
    return dtype.kind in "biuf" if hasattr(dtype, "kind") else dtype.is_numeric()


def as_frame(X: Any) -> Any:
    """Make a series of labels a frame, so that it becomes dummies."""
    return X.to_frame() if hasattr(X, "to_frame") and not is_numeric(X.dtype) else X


def column_names(frame: Any, name: str) -> list[Hashable]:
    names = list(frame.columns if is_frame(frame) else frame)
    if len(set(names)) < len(names):
        raise ValueError(f"{name} has two columns with one name; rename one of them.")
    return names


def read_columns(frame: Any, names: Iterable[Hashable]) -> tuple[Columns, int]:
    """Return some columns of a frame or dict, and their length."""
    columns = {name: _read(frame[name], f"column {name!r}") for name in names}
    lengths = {len(column.values) for column in columns.values()}
    if len(lengths) > 1:
        raise ValueError(f"the columns have lengths {sorted(lengths)}; they must all be equal.")
    return columns, lengths.pop() if lengths else len(frame)


def _read(series: Any, label: str) -> Column:
    dtype = getattr(series, "dtype", None)
    declared = getattr(dtype, "categories", None) if str(dtype) != "Categorical" else None
    array = np.asarray(series)
    if array.ndim != 1 or (declared is None and array.dtype.kind not in "OU"):
        return Column(real_array(series, label, (1,)), None, array.dtype.kind == "b")
    if hasattr(series, "isna"):
        array = np.where(series.isna(), np.nan, array.astype(object))
    labels = array.tolist()
    seen = {value for value in set(labels) if value is not None and value == value}
    words = sorted((value for value in seen if not isinstance(value, Number)), key=str)
    if declared is None and not words:
        return Column(real_array(array, label, (1,)), None, all(type(v) is bool for v in seen))
    if declared is None and len(words) < len(seen):
        raise ValueError(
            f"{label} mixes numbers with labels such as {words[0]!r}; "
            "convert it to numbers or to a categorical."
        )
    levels = words if declared is None else list(declared)
    codes = {level: float(code) for code, level in enumerate(levels)}
    return Column(np.array([codes.get(value, np.nan) for value in labels]), levels)


def labelled(columns: Columns) -> dict[str, Floats]:
    """Return the values under the names that errors call them by."""
    return {f"column {name!r}": column.values for name, column in columns.items()}


class Expansion(NamedTuple):
    """A design, with the name and the term of each column."""

    matrix: Floats
    names: tuple[str, ...]
    owners: tuple[str, ...]


def expand(columns: Columns, n_rows: int, full_factor: bool) -> Expansion:
    """Return the design, with a dummy for every level but a factor's first."""
    width = sum(len(column.levels or "1") for column in columns.values())
    require_memory(8 * n_rows * width, f"X with {width} dummies", "drop columns of identifiers")
    matrix, names, owners = np.empty((width, n_rows)), list[str](), list[str]()
    for name, (values, levels, _) in columns.items():
        if levels is None:
            matrix[len(names)] = values
            names.append(str(name))
            owners.append(str(name))
            continue
        for code in range(0 if full_factor else 1, len(levels)):
            matrix[len(names)] = values == code
            names.append(f"{name}[{levels[code]}]")
            owners.append(str(name))
        full_factor = False
    return Expansion(matrix[: len(names)].T, tuple(names), tuple(owners))
