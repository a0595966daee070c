"""Extremely randomised trees (Geurts, Ernst and Wehenkel, 2006), with held-out values for free."""

from typing import NamedTuple

import numpy as np

from rhofast._data.validation import SEED, Flags, Floats
from rhofast._dispatch import core
from rhofast._smoothers.scattered import tuning
from rhofast._threads import ordered_map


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

    def __init__(self, columns: Floats, y: Floats, weights: Floats, workers: int = 1) -> None:
        self.columns, self.y, self.weights, self.workers = columns, y, weights, workers
        self.rng, self.trees = np.random.default_rng(SEED), list[Floats]()
        self.sums = np.zeros(len(y))

    def grow(self, n_rounds: int) -> None:
        count = len(self.y)
        least = max(tuning.LEAF_ROWS, count // tuning.MOST_LEAVES)

        def one_tree(task: tuple[Flags, Floats]) -> tuple[Floats, Floats]:
            out, draws = task
            columns, y, weights = self.columns.compress(~out, 1), self.y[~out], self.weights[~out]
            tree = core.grow_tree(columns, y, weights, draws, least, tuning.SHARP_CUT)
            return tree, core.tree_values(tree, self.columns.compress(out, 1))

        for _ in range(n_rounds):
            folds = self.rng.permutation(count) % tuning.FOLDS
            outs = [folds == fold for fold in range(tuning.FOLDS)]
            most_nodes = [2 * (np.count_nonzero(~out) // least) for out in outs]
            draws = [self.rng.random((size, len(self.columns))) for size in most_nodes]
            grown = ordered_map(one_tree, list(zip(outs, draws, strict=True)), self.workers)
            for out, (tree, values) in zip(outs, grown, strict=True):
                self.sums[out] += values
                self.trees.append(tree)

    @property
    def held_out(self) -> Floats:
        """Each row's value by the trees that have not seen it."""
        return self.sums * tuning.FOLDS / len(self.trees)

    def forest(self, share: float) -> Forest:
        return Forest(self.trees, share / len(self.trees))
