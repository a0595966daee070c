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
# A factor within either of these limits becomes dummies, since absorbing it would save little.
FEW_LEVELS = 30
DUMMY_WORK = 1e7  # rows times levels squared: the products in a Gram matrix of the dummies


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
        result = column.among(self.levels)
        if (unseen := np.isnan(result.values)).any():
            raise ValueError(
                f"column {name!r} has the level {column.labels()[unseen.argmax()]!r}, which the "
                "fit never saw; drop those rows or fit again with it."
            )
        return result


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


class Coded(NamedTuple):
    """A factor that one column of a design holds as the codes of its levels, from 0."""

    name: Hashable  # of the frame's column
    position: int  # in the design, which is also that of its first dummy among the names
    n_levels: int
    full: bool  # whether the first level has a dummy too

    @property
    def n_dummies(self) -> int:
        return self.n_levels - (not self.full)

    def expanded(self, matrix: Floats) -> Floats:
        """Return a design with the dummies in place of the codes."""
        n_rows, width = len(matrix), matrix.shape[1] - 1 + self.n_dummies
        _require_room(n_rows, width)
        result, first = np.empty((width, n_rows)), self.position
        result[:first] = matrix.T[:first]
        for j in range(self.n_dummies):
            result[first + j] = matrix[:, first] == j + (not self.full)
        result[first + self.n_dummies :] = matrix.T[first + 1 :]
        return result.T


class Expansion(NamedTuple):
    """A design, with the name and the term of each column, or of each dummy of a `coded` one."""

    matrix: Floats
    names: tuple[str, ...]
    owners: tuple[str, ...]
    coded: Coded | None = None


def widest_factor(columns: Columns, n_rows: int) -> Hashable | None:
    """Return the factor with the most levels, if its dummies would cost far more than codes."""
    counts = {name: len(column.levels) for name, column in columns.items() if column.levels}
    name = max(counts, key=counts.__getitem__, default=None)
    wide = name is not None and n_rows * counts[name] ** 2 > DUMMY_WORK
    return name if wide and counts[name] > FEW_LEVELS else None


def _require_room(n_rows: int, width: int) -> None:
    require_memory(8 * n_rows * width, f"X with {width} dummies", "drop columns of identifiers")


def expand(
    columns: Columns, n_rows: int, full_factor: bool, as_codes: Hashable | None = None
) -> Expansion:
    """Return the design, with a dummy for every level but a factor's first.

    The factor `as_codes` keeps its one column.
    """
    width = sum(1 if name == as_codes else len(one.levels or "1") for name, one in columns.items())
    _require_room(n_rows, width)
    matrix, names, owners = np.empty((width, n_rows)), list[str](), list[str]()
    filled, coded = 0, None
    for name, (values, levels, *_) in columns.items():
        codes = range(0 if full_factor else 1, len(levels or ()))
        if levels is None or name == as_codes:
            matrix[filled] = values
            coded = coded if levels is None else Coded(name, filled, len(levels), full_factor)
            filled += 1
        else:
            np.equal(values, np.array(codes)[:, None], out=matrix[filled : filled + len(codes)])
            filled += len(codes)
        own = [str(name)] if levels is None else [f"{name}[{levels[code]}]" for code in codes]
        names += own
        owners += [str(name)] * len(own)
        full_factor = full_factor and levels is None
    return Expansion(matrix[:filled].T, tuple(names), tuple(owners), coded)
