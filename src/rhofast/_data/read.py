"""From the arguments of a regression to finite arrays."""

from dataclasses import replace
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from rhofast._data import formula
from rhofast._data.cells import read_cells
from rhofast._data.columns import (
    Source,
    expand,
    labelled,
    read_columns,
    require_factor,
    success,
    widest_factor,
)
from rhofast._data.encoder import Encoder, as_matrix, is_lone_column
from rhofast._data.frames import all_numeric, column_names, computed, is_frame
from rhofast._data.groups import numbered, read_groups
from rhofast._data.rows import named_column, require_aligned, usable_rows
from rhofast._data.validation import Flags, Floats, Indices, real_array, require_choice


class Table(NamedTuple):
    """Finite arrays, with positive weights, and where their rows were in the input."""

    X: Floats
    y: Floats
    weights: Floats | None
    kept: Flags | None  # None if every row is
    encoder: Encoder
    intercept: bool
    response_name: str
    groups: Indices | None = None  # each row's, numbered from 0

    @property
    def n_params(self) -> int:
        coded = self.encoder.coded
        return self.X.shape[1] + self.intercept + (0 if coded is None else coded.n_dummies - 1)

    def with_dummies(self) -> Table:
        """Return the table with no factor left as codes."""
        if (coded := self.encoder.coded) is None:
            return self
        return self._replace(
            X=coded.expanded(self.X), encoder=replace(self.encoder, coded=None, expanded=coded)
        )

    def take(self, rows: Indices | Flags) -> Table:
        """Return some rows as a table of their own, which forgets their places in the input."""
        weights = None if self.weights is None else self.weights[rows]
        groups = None if self.groups is None else self.groups[rows]
        return self._replace(
            X=self.X[rows], y=self.y[rows], weights=weights, kept=None, groups=groups
        )

    def restricted(self, kept: Flags) -> Table:
        """Return the table on those of its rows that are among some input rows."""
        own = kept if self.kept is None else kept[self.kept]
        if own.all():
            return self
        weights = None if self.weights is None else self.weights[own]
        kept = kept if self.kept is None else kept & self.kept
        groups = None if self.groups is None else numbered(self.groups[own])
        return self._replace(
            X=self.X[own], y=self.y[own], weights=weights, kept=kept, groups=groups
        )

    def grouped(self, groups: Any, frame: Any, omit: bool) -> Table:
        """Add the caller's `groups`, if any, which may name a column of the `frame`."""
        if groups is None:
            return self
        codes = read_groups(groups, frame, len(self.y if self.kept is None else self.kept), omit)
        table = self.restricted(~np.isnan(codes))
        return table._replace(groups=numbered(codes if table.kept is None else codes[table.kept]))


def response_or_frame(X: Any, y: Any, data: Any) -> Any:
    if data is not None and (y is not None or not isinstance(X, str)):
        raise TypeError("data goes with a formula and no y, as in ('y ~ x', data=frame).")
    return y if data is None else data


def frame_of(X: Any, y: Any) -> Any:
    """Return the frame whose columns other arguments may name. If there is none, return y."""
    return X if is_frame(X) else y


def read_table(
    X: Any,
    y: Any,
    weights: Any,
    intercept: bool,
    nan_policy: str,
    in_place: bool = False,
    roles: tuple[Any, ...] = (),
    codes: bool = False,
) -> Table:
    """Check and convert the input. With a formula for X, y is the frame that it refers to.

    If `in_place`, a float32 or memory-mapped X stays as it is, to be read in blocks. `roles` are
    other arguments that may name a column, which a formula's dot then leaves out. With `codes`, a
    factor of many levels stays one column: see `Encoder.coded`.
    """
    require_choice(nan_policy, "nan_policy", ("raise", "omit"))
    require_choice(intercept, "intercept", (True, False))
    omit, intercept = nan_policy == "omit", bool(intercept)
    if y is None:
        raise TypeError("y is missing; pass the response, or the frame that a formula refers to.")
    if isinstance(X, str):
        return _read_formula(str(X), computed(y), weights, intercept, omit, roles, codes)
    if not (type(X) is type(y) is np.ndarray):
        X, y = computed(X), computed(y)
        require_aligned(X=X, y=y, weights=weights)
    response, response_name = read_response(y)
    lone = is_lone_column(X)
    if lone or (is_frame(X) and not all_numeric(X)):
        frame = {_label(X, "x1"): X} if lone else X
        read, n_rows = read_columns(frame, column_names(frame, "X"))
        _require_rows(n_rows, len(response))
        for name, column in read.items():
            require_factor(column, name)
        kept, weights = usable_rows(labelled(read) | {"y": response}, weights, n_rows, omit)
        columns = {name: column.keep(kept) for name, column in read.items()}
        count = n_rows if kept is None else int(kept.sum())
        widest = widest_factor(columns, count) if codes else None
        matrix, labels, owners, coded = expand(columns, count, not intercept, widest)
        sources = {name: Source.of(column) for name, column in columns.items()}
        encoder = Encoder(labels, sources, not intercept, owners=owners, coded=coded)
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
    return Table(matrix, response, weights, kept, encoder, intercept, response_name)


def read_response(y: Any) -> tuple[Floats, str]:
    """Return y and its name. Of two labels, one counts as 1, and the name says which."""
    if is_frame(y) and len(names := column_names(y, "y")) == 1:
        y = y[names[0]]
    elif isinstance(y, np.ndarray) and y.shape[1:] == (1,):
        y = y.reshape(-1) if isinstance(y, np.ma.MaskedArray) else np.asarray(y)[:, 0]
    name = _label(y, "y")
    if is_lone_column(y, "y"):
        values, levels, kind, _ = read_cells(y, "y").keep(None)
        if levels and not all(isinstance(level, Real) for level in levels):
            code = success(levels, kind == "categories", "y")
            return values if code else 1 - values, f"{name}[{levels[code]}]"
    response = real_array(y, "y", (1, 2))
    if response.ndim == 2 and response.shape[1] != 1:
        raise ValueError(f"y has shape {response.shape}; fit one response at a time.")
    return response if response.ndim == 1 else response[:, 0], name


def _label(values: Any, default: str) -> str:
    name = getattr(values, "name", None)
    return name if isinstance(name, str) and name else default


def _require_rows(n_design: int, n_response: int) -> None:
    if n_design != n_response:
        raise ValueError(
            f"X has {n_design} rows but y has {n_response}; pass one row of X for each y."
        )


def _read_formula(
    text: str,
    data: Any,
    weights: Any,
    intercept: bool,
    omit: bool,
    roles: tuple[Any, ...],
    codes: bool,
) -> Table:
    if not (is_frame(data) or isinstance(data, dict)):
        raise TypeError("X is a formula, so the second argument must be a frame or a dict.")
    available = column_names(data, "data")
    taken = [one for one in (weights, *roles) if isinstance(one, str)]
    weights = named_column(weights, "weights", data)
    require_aligned(data=data, weights=weights)
    parsed = formula.parse(
        text + ("" if intercept else " - 1"), [name for name in available if name not in taken]
    )
    used = formula.usage(parsed.lhs, parsed.rhs).read
    columns, n_rows = read_columns(data, [name for name in available if name in used])
    weighted, weights = usable_rows({}, weights, n_rows, omit)
    model = formula.learn(parsed, columns, n_rows, weighted, omit, codes)
    if weights is not None and model.kept is not None:
        weights = weights[model.kept if weighted is None else model.kept[weighted]]
    matrix, labels, owners, coded = model.design
    encoder = Encoder(labels, model.sources, spec=model.spec, owners=owners, coded=coded)
    return Table(matrix, model.y, weights, model.kept, encoder, model.intercept, model.y_name)
