"""Propose subsets of many columns by weighted least squares: add, drop and swap, or all of them."""

from collections.abc import Callable
from math import inf, log

import numpy as np

from rhofast._data.validation import TINY, Floats

Subset = tuple[int, ...]

EXHAUSTIVE = 16  # columns up to which every subset is tried
_LOOKAHEAD = 5  # columns added without gain, in case they help only together
_ALIASED = 1e-9


class Subsets:
    """`columns` has one to a row. `cost` is the log-likelihood that a subset of some size costs."""

    def __init__(
        self, columns: Floats, y: Floats, weights: Floats, count: float,
        cost: Callable[[int], float], most: int,
    ) -> None:  # fmt: skip
        self.columns, self.weights, self.count = columns, weights / weights.sum(), count
        self.cost, self.most = cost, most
        self.means = columns @ self.weights
        y = np.where(weights > 0, y, 0)
        y -= y @ self.weights
        self.products, self.total = columns @ (self.weights * y), self.weights @ y**2 + TINY
        squares = np.einsum("ij,ij,j->i", columns, columns, self.weights)
        self.variances, self.floors = squares - self.means**2, _ALIASED * squares + TINY
        self.crossed: dict[int, Floats] = {}
        self.scores: dict[Subset, float] = {}

    def _cross(self, subset: Subset) -> Floats:
        new = [j for j in subset if j not in self.crossed]
        if new:
            centred = (self.columns[new] - self.means[new, None]) * self.weights
            self.crossed.update(zip(new, centred @ self.columns.T, strict=True))
        return np.array([self.crossed[j] for j in subset]).reshape(len(subset), len(self.columns))

    def _score(self, squares: Floats | float, size: int) -> float:
        return self.count / 2 * log(max(float(squares), 1e-13 * self.total)) + self.cost(size)

    def solve(self, subset: Subset) -> tuple[Floats, Floats, Floats]:
        cross = self._cross(subset)
        inverse = np.linalg.inv(cross[:, subset] + np.diag(1e-3 * self.floors[list(subset)]))
        return inverse @ self.products[list(subset)], inverse, cross

    def _moves(self, subset: Subset) -> list[tuple[float, Subset]]:
        """Return the best addition, removal and swap, with their scores."""
        slopes, inverse, cross = self.solve(subset)
        size, squares = len(subset), self.total - slopes @ self.products[list(subset)]
        self.scores[subset] = self._score(squares, size)
        loadings = inverse @ cross
        pulls = self.products - slopes @ cross
        spare = self.variances - np.einsum("ij,ij->j", cross, loadings)
        spare[list(subset)] = inf
        gains = pulls**2 / np.where(spare > self.floors, spare, inf)
        best, moves = int(gains.argmax()), [(inf, subset)]
        if size < self.most and gains[best] > 0:
            moves[0] = self._score(squares - gains[best], size + 1), tuple(sorted((*subset, best)))
        if size:
            diagonal = inverse.diagonal()
            losses, loadings = slopes**2 / diagonal, loadings / diagonal[:, None]
            worst = int(losses.argmin())
            rest = subset[:worst] + subset[worst + 1 :]
            moves.append((self._score(squares + losses[worst], size - 1), rest))
            spare = spare + loadings**2 * diagonal[:, None]
            gains = (pulls + slopes[:, None] * loadings) ** 2 / np.where(
                spare > self.floors, spare, inf
            )
            out, best = divmod(int((gains - losses[:, None]).argmax()), len(self.columns))
            if gains[out, best] > 0:
                swapped = tuple(sorted((*subset[:out], *subset[out + 1 :], best)))
                moves.append((self._score(squares + losses[out] - gains[out, best], size), swapped))
        self.scores.update({move: score for score, move in moves if score < inf})
        return moves

    def _descend(self, subset: Subset) -> Subset:
        for _ in range(10 * self.most + 10):
            score, move = min(self._moves(subset))
            if not score < self.scores[subset] - 1e-6:
                break
            subset = move
        return subset

    def search(self, start: Subset) -> tuple[list[Subset], Subset]:
        """Return the best few subsets, and a generous one."""
        best = self._descend(self._exhaust() if len(self.columns) <= EXHAUSTIVE else start)
        while True:
            wider = best
            for _ in range(_LOOKAHEAD + len(best) // 2):
                wider = self._moves(wider)[0][1]
            other = self._descend(wider)
            if not self.scores[other] < self.scores[best] - 1e-6:
                break
            best = other
        near = [one for one, score in self.scores.items() if score < self.scores[best] + 6]
        return sorted(near, key=self.scores.__getitem__)[:4], wider

    def _exhaust(self) -> Subset:
        """Eliminate each column or not, which doubles a stack of ever smaller matrices."""
        size = len(self.columns)
        stack = np.empty((1, size + 1, size + 1))
        stack[0, :size, :size] = self._cross(tuple(range(size)))
        stack[0, -1, :size] = stack[0, :size, -1] = self.products
        stack[0, -1, -1], sizes = self.total, np.zeros(1, np.intp)
        for j in range(size):
            pivots, edge, rest = stack[:, :1, :1], stack[:, 1:, :1], stack[:, 1:, 1:]
            ratios = edge / np.where(pivots > self.floors[j], pivots, inf)
            stack = np.concatenate([rest, rest - ratios * edge.transpose(0, 2, 1)])
            sizes = np.concatenate([sizes, sizes + 1])
        costs = np.array([self.cost(k) if k <= self.most else inf for k in range(size + 1)])
        scores = self.count / 2 * np.log(stack[:, 0, 0].clip(1e-13 * self.total)) + costs[sizes]
        return tuple(j for j in range(size) if scores.argmin() >> j & 1)
