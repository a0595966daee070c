"""Checks that every entry point shares. An error names the argument, the fault and the remedy."""

from collections.abc import Collection
from importlib import import_module
from math import prod
from numbers import Real
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rhofast._data.cells import read_cells
from rhofast._data.frames import all_numeric, column_names, computed, is_frame, is_series

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Flags = NDArray[np.bool_]
Indices = NDArray[np.intp]

SEED = 20140324  # of all internal draws; unusual, since a common one may have made the data
TINY = 1e-300  # added to a divisor that may be zero
HUGE = 1e100  # a size whose square is still finite
ANY_SHAPE = range(65)  # every number of axes that NumPy allows
_BLOCK = 2**18  # the number of values that are checked at a time
_MAPPED_ROWS = 50_000

MEMORY_LIMIT = 4 * 2**30
"""Bytes that a call may take, where it needs many times the size of its input."""


def frozen[Array: NDArray[Any]](array: Array) -> Array:
    array.flags.writeable = False
    return array


def real_array(values: Any, name: str, ndim: Collection[int]) -> Floats:
    """Return `values` as float64, copying only if needed. Masked and null entries become NaN.

    Times become days.
    """
    if type(values) is not np.ndarray or values.dtype != np.float64:
        values = _convert(values, name)
    if values.ndim not in ndim:
        wanted = " or ".join(f"{count}-D" for count in ndim)
        raise ValueError(f"{name} has shape {values.shape}; pass a {wanted} array.")
    return values if values.flags.aligned else values.copy()


def is_mapped(values: Any) -> bool:
    """Return whether a vector or matrix of floats is in a file, and long enough to leave there."""
    return (
        isinstance(values, np.memmap)
        and values.mode is not None  # or it is a copy in memory
        and values.ndim in (1, 2)
        and len(values) >= _MAPPED_ROWS
        and values.dtype in (np.float32, np.float64)
        and values.flags.aligned
    )


def _convert(values: Any, name: str) -> Floats:
    values = computed(values)
    if hasattr(type(values), "toarray"):
        job = f"{name}, a sparse matrix of shape {values.shape}, is made dense, which"
        require_memory(8 * prod(values.shape), job, "use fewer rows or columns")
        values = values.astype(np.float64).toarray()
    if is_series(values):
        return _numbers(values, name)
    if is_frame(values) and not all_numeric(values):
        names = column_names(values, name)
        columns = [_numbers(values[one], f"column {one!r} of {name}") for one in names]
        return np.array(columns).reshape(len(names), len(values)).T
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(
            f"{name} is not a rectangular array of real numbers ({error}); convert it first."
        ) from None
    mask = getattr(values, "mask", None)
    if array.dtype.kind not in "biuf":
        array = _numbers(array.ravel(), name).reshape(array.shape)
    result = array.astype(np.float64, copy=False)
    return (
        np.where(mask, np.nan, result)
        if isinstance(mask, (np.ndarray, np.bool_)) and mask.any()
        else result
    )


def _numbers(values: Any, name: str) -> Floats:
    column = read_cells(values, name)
    if column.levels is None:
        return column.values
    for level in column.levels:
        if not isinstance(level, Real):
            raise ValueError(
                f"{name} holds labels such as {level!r}; convert them to real numbers."
            )
    return column.labels().astype(np.float64)


def refuse(bad: Flags, name: str, fault: str, remedy: str) -> None:
    """Raise if any entry is bad, with their number and the first one's row."""
    count = np.count_nonzero(bad)
    if count:
        row = np.unravel_index(np.argmax(bad), bad.shape)[0]
        found = f"{count} {fault} values, the first" if count > 1 else f"1 {fault} value,"
        raise ValueError(f"{name} has {found} at row {row}; {remedy}.")


def require_finite(values: Floats, name: str, nan_remedy: str = "drop or replace them") -> None:
    # In blocks, so that a memory-mapped array needs no temporary of its own size.
    if values.size > _BLOCK:
        step = max(_BLOCK * len(values) // values.size, 1)
        finite = all(np.isfinite(values[k : k + step]).all() for k in range(0, len(values), step))
    else:
        finite = np.count_nonzero(np.isfinite(values)) == values.size
    if not finite:
        refuse(np.isnan(values), name, "NaN", nan_remedy)
        refuse(np.isinf(values), name, "infinite", "drop or replace them")


def finite_array(values: Any, name: str, shape: tuple[int, ...], each: str) -> Floats:
    """Return a finite, contiguous array that has one entry for `each` of something."""
    array = real_array(values, name, (len(shape),))
    if array.shape != shape:
        raise ValueError(f"{name} has shape {array.shape}; pass {shape}, one for each {each}.")
    require_finite(array, name)
    return np.ascontiguousarray(array)


def weight_array(values: Any, name: str, length: int, each: str) -> Floats:
    weights = finite_array(values, name, (length,), each)
    refuse(weights < 0, name, "negative", "weights must be zero or more")
    if not weights.any():
        raise ValueError(f"{name} are all zero; at least one must be positive.")
    return weights


def require_choice(value: object, name: str, choices: Collection[object]) -> None:
    if isinstance(value, (str, np.bool_)):
        value = str.__str__(value) if isinstance(value, str) else bool(value)  # not a subclass
    if not any(type(value) is type(choice) and value == choice for choice in choices):
        raise ValueError(f"{name} is {value!r}; pass one of {', '.join(map(repr, choices))}.")


def require_between(value: object, name: str, low: float, high: float, wanted: str) -> float:
    """Return `value` as a float, if it is a number in the closed interval."""
    if not isinstance(value, Real) or not low <= float(value) <= high:
        raise ValueError(f"{name} is {value!r}; pass {wanted}.")
    return float(value)


def require_memory(n_bytes: int, job: str, remedy: str) -> None:
    if n_bytes > MEMORY_LIMIT:
        raise MemoryError(
            f"{job} needs {np.ceil(n_bytes / 2**30 * 10) / 10:.1f} GiB, over the limit of "
            f"{MEMORY_LIMIT / 2**30:.0f} GiB; {remedy}."
        )


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return import_module(module)
    except ImportError as error:
        package = {"sklearn": "scikit-learn"}.get(extra, module.partition(".")[0])
        raise ImportError(
            f"this needs {package}, from rhofast's {extra!r} extra; run pip install {package}"
        ) from error
