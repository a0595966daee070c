"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), with held-out values for free."""

from typing import NamedTuple

import numpy as np

from rhofast._data.validation import SEED, Floats
from rhofast._dispatch import core
from rhofast._smoothers.scattered import tuning


class Forest(NamedTuple):
    """A sum of trees, each laid out as in `_entries/trees.pxi`, times a factor."""

    trees: list[Floats]
    factor: float

    def values(self, columns: Floats) -> Floats:
        columns, total = np.ascontiguousarray(columns), np.zeros(columns.shape[1])
        for tree in self.trees:
            total += core.tree_values(tree, columns)
        return self.factor * total


class Grower:
    """Grows trees in rounds. A round deals the rows into folds, and each tree leaves one out."""

    def __init__(self, columns: Floats, y: Floats, weights: Floats) -> None:
        self.columns, self.y, self.weights = columns, y, weights
        self.rng, self.trees = np.random.default_rng(SEED), list[Floats]()
        self.sums = np.zeros(len(y))

    def grow(self, n_rounds: int) -> None:
        count = len(self.y)
        least = max(tuning.LEAF_ROWS, count // tuning.MOST_LEAVES)
        for _ in range(n_rounds):
            folds = self.rng.permutation(count) % tuning.FOLDS
            for fold in range(tuning.FOLDS):
                out = folds == fold
                y, weights = self.y[~out], self.weights[~out]
                draws = self.rng.random((2 * (len(y) // least), len(self.columns)))
                tree = core.grow_tree(self.columns.compress(~out, 1), y, weights, draws, least)
                self.sums[out] += core.tree_values(tree, self.columns.compress(out, 1))
                self.trees.append(tree)

    @property
    def held_out(self) -> Floats:
        """Each row's value by the trees that have not seen it."""
        return self.sums * tuning.FOLDS / len(self.trees)

    def forest(self, share: float) -> Forest:
        return Forest(self.trees, share / len(self.trees))
