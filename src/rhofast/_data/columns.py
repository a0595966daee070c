"""From the columns of a frame to those of a design, and the checks on the way."""

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.cells import Column, Levels, read_cells
from rhofast._data.frames import column_names as column_names
from rhofast._data.frames import is_frame as is_frame
from rhofast._data.rows import require_aligned
from rhofast._data.validation import Floats, require_memory

Columns = dict[Hashable, Column]
_MANY_LEVELS = 100  # more than the states, weeks or industries that are often coded as numerals


class Source(NamedTuple):
    """What a column held at the fit."""

    kind: str = "numbers"
    levels: Levels = None
    exact: bool = False  # whether it had integers that float64 rounds

    @classmethod
    def of(cls, column: Column) -> Source:
        return cls(column.kind, column.levels, column.exact is not None)

    def require_like(self, column: Column, name: Hashable) -> None:
        """Refuse a new column whose numbers would mean something else."""
        kinds = {"numbers" if kind == "booleans" else kind for kind in (self.kind, column.kind)}
        if self.levels is None and len(kinds) > 1 and not np.isnan(column.values).all():
            held = column.kind if column.levels is None else "labels"
            raise ValueError(
                f"column {name!r} holds {held}, but was fitted as {self.kind}; convert it."
            )

    def recode(self, column: Column, name: Hashable) -> Column:
        """Express a new column, with nothing missing, in the levels of the fit."""
        self.require_like(column, name)
        if self.levels is None:
            return Column(column.values)
        codes = {level: float(code) for code, level in enumerate(self.levels)}
        try:
            return Column(np.fromiter(map(codes.__getitem__, column.labels()), float), self.levels)
        except KeyError as error:
            raise ValueError(
                f"column {name!r} has the level {error.args[0]!r}, which the fit never saw; "
                "drop those rows or fit again with it."
            ) from None


def read_columns(frame: Any, names: Iterable[Hashable]) -> tuple[Columns, int]:
    """Return some columns of a frame or dict, and their length."""
    parts = {name: frame[name] for name in names}
    if isinstance(frame, dict):
        require_aligned(**{f"data[{name!r}]": part for name, part in parts.items()})
    columns = {name: read_cells(part, f"column {name!r}") for name, part in parts.items()}
    lengths = {len(column.values) for column in columns.values()}
    if len(lengths) > 1:
        raise ValueError(f"the columns have lengths {sorted(lengths)}; they must all be equal.")
    return columns, lengths.pop() if lengths else len(frame)


def _as_number(level: Any) -> float | None:
    try:
        return float(level)
    except TypeError, ValueError:
        return None


def require_factor(column: Column, name: Hashable) -> None:
    """Refuse text that shows two of three signs of being measurements or identifiers."""
    if column.kind != "text" or column.levels is None:
        return
    count, n_rows = len(column.levels), np.count_nonzero(~np.isnan(column.values))
    numerals = 2 * sum(_as_number(level) is not None for level in column.levels) > count
    if numerals + (count > _MANY_LEVELS) + (2 * count > n_rows) >= 2:
        raise ValueError(
            f"column {name!r} is text with {count} different values in {n_rows} rows, such as "
            f"{column.levels[count // 2]!r}; convert it to numbers, drop it, or make it a "
            "categorical to get a dummy for each."
        )


def success(levels: list[Any], declared: bool, label: str) -> int:
    """Return which of a response's two levels counts as 1: the later, as "yes" is after "no"."""
    numbers = {_as_number(level) for level in levels}
    if len(levels) != 2 or (None not in numbers and numbers != {0, 1}):
        raise ValueError(
            f"{label} holds {len(levels)} different labels, such as {levels[:3]}; a response is "
            "one numeric column, or two words such as 'no' and 'yes'. Convert it."
        )
    if None not in numbers:
        return int(_as_number(levels[1]) == 1)
    return int(declared or str(levels[0]).casefold() <= str(levels[1]).casefold())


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
    for name, (values, levels, *_) in columns.items():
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
