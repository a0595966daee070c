"""Remember how X was read, so that `predict` reads new rows in the same way."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rhofast._data import formula
from rhofast._data.cells import read_cells
from rhofast._data.columns import Coded, Source, expand, labelled, read_columns
from rhofast._data.frames import column_names, computed, is_frame, is_numeric, is_series
from rhofast._data.rows import usable_rows
from rhofast._data.validation import Floats, real_array


def is_lone_column(X: Any, name: str = "X") -> bool:
    """Return whether X is one column of labels or times, which is read as a frame's would be."""
    if isinstance(X, (list, tuple)):
        flat = len(X) > 0 and not isinstance(X[0], (int, float)) and np.ndim(X[0]) == 0
    else:
        vector = is_series(X) or getattr(X, "ndim", None) == 1
        dtype = getattr(X, "dtype", None)
        flat = vector and not is_numeric(dtype) and getattr(dtype, "kind", None) != "c"
    return flat and read_cells(X, name).kind not in ("numbers", "booleans")


def as_matrix(X: Any) -> Floats:
    matrix = real_array(X, "X", (1, 2))
    return matrix[:, None] if matrix.ndim == 1 else matrix


@dataclass(frozen=True)
class Encoder:
    """How the columns of X become the columns of the design."""

    names: tuple[str, ...]  # of the design's columns
    sources: dict[Hashable, Source] | None = None  # a frame's columns
    full_factor: bool = False  # without an intercept, the first factor keeps its first level
    spec: Any = None  # a formula's right-hand side
    subset: tuple[Encoder, list[int]] | None = None  # a wider design, and the columns taken
    owners: tuple[str, ...] = ()  # each column's term, if not every column is its own
    coded: Coded | None = None  # a factor whose one column of codes stands for its dummies
    expanded: Coded | None = None  # one that is read as codes, which then become dummies

    @cached_property
    def terms(self) -> dict[str, tuple[int, ...]]:
        """The columns of each numeric column, factor, or term of a formula, in order."""
        found: dict[str, list[int]] = {}
        for j, term in enumerate(self.owners or self.names):
            found.setdefault(term, []).append(j)
        return {term: tuple(columns) for term, columns in found.items()}

    def picking(self, columns: Sequence[int]) -> Encoder:
        names = tuple(self.names[j] for j in columns)
        owners = tuple((self.owners or self.names)[j] for j in columns)
        return Encoder(names, subset=(self, list(columns)), owners=owners)

    @classmethod
    def numeric(cls, names: Sequence[Hashable]) -> Encoder:
        return cls(tuple(map(str, names)), dict.fromkeys(names, Source()))

    def transform(self, X: Any, omit: bool) -> Floats:
        """Return the design of new rows; with `omit`, rows with a missing value are NaN."""
        if self.subset is not None:
            return self.subset[0].transform(X, omit)[:, self.subset[1]]
        X, sources = computed(X), self.sources or {}
        plain = all(one.kind in ("numbers", "booleans") for one in sources.values())
        if self.sources is not None and (is_frame(X) or isinstance(X, dict)):
            matrix = self._from_frame(X, sources, omit)
        elif len(sources) == 1 and (is_lone_column(X) or (is_series(X) and not plain)):
            matrix = self._from_frame(dict.fromkeys(sources, X), sources, omit)
        elif self.spec is not None or not plain:
            raise TypeError(f"X must be a frame with the columns {list(sources)}.")
        elif is_lone_column(X):
            raise ValueError("X holds labels or times, but was fitted as numbers; convert it.")
        else:
            matrix = as_matrix(X)
        if self.coded is None and matrix.shape[1] != len(self.names):
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but the fit has {len(self.names)}; "
                f"pass shape (rows, {len(self.names)})."
            )
        usable_rows({"X": matrix}, None, len(matrix), omit)
        return matrix

    def _from_frame(self, frame: Any, sources: dict[Hashable, Source], omit: bool) -> Floats:
        present = set(column_names(frame, "X"))
        absent = [name for name in sources if name not in present]
        if absent:
            raise ValueError(f"X lacks the columns {absent}; the fit used {list(sources)}.")
        read, n_rows = read_columns(frame, sources)
        coded = self.coded or self.expanded
        if self.spec is not None:
            rows, kept = formula.apply(self.spec, sources, read, n_rows, omit, coded)
        else:
            kept, _ = usable_rows(labelled(read), None, n_rows, omit)
            columns = {key: sources[key].recode(one.keep(kept), key) for key, one in read.items()}
            count = n_rows if kept is None else int(kept.sum())
            rows = expand(columns, count, self.full_factor, coded and coded.name).matrix
        rows = rows if self.expanded is None else self.expanded.expanded(rows)
        matrix = np.full((n_rows, rows.shape[1]), np.nan)
        matrix[slice(None) if kept is None else kept] = rows
        return matrix
