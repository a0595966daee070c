"""Decide what a column holds, in one way for every library: numbers, times or labels."""

from collections.abc import Hashable
from numbers import Integral, Number
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rhofast._data import times
from rhofast._data.frames import EXACT, Cells, distinct_labels, unpack

Levels = list[Hashable] | None
_NULLS = ("NoneType", "NAType", "NaTType", "MaskedConstant")


class Column(NamedTuple):
    """Numbers, or positions in `levels`. NaN is missing either way."""

    values: NDArray[np.float64]
    levels: Levels = None
    kind: str = "numbers"  # or "booleans", "text", "categories", or a kind of time
    exact: NDArray[np.object_] | None = None  # the integers, if `values` has to round some

    def keep(self, kept: NDArray[np.bool_] | None) -> Column:
        """Drop rows, and then the levels that no row has."""
        rows = slice(None) if kept is None else kept
        values, exact = self.values[rows], None if self.exact is None else self.exact[rows]
        if self.levels is None:
            return self._replace(values=values, exact=exact)
        column = Column(values, self.levels, self.kind)
        used = np.flatnonzero(np.bincount(column.places())[: len(self.levels)])
        if len(used) == len(self.levels):
            return column
        return column.among([self.levels[code] for code in used])

    def places(self) -> NDArray[np.intp]:
        """Return each row's position in `levels`. That of a missing value is after the last."""
        return np.fmin(self.values, len(self.levels or ())).astype(np.intp)

    def among(self, levels: list[Hashable]) -> Column:
        """Express the column in other levels. A label that is none of them becomes missing."""
        if self.levels is None:
            return self.as_factor().among(levels)
        codes = {level: code for code, level in enumerate(levels)}
        lookup = np.array([*(codes.get(level, np.nan) for level in self.levels), np.nan])
        return Column(lookup[self.places()], levels, self.kind)

    def as_factor(self) -> Column:
        """Return the column with a level for each of its numbers, if it has no levels yet."""
        if self.levels is not None:
            return self
        missing = np.isnan(self.values)
        numbers = (self.values if self.exact is None else self.exact)[~missing]
        levels, codes = np.unique(numbers, return_inverse=True)
        return Column(_scatter(codes.astype(float), missing), levels.tolist(), "categories")

    def labels(self) -> NDArray[np.object_]:
        """Return each row's level or exact number, or None."""
        missing = np.isnan(self.values)
        if self.levels is None:
            return np.where(
                missing, np.array(None), self.values if self.exact is None else self.exact
            )
        levels = np.fromiter([*self.levels, None], object)
        return levels[np.where(missing, -1, self.values).astype(int)]


def read_cells(values: Any, label: str) -> Column:
    """Read a series, a vector or a list, which errors call `label`."""
    values, places = distinct_labels(values) or (values, None)
    cells = unpack(values)
    if cells.values.ndim != 1:
        raise ValueError(f"{label} has shape {cells.values.shape}; pass a 1-D array.")
    column = _spread(_interpret(cells, label), cells.missing)
    return column if places is None else column._replace(values=column.values[places])


def _scatter(values: NDArray[Any], missing: NDArray[np.bool_]) -> NDArray[Any]:
    result = np.full(len(missing), np.nan, values.dtype)
    result[~missing] = values
    return result


def _spread(column: Column, missing: NDArray[np.bool_] | None) -> Column:
    if missing is None:
        return column
    exact = None if column.exact is None else _scatter(column.exact, missing)
    return column._replace(values=_scatter(column.values, missing), exact=exact)


def _interpret(cells: Cells, label: str) -> Column:
    array, kind = cells.values, cells.values.dtype.kind
    if cells.categorical or kind in "OSUT":
        return _objects(cells, label)
    if kind in "mM":
        name = "durations" if kind == "m" else "zoned dates" if cells.zoned else "dates"
        return Column(times.in_days(array, label), None, name)
    if kind == "c":
        raise ValueError(f"{label} is complex; pass its real part or its magnitude.")
    if kind not in "biuf":
        raise ValueError(f"{label} holds {array.dtype} values; convert them to real numbers.")
    values = array.astype(np.float64, copy=False)
    exact = array.astype(object) if kind in "iu" and (np.abs(values) >= EXACT).any() else None
    return Column(values, None, "booleans" if kind == "b" else "numbers", exact)


def _objects(cells: Cells, label: str) -> Column:
    array = cells.values
    # tolist would turn the finest times into integers.
    items = list(array) if array.dtype.kind in "mM" else array.tolist()
    types, missing = set(map(type, items)), None
    if not all(issubclass(one, Hashable) for one in types if one.__name__ not in _NULLS):
        raise ValueError(f"{label} holds nested values; pass one number or label for each row.")
    if types != {str}:
        missing = np.array([type(v).__name__ in _NULLS or v != v for v in items], bool)
        items = [value for value, absent in zip(items, missing, strict=True) if not absent]
        types = set(map(type, items))
    sorts = {_sort(one): one for one in types}
    if cells.categorical:
        column = _factor(items, cells.order, "categories", label)
    elif len(sorts) > 1:
        first, second = sorted(sorts, key=("numbers", "times", "labels").index)[:2]
        example = next(value for value in items if type(value) is sorts[second])
        raise ValueError(
            f"{label} mixes {first} with {second} such as {example!r}; "
            f"convert it to {first} or to a categorical."
        )
    elif "labels" in sorts:
        column = _factor(items, None, "text", label)
    elif "times" in sorts:
        column = _times(items, label)
    else:
        column = _numbers(items, types, label)
    return _spread(column, missing)


def _sort(kind: type) -> str:
    if times.is_time(kind):  # first, since timedelta64 counts as an integer
        return "times"
    return "numbers" if issubclass(kind, (Number, np.bool_)) else "labels"


def _factor(items: list[Any], levels: Levels, kind: str, label: str) -> Column:
    if levels is None:
        levels = sorted(set(items), key=lambda v: (0, v) if isinstance(v, Number) else (1, str(v)))
    if len(set(map(str, levels))) < len(levels):
        raise ValueError(f"{label} has different levels that print alike; give them one type.")
    codes = {level: float(code) for code, level in enumerate(levels)}
    return Column(np.fromiter(map(codes.__getitem__, items), float, len(items)), levels, kind)


def _times(items: list[Any], label: str) -> Column:
    kinds, values = zip(*map(times.as_numpy, items), strict=True)
    if len(set(kinds)) > 1:
        raise ValueError(f"{label} mixes {' and '.join(sorted(set(kinds)))}; convert it to one.")
    return Column(times.in_days(np.array(values), label), None, kinds[0])


def _numbers(items: list[Any], types: set[type], label: str) -> Column:
    if any(issubclass(one, (complex, np.complexfloating)) for one in types):
        raise ValueError(f"{label} is complex; pass its real part or its magnitude.")
    try:
        values = np.array(items, float)
    except (TypeError, OverflowError) as error:
        raise ValueError(f"{label} is not all real numbers ({error}); convert it first.") from None
    large = np.flatnonzero(np.isfinite(values) & (np.abs(values) >= EXACT))
    rounded = any(isinstance(items[j], Integral) or items[j] != float(values[j]) for j in large)
    kind = "booleans" if types and types <= {bool, np.bool_} else "numbers"
    return Column(values, None, kind, np.array(items, object) if rounded else None)
