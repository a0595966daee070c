"""The only module that knows the libraries of frames. It hands their columns over to NumPy."""

import sys
from collections.abc import Hashable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

EXACT = 2**53  # float64 holds every integer below this
_LIBRARIES = ("pandas", "polars", "pyarrow")


class Cells(NamedTuple):
    """The entries of a column, in a dtype that loses nothing."""

    values: NDArray[Any]  # without those that are `missing`
    missing: NDArray[np.bool_] | None = None  # NaN, NaT and None may be among the values as well
    categorical: bool = False
    order: list[Hashable] | None = None  # of the levels, if one is declared
    zoned: bool = False  # whether the values are times in UTC


def _library(values: Any) -> str:
    return type(values).__module__.partition(".")[0]


@cache
def _narwhals() -> Any:
    try:
        return import_module("narwhals")
    except ImportError:
        return None


def is_frame(table: Any) -> bool:
    return hasattr(type(table), "columns")


def is_series(values: Any) -> bool:
    return _library(values) in _LIBRARIES and not is_frame(values)


def is_numeric(dtype: Any) -> bool:
    if hasattr(dtype, "kind"):
        return dtype.kind in "biuf"
    # NumPy has no type for polars' decimals and 128-bit integers.
    return hasattr(dtype, "is_numeric") and dtype.is_numeric() and "128" not in str(dtype)


def all_numeric(frame: Any) -> bool:
    """Return whether a frame is known to be a plain matrix, which is converted in one step."""
    return hasattr(frame, "dtypes") and all(map(is_numeric, set(frame.dtypes)))


def column_names(frame: Any, name: str) -> list[Hashable]:
    if _library(frame) == "pyarrow":
        names = frame.column_names
    else:
        names = list(frame.columns if is_frame(frame) else frame)
    if len(set(map(str, names))) < len(names):
        raise ValueError(f"{name} has two columns with one name; rename one of them.")
    return names


def computed(values: Any) -> Any:
    """Evaluate a lazy frame or a Dask collection. NumPy's conversion would lose a mask."""
    if _library(values) == "polars" and hasattr(values, "collect"):
        return values.collect()
    return values.compute() if hasattr(type(values), "__dask_graph__") else values


def distinct_labels(values: Any) -> tuple[Any, NDArray[np.integer]] | None:
    """Return the distinct entries of a series of labels, and each row's place among them.

    Only those few need then be read one by one. For any other input, return None.
    """
    library, dtype = _library(values), str(getattr(values, "dtype", "")).lower()
    labels = dtype in ("str", "string") or dtype.startswith(("categor", "enum"))
    if not (labels and is_series(values) and len(values)):
        return None
    if library == "pandas" and hasattr(values, "iloc"):
        places, distinct = values.factorize(use_na_sentinel=False)
        return distinct.to_series(), places
    if library == "polars":
        distinct = values.unique()
        if dtype == "string":
            places = values.replace_strict(distinct, range(len(distinct)))
            return distinct, places.to_numpy()
        # A null has no code, so the other codes move up by one and it gets 0.
        own, codes = (one.to_physical().cast(int) + 1 for one in (distinct, values))
        lookup = np.zeros((own.max() or 0) + 1, np.intp)
        lookup[own.fill_null(0).to_numpy()] = np.arange(len(distinct))
        return distinct, lookup[codes.fill_null(0).to_numpy()]
    return None


def unpack(values: Any) -> Cells:
    """Return the entries of a series, an array or a list."""
    values = computed(values)
    if isinstance(values, np.ma.MaskedArray) and values.ndim == 1:
        return Cells(values.compressed(), np.ma.getmaskarray(values))
    dtype = getattr(values, "dtype", None)
    if isinstance(dtype, np.dtype):
        return Cells(np.asarray(values))
    if is_series(values):
        return _unpack_series(values, dtype)
    array = np.asarray(values)
    # NumPy would make text of numbers that are among text, and round integers beside a NaN.
    return Cells(np.array(values, object) if _may_be_altered(array) else array)


def _may_be_altered(array: NDArray[Any]) -> bool:
    kind = array.dtype.kind
    return kind in "SU" or (kind == "f" and bool((np.abs(array, dtype=float) >= EXACT).any()))


def _unpack_series(values: Any, dtype: Any) -> Cells:
    if is_numeric(dtype) and not _may_be_altered(array := np.asarray(values)):
        return Cells(array)
    if str(dtype).startswith("period["):
        return Cells(np.asarray(getattr(values, "array", values).to_timestamp()))
    if _library(values) == "pyarrow" and not hasattr(values, "chunks"):
        values = sys.modules["pyarrow"].chunked_array([values])
    storage = getattr(dtype, "pyarrow_dtype", values.type if dtype is None else dtype)
    categorical = str(storage).lower().startswith(("categor", "enum", "dictionary"))
    order = None
    if categorical and str(dtype) != "Categorical" and hasattr(dtype, "categories"):
        order = list(dtype.categories)
    elif categorical and getattr(storage, "ordered", False):
        chunks = sys.modules["pyarrow"].chunked_array(values).chunks
        order = list(dict.fromkeys(one for part in chunks for one in part.dictionary.to_pylist()))
    nw = _narwhals()
    series = nw and nw.from_native(values, series_only=True, pass_through=True)
    if series is None or series is values or series.dtype in (nw.Int128, nw.UInt128, nw.Unknown):
        items = values.to_pylist() if dtype is None else list(values)
        return Cells(np.fromiter(items, object, len(items)), None, categorical, order)
    missing = series.is_null().to_numpy() if series.null_count() else None
    present = series if missing is None else series.drop_nulls()
    zoned = getattr(series.dtype, "time_zone", None) is not None
    return Cells(present.to_numpy(), missing, categorical, order, zoned)
