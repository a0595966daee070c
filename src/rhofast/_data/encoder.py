"""Remember how X was read, so that `predict` reads new rows in the same way."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from rhofast._data import formula
from rhofast._data.columns import (
    Levels,
    as_frame,
    column_names,
    expand,
    is_frame,
    labelled,
    read_columns,
)
from rhofast._data.rows import usable_rows
from rhofast._data.validation import Floats, real_array


def as_matrix(X: Any) -> Floats:
    matrix = real_array(X, "X", (1, 2))
    return matrix[:, None] if matrix.ndim == 1 else matrix


@dataclass(frozen=True)
class Encoder:
    """How the columns of X become the columns of the design."""

    names: tuple[str, ...]  # of the design's columns
    sources: dict[Hashable, Levels] | None = None  # a frame's columns, with their levels
    full_factor: bool = False  # without an intercept, the first factor keeps its first level
    spec: Any = None  # a formula's right-hand side
    subset: tuple[Encoder, list[int]] | None = None  # a wider design, and the columns taken
    owners: tuple[str, ...] = ()  # each column's term, if not every column is its own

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
        return cls(tuple(map(str, names)), dict.fromkeys(names))

    def transform(self, X: Any, omit: bool) -> Floats:
        """Return the design of new rows; with `omit`, rows with a missing value are NaN."""
        if self.subset is not None:
            return self.subset[0].transform(X, omit)[:, self.subset[1]]
        X = as_frame(X)
        if self.sources is not None and (is_frame(X) or isinstance(X, dict)):
            matrix = self._from_frame(X, self.sources, omit)
        elif self.spec is not None or any((self.sources or {}).values()):
            raise TypeError(f"X must be a frame with the columns {list(self.sources or ())}.")
        else:
            matrix = as_matrix(X)
        if matrix.shape[1] != len(self.names):
            raise ValueError(
                f"X has {matrix.shape[1]} columns, but the fit has {len(self.names)}; "
                f"pass shape (rows, {len(self.names)})."
            )
        usable_rows({"X": matrix}, None, len(matrix), omit)
        return matrix

    def _from_frame(self, frame: Any, sources: dict[Hashable, Levels], omit: bool) -> Floats:
        present = set(column_names(frame, "X"))
        absent = [name for name in sources if name not in present]
        if absent:
            raise ValueError(f"X lacks the columns {absent}; the fit used {list(sources)}.")
        read, n_rows = read_columns(frame, sources)
        kept, _ = usable_rows(labelled(read), None, n_rows, omit)
        columns = {name: one.keep(kept).recode(sources[name], name) for name, one in read.items()}
        count = n_rows if kept is None else int(kept.sum())
        matrix = np.full((n_rows, len(self.names)), np.nan)
        matrix[slice(None) if kept is None else kept] = (
            expand(columns, count, self.full_factor)
            if self.spec is None
            else formula.without_intercept(formula.materialise(self.spec, columns, count))
        )[0]
        return matrix
