"""Sums and medians by the level of a factor."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rhofast._data import Table
from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine.design import Design


def stable_order(codes: Indices) -> Indices:
    """Return the order that sorts some codes. NumPy sorts short integers in linear time."""
    return codes.astype(np.min_scalar_type(codes.max()), copy=False).argsort(kind="stable")


class Levels(NamedTuple):
    """Rows that are sorted by level. Level j has those from `bounds[j]` to `bounds[j + 1]`."""

    bounds: Indices
    loadings: Floats  # what a level's dummy would be on each row: 1, or the root of its weight

    @classmethod
    def of(cls, sizes: Indices, design: Design) -> Levels:
        bounds = np.append(0, sizes.cumsum())
        roots = design.root_weights
        return cls(bounds, np.ones(bounds[-1]) if roots is None else roots)

    @property
    def n_levels(self) -> int:
        return len(self.bounds) - 1

    @property
    def sizes(self) -> Indices:
        return np.diff(self.bounds)

    def totals(self, values: Floats | Flags) -> Floats:
        """Return the plain sum of a vector over each level."""
        return np.add.reduceat(values, self.bounds[:-1], dtype=float)

    def scores(self, values: Floats) -> Floats:
        """Return the product of a vector with each level's dummy."""
        return core.level_sums(values[None], self.loadings, self.bounds)[0]

    def moments(self, columns: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Return the weighted products of each level's dummy with some columns, and with itself."""
        weights = weights * self.loadings
        return core.level_sums(columns, weights, self.bounds), self.scores(weights)

    def add(self, columns: Floats, amounts: Floats) -> None:
        """Add multiples of the dummies to some columns, in place."""
        core.add_by_level(columns, amounts, self.loadings, self.bounds)

    def net(self, rows: core.Rows, effects: Floats) -> core.Rows:
        """Return a table with the levels' effects taken off its response."""
        result = rows.with_response(rows.response)
        self.add(result.response[None], -effects[None])
        return result

    def centre(self, columns: Floats, weights: Floats) -> tuple[Floats, Floats]:
        """Take the weighted means off some columns, in place. Return them, and their weights."""
        sums, masses = self.moments(columns, weights)
        means = np.divide(sums, masses, out=np.zeros_like(sums), where=masses != 0)
        self.add(columns, -means)
        return means, masses

    def each_row(self, values: NDArray[Any]) -> NDArray[Any]:
        return values.repeat(self.sizes)


class Sorting(NamedTuple):
    """Where the rows and the levels of a sorted table came from."""

    order: Indices  # of the rows
    present: Indices  # the codes of the levels that have rows
    sizes: Indices


def sorted_by_level(table: Table) -> tuple[Table, Sorting]:
    """Return a table without its coded factor, and with the rows of each level together.

    It has an intercept if the levels' dummies add up to one.
    """
    coded = table.encoder.coded
    assert coded is not None
    codes = table.X[:, coded.position].astype(np.intp)
    order, sizes = stable_order(codes), np.bincount(codes)
    X = np.empty((table.X.shape[1] - 1, len(order)))
    for column, j in zip(X, np.delete(np.arange(len(X) + 1), coded.position), strict=True):
        table.X[:, j].take(order, out=column, mode="clip")
    names = table.encoder.names
    names = names[: coded.position] + names[coded.position + coded.n_dummies :]
    others = table._replace(X=table.X[:, :0]).take(order)._replace(
        X=X.T, intercept=table.intercept or coded.full,
        encoder=replace(table.encoder, names=names, owners=(), coded=None),
    )  # fmt: skip
    return others, Sorting(order, np.flatnonzero(sizes), sizes[sizes > 0])
