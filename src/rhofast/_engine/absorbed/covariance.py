"""The sandwich of a fit with an absorbed factor, in memory linear in the rows.

About their curvature-weighted means within levels, the columns are orthogonal to the dummies. So a
row's influence is a short vector for the slopes, and one number for the mean of its own level.
"""

from typing import Any, NamedTuple

import numpy as np
lazy from scipy.sparse import csr_array

from rhofast._data.validation import TINY, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine.absorbed.coding import NO_LEVEL, Contrasts
from rhofast._engine.absorbed.levels import Levels
from rhofast._engine.design import symmetric_inverse
from rhofast._engine.inference import at_least
from rhofast._engine.objective import Fit
from rhofast._engine.sandwich import corrected_scores, leverage_corrected


class Centred(NamedTuple):
    """The two blocks of the inverse of a weighted Gram matrix."""

    columns: Floats  # about their means
    means: Floats
    slopes: Floats  # the inverse of their Gram matrix
    levels: Floats  # one over each level's weight

    @classmethod
    def of(cls, rows: core.Rows, free: Indices, levels: Levels, weights: Floats) -> Centred:
        columns = rows.data[free - rows.n_implicit]
        means, masses = levels.centre(columns, weights)
        inverse = symmetric_inverse(columns * weights @ columns.T)
        return cls(columns, means, inverse, 1 / (np.abs(masses) + 1e-20))

    def leverages(self, levels: Levels) -> Floats:
        own = levels.each_row(self.levels) * levels.loadings**2
        return own + np.einsum("ji,ji->i", self.slopes @ self.columns, self.columns)


class IndependentUnits(NamedTuple):
    """The independent units, which are rows or groups, and the cells where they meet levels."""

    groups: Indices | None
    cells: Indices | None  # of the rows
    owners: Indices  # the unit of each cell
    bounds: Indices  # of each level's cells

    @classmethod
    def of(cls, levels: Levels, groups: Indices | None) -> IndependentUnits:
        if groups is None:
            return cls(None, None, np.arange(levels.bounds[-1]), levels.bounds)
        count = int(groups.max()) + 1
        starts = np.arange(levels.n_levels + 1) * count
        keys, cells = np.unique(levels.each_row(starts[:-1]) + groups, return_inverse=True)
        return cls(groups, cells, keys % count, keys.searchsorted(starts))

    def by_unit(self, values: Floats) -> Floats:
        if self.groups is None:
            return values
        sums = [np.bincount(self.groups, row) for row in values]
        return np.reshape(sums, (len(values), self.groups.max() + 1))

    def by_cell(self, values: Floats) -> Floats:
        return values if self.cells is None else np.bincount(self.cells, values)

    def by_level(self, cells: Floats) -> Floats:
        return np.add.reduceat(cells, self.bounds[:-1])


def _leverage_corrected(
    slopes: Floats,
    cells: Floats,
    units: IndependentUnits,
    centred: Centred,
    levels: Levels,
    weights: Floats,
) -> tuple[Floats, Floats]:
    """Undo the fit's pull towards each group, which moves only the levels that it has rows in."""
    inverse = levels.each_row(centred.levels) * levels.loadings

    def pull(packed: Floats) -> Floats:
        slope_moves, cell_moves = (
            packed[0, : slopes.size].reshape(slopes.shape),
            packed[0, slopes.size :],
        )
        moves = np.einsum("ji,ji->i", centred.columns, slope_moves[:, units.groups])
        moves = (moves + levels.loadings * cell_moves[units.cells]) * weights
        pulled = centred.slopes @ units.by_unit(centred.columns * moves)
        return np.append(pulled, units.by_cell(inverse * moves))[None]

    # The influences are packed in one row, and `pull` applies the bread itself.
    packed = leverage_corrected(np.append(slopes, cells)[None], np.eye(1), pull)[0]
    return packed[: slopes.size].reshape(slopes.shape), packed[slopes.size :]


class LevelCovariance:
    """The covariance of the slopes and the levels' means.

    It is at least `floor` times the inverse of the curvature, and no level's variance is under
    its `least`. The slopes and the `shared` levels have a dense matrix, and the rest a sparse one.
    """

    def __init__(
        self, fit: Fit, free: Indices, levels: Levels, shared: Indices, groups: Indices | None,
        edged: bool = False, floor: float = 0.0, least: Floats | float = 0.0,
    ) -> None:  # fmt: skip
        rows, size, units = fit.rows, len(free), IndependentUnits.of(levels, groups)
        own = corrected_scores(
            fit, edged, lambda weights: Centred.of(rows, free, levels, weights).leverages(levels),
            size + levels.n_levels - rows.n_params,
        )  # fmt: skip
        centred = Centred.of(rows, free, levels, own.curvatures)
        pulls = centred.slopes @ centred.columns
        shares = levels.each_row(centred.levels) * levels.loadings
        slopes, cells = units.by_unit(pulls * own.scores), units.by_cell(shares * own.scores)
        if groups is not None:
            weights = np.maximum(own.curvatures, 0)
            convex = Centred.of(rows, free, levels, weights)
            slopes, cells = _leverage_corrected(slopes, cells, units, convex, levels, weights)
        # One more level, with no rows, stands for none.
        bounds = np.append(units.bounds, units.bounds[-1])
        influences = csr_array((cells, units.owners, bounds), (len(bounds) - 1, slopes.shape[1]))
        dense = np.vstack([slopes, influences[shared].toarray()])
        self._free, self._shared, self._influences = free, shared, influences
        self._means = np.pad(centred.means, ((0, 0), (0, 1))).T
        self._dense, self._cross = dense @ dense.T, influences @ dense.T
        variances = units.by_level(cells**2)
        self._added = np.append(
            np.maximum(np.maximum(floor * centred.levels, least) - variances, 0), 0
        )
        self._variances = np.append(variances, 0) + self._added
        if floor and size:
            self._dense[:size, :size] = at_least(self._dense[:size, :size], floor * centred.slopes)
        places = size + np.arange(len(shared))
        self._dense[places, places] += self._added[shared]
        self._cross[shared, places] += self._added[shared]

        # Satterthwaite's sums: each unit's expected part of a variance, and its square.
        sizes = np.sqrt(own.expected)
        pulls, shares = pulls * sizes, shares * sizes
        parts, cell_parts = units.by_unit(pulls**2), units.by_cell(shares**2)
        spare = max(int(np.count_nonzero(own.expected)) - size - levels.n_levels, 1.0)
        self._limits = min(spare, 3.0), spare
        if groups is not None:
            parts, cell_parts = (
                parts + units.by_unit(pulls) ** 2,
                cell_parts + units.by_cell(shares) ** 2,
            )
            self._limits = 1.0, min(spare, float(groups.max()))
        self._slope_sums = parts.sum(axis=1), (parts**2).sum(axis=1)
        self._level_sums = [np.append(units.by_level(cell_parts**k), 0) for k in (1, 2)]

    def _weights(self, contrasts: Contrasts) -> Floats:
        """Return the weights on the slopes and on the shared levels' means."""
        slopes = contrasts.coefficients[:, self._free] - self._means[contrasts.own]
        return np.hstack([slopes - contrasts.shared @ self._means[self._shared], contrasts.shared])

    def slope_weights(self, contrasts: Contrasts) -> Floats:
        return self._weights(contrasts)[:, : len(self._free)]

    def variances(self, contrasts: Contrasts) -> Floats:
        weights, own = self._weights(contrasts), contrasts.own
        products = (weights @ self._dense + 2 * self._cross[own]) * weights
        return np.maximum(products.sum(axis=1) + self._variances[own], 0)

    def matrix(self, contrasts: Contrasts) -> Floats:
        weights, own = self._weights(contrasts), contrasts.own
        influences: Any = self._influences[np.where(own == NO_LEVEL, len(self._cross) - 1, own)]
        half = (weights @ self._dense / 2 + self._cross[own]) @ weights.T
        result = half + half.T + (influences @ influences.T).toarray()
        result.flat[:: len(own) + 1] += self._added[own]
        return result

    def freedom(self, contrasts: Contrasts) -> Floats:
        """Return how many rows, or groups, each contrast's variance rests on."""
        squares = self._weights(contrasts) ** 2
        first, second = (
            squares**k @ np.append(slopes, levels[self._shared]) + levels[contrasts.own]
            for k, slopes, levels in zip((1, 2), self._slope_sums, self._level_sums, strict=True)
        )
        return np.clip(first**2 / np.maximum(second, TINY), *self._limits)
