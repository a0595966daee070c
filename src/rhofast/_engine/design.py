"""The working coordinates of a regression, and the way back to the caller's units.

Columns are centred and scaled by medians. A column is orthogonalised only when it nearly depends
on earlier ones: doing it to all would spread a far row's size into every column.
"""

from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core

_EPSILON = float(np.finfo(float).eps)
_WEAK_PIVOT = 1e-4  # a column with less of its square left than this is orthogonalised
_ALIASED = 1e-10  # a column with less than this share of its length left is not estimable


class Design(NamedTuple):
    """The map from a row of X to working coordinates: standardise, prepend 1, then mix."""

    intercept: bool
    centres: Floats  # of the columns of X, then of y
    spreads: Floats
    mixing: Floats | None  # None is the identity
    aliased: Flags
    root_weights: Floats | None  # of the fitted rows, relative to `unit_weight`
    unit_weight: float
    constant: tuple[int, float] | None  # a column of X, and its value, that is the intercept
    sparse: Indices  # the working coefficients of columns that are mostly one value
    correlated: bool  # whether earlier columns explain most of some dense column
    support: float  # rows behind the rarest level of a sparse column; inf if there is none
    groups: Indices | None = None  # of the fitted rows, for the intervals

    @property
    def roots(self) -> Floats | float:
        return 1.0 if self.root_weights is None else self.root_weights

    def thinned(self, share: float) -> Design:
        """Return the design of a random share of the rows."""
        return self._replace(support=self.support * share)

    def stored_columns(self) -> Indices:
        """Return the columns of X that have a working coordinate of their own."""
        kept = np.flatnonzero(~self.aliased[len(self.aliased) + 1 - len(self.centres) :])
        return kept if self.constant is None else kept[kept != self.constant[0]]

    def coordinates(self, X: Floats) -> Floats:
        z = (X - self.centres[:-1]) / self.spreads[:-1]
        if self.intercept:
            z = np.column_stack([np.ones(len(z)), z])
        return z if self.mixing is None else z @ self.mixing

    def per_unit(self, coefficients: Floats, level: float = 0.0) -> Floats:
        """Map changes of the working coefficients (last axis) to changes of the parameters."""
        mixed = coefficients if self.mixing is None else coefficients @ self.mixing.T
        result = mixed * self.spreads[-1]
        slopes = result[..., self.intercept :]
        slopes /= self.spreads[:-1]
        if self.intercept:
            result.T[0] += (level - slopes.dot(self.centres[:-1])).T
        if self.constant is None:
            return result
        result[..., 1 + self.constant[0]] = result[..., 0] / self.constant[1]
        return result[..., 1:]

    def parameters(self, coefficients: Floats) -> Floats:
        with np.errstate(over="ignore", invalid="ignore"):
            result = self.per_unit(coefficients, self.centres[-1])
        if self.mixing is not None:
            result[self.aliased] = np.nan
        return result

    def rounding(self, coefficients: Floats) -> float:
        """Return the size of residual that rounding in the data and in the fit can explain."""
        mixed = coefficients if self.mixing is None else self.mixing @ coefficients
        return _EPSILON * core.rounding_size(mixed, self.centres, self.spreads)


def make_design(
    X: Floats,
    y: Floats,
    intercept: bool,
    weights: Floats | None,
    streamed: bool = False,
    extras: tuple[Floats, ...] = (),
    workers: int = 1,
    ordered: bool = False,
) -> tuple[Design, core.Rows]:
    """Put checked data, with positive weights, in working coordinates.

    If `streamed`, X is read in place, unless its columns have to be orthogonalised. `extras` are
    any other values that the rows have, such as offsets. Rows that are `ordered` are in their
    canonical order already.
    """
    n_rows, width = X.shape
    constant = None if intercept else constant_column(X)
    intercept = intercept or constant is not None
    unit_weight = 1.0
    if weights is not None:
        unit_weight = float(np.quantile(weights, 0.5, method="lower"))
        weights = None if weights.min() == weights.max() else weights
    root_weights = None
    if weights is not None:
        root_weights = np.minimum(np.sqrt(weights) / np.sqrt(unit_weight), 1e20)
    implicit = intercept and weights is None
    rows = core.Rows(width + intercept - implicit, n_rows, implicit, streamed)
    rows.workers = workers
    extras = extras if root_weights is None else (*extras, root_weights)
    units = rows.load(X, y, intercept, root_weights, extras, ordered)
    mixing, aliased = None, np.zeros(rows.n_params, bool)
    sparse = units[2, :-1].nonzero()[0] + intercept
    # Columns that are independent on a sample are independent.
    probes = 20 * rows.n_params + 200
    probed = rows if len(sparse) or n_rows < 4 * probes else rows.sample(probes)
    upper, ratios = probed.gram(_WEAK_PIVOT)
    pivots = upper.diagonal()
    weakest = ratios.min()
    correlated = bool((np.delete(ratios, sparse).min(initial=1) if len(sparse) else weakest) < 0.5)
    if weakest <= _WEAK_PIVOT:
        rows = rows.with_columns(rows.columns(slice(None))) if streamed else rows
        offsets = np.concatenate([[0.0] * intercept, np.abs(units[0, :-1]) / units[1, :-1]])
        mixing, aliased = _orthogonalise(rows, offsets)
        sparse = sparse[~aliased[sparse]]
        if aliased.all():
            raise ValueError("X is all zeros and there is no intercept; there is nothing to fit.")
        if aliased.any():
            rows = rows.with_columns(rows.data[~aliased[rows.n_implicit :]])
            mixing = mixing[:, ~aliased]
    elif rows.n_params >= core.WIDE and not len(sparse):
        upper = np.triu(upper) / np.sqrt(pivots * probed.n_rows)[:, None]
        rows.typical = upper.T @ upper
    support = max(1.0, pivots[sparse].min()) if len(sparse) else np.inf
    if mixing is not None:
        sparse = np.cumsum(~aliased)[sparse] - 1
    if constant is not None:
        aliased = aliased[1:]
        aliased[constant[0]] = False
    design = Design(
        intercept, units[0], units[1], mixing, aliased, root_weights, unit_weight, constant,
        sparse, correlated, support,
    )  # fmt: skip
    return design, rows


def design_block(rows: core.Rows, span: slice | Indices) -> Floats:
    """Return some rows of the working design, as columns. A streamed table needs a slice."""
    stored = rows.columns(span)
    return np.vstack([np.ones(stored.shape[1]), stored]) if rows.n_implicit else stored


def symmetric_inverse(matrix: Floats) -> Floats:
    """Invert a matrix that should be positive definite. A flat direction comes out very large."""
    sizes = np.sqrt(np.abs(matrix.diagonal()) + 1e-20)
    scaled = matrix / sizes / sizes[:, None]
    scaled.flat[:: len(sizes) + 1] += 1e-13
    return np.linalg.inv(scaled) / sizes / sizes[:, None]


def far_weights(remoteness: Floats) -> Floats:
    """Return the weights that shrink far rows to a common length, as in `Rows.gram`."""
    return core.FAR_ROW / np.maximum(remoteness, core.FAR_ROW)


def constant_column(X: Floats) -> tuple[int, float] | None:
    """Find an intercept that the caller has put in X, as statsmodels' users do."""
    for j in np.flatnonzero((X[0] == X[-1]) & (X[0] != 0)):
        if (X[:, j] == X[0, j]).all():
            return int(j), float(X[0, j])
    return None


def _orthogonalise(rows: core.Rows, offsets: Floats) -> tuple[Floats, Flags]:
    """Replace each weak column by its residual on the earlier ones, until none is weak."""
    size, skip = rows.n_params, rows.n_implicit
    mixing, aliased = np.eye(size), np.zeros(size, bool)
    weight = far_weights(rows.remoteness())
    for _ in range(2 * size):
        upper, ratios = rows.gram(_WEAK_PIVOT)
        strong = ratios > _WEAK_PIVOT
        weak = np.flatnonzero(~strong & ~aliased)
        if not len(weak):
            break
        for j in weak:
            before = np.flatnonzero(strong[:j])
            combination = np.zeros(j)
            combination[before] = np.linalg.solve(
                np.triu(upper[np.ix_(before, before)]), upper[before, j]
            )
            column = rows.data[j - skip]
            length = np.sqrt(weight @ column**2)
            column -= combination[skip:] @ rows.data[: j - skip] + combination[:skip].sum()
            mixing[:, j] -= mixing[:, :j] @ combination
            left = np.sqrt(weight @ column**2)
            noise = np.abs(mixing[:, j]) @ (_ALIASED + 8 * _EPSILON * offsets)
            aliased[j] = left <= length * noise
            stretch = 0.0 if aliased[j] else length / left
            column *= stretch
            mixing[:, j] *= stretch
    return mixing, aliased
