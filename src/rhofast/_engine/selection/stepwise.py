"""Propose subsets of many columns by weighted least squares: add, drop and swap, or all of them."""

from math import inf, log

import numpy as np

from rhofast._data.validation import TINY, Floats
from rhofast._dispatch import core
from rhofast._engine.selection.terms import Subset, TermColumns, joined

EXHAUSTIVE = (16, 64)  # terms and columns up to which every subset is tried
_LOOKAHEAD = 5  # terms added without gain, in case they help only together
_ALIASED = 1e-9

Move = tuple[float, Subset]
"""A subset after its score."""


class Subsets:
    """`columns` has one to a row."""

    def __init__(
        self, columns: Floats, y: Floats, weights: Floats, count: float, terms: TermColumns
    ) -> None:
        self.columns, self.weights, self.count = columns, weights / weights.sum(), count
        self.terms = terms
        y = np.where(weights > 0, y, 0)
        y -= y @ self.weights
        self.means, squares, self.products = core.column_moments(columns, self.weights, y)
        self.total, self.floors = float(self.weights @ y**2) + TINY, _ALIASED * squares + TINY
        self.solver = core.SubsetSolver(
            self.products, squares - self.means**2, self.floors, 1e-3 * self.floors, terms.in_block
        )
        self.known: dict[tuple[Subset, bool], list[Move]] = {}
        self.crossed: dict[int, Floats] = {}
        self.scores: dict[Subset, float] = {}
        self.covariances: dict[Subset, Floats] = {}
        for block in terms.blocks:
            if len(block) <= terms.most:
                centred = columns[list(block)] - self.means[list(block), None]
                self.covariances[block] = centred * self.weights @ centred.T

    def _cross(self, subset: Subset) -> Floats:
        new = [j for j in subset if j not in self.crossed]
        if new:
            centred = (self.columns[new] - self.means[new, None]) * self.weights
            self.crossed.update(zip(new, centred @ self.columns.T, strict=True))
        return np.array([self.crossed[j] for j in subset]).reshape(len(subset), len(self.columns))

    def _move(self, squares: Floats | float, subset: Subset) -> Move:
        misfit = self.count / 2 * log(max(float(squares), 1e-13 * self.total))
        return misfit + self.terms.cost(subset), subset

    def slopes(self, subset: Subset) -> Floats:
        self.solver.solve(subset, self._cross(subset))
        return self.solver.slopes

    def _moves(self, subset: Subset, swaps: bool = True) -> list[Move]:
        """Return the best addition, and then the best removals and swaps."""
        if (subset, swaps) in self.known:
            return self.known[subset, swaps]
        solver, cross, size = self.solver, self._cross(subset), len(subset)
        squares = self.total - solver.solve(subset, cross)
        self.scores[subset] = self._move(squares, subset)[0]
        (best, gain), moves = solver.addition(), [(inf, subset)]
        if size < self.terms.most and gain > 0:
            moves[0] = self._move(squares - gain, joined(subset, (best,)))
        for block, covariance in self.covariances.items():
            if block[0] not in subset and size + len(block) <= self.terms.most:
                at = list(block)
                left = (
                    covariance - cross[:, at].T @ solver.loadings[:, at] + np.diag(self.floors[at])
                )
                gain = solver.leftovers[at] @ np.linalg.solve(left, solver.leftovers[at])
                moves[0] = min(moves[0], self._move(squares - gain, joined(subset, block)))
        for loss, out, added in solver.exchanges() if swaps else ():
            moves.append(self._move(squares + loss, joined(subset[:out], subset[out + 1 :], added)))
        if swaps and self.covariances:
            moves += self._block_swaps(subset, [rest for _, rest in moves[1:2]])
        for score, move in moves:
            if score < inf:  # a subset's own solution is more precise than a move's forecast
                self.scores.setdefault(move, score)
        self.known[subset, swaps] = moves
        return moves

    def _block_swaps(self, subset: Subset, rests: list[Subset]) -> list[Move]:
        """Drop each block, and add the best term to what is left and to some other `rests`."""
        rests = rests + [
            tuple(j for j in subset if j not in block)
            for block in self.covariances
            if block[0] in subset
        ]
        swaps = [self._moves(rest, swaps=False)[0] for rest in rests]
        return swaps + [(self.scores[rest], rest) for rest in rests]

    def _descend(self, subset: Subset) -> Subset:
        for _ in range(10 * self.terms.most + 10):
            score, move = min(self._moves(subset))
            if not score < self.scores[subset] - 1e-6:
                break
            subset = move
        return subset

    def search(self, start: Subset) -> tuple[list[Subset], Subset]:
        """Return the best few subsets, and a generous one."""
        if len(self.columns) <= EXHAUSTIVE[1]:
            every = self.terms.split(range(len(self.columns)))
            start = self._exhaust(every) if len(every) <= EXHAUSTIVE[0] else start
        best = self._descend(start)
        while True:
            wider = best
            for _ in range(_LOOKAHEAD + len(self.terms.split(best)) // 2):
                wider = self._moves(wider)[0][1]
            other = self._descend(wider)
            if not self.scores[other] < self.scores[best] - 1e-6:
                break
            best = other
        near = [one for one, score in self.scores.items() if score < self.scores[best] + 6]
        return sorted(near, key=self.scores.__getitem__)[:4], wider

    def _exhaust(self, every: list[Subset]) -> Subset:
        """Eliminate each term or not, which doubles a stack of ever smaller matrices."""
        every = sorted(every, key=len, reverse=True)  # the wide ones while the stack is short
        order = tuple(j for term in every for j in term)
        size = len(order)
        stack = np.empty((1, size + 1, size + 1))
        stack[0, :size, :size] = self._cross(order)[:, order]
        stack[0, -1, :size] = stack[0, :size, -1] = self.products[list(order)]
        stack[0, -1, -1] = self.total
        counts = sizes = np.zeros(1, np.intp)
        for term in every:
            taken = stack
            for j in term:
                pivots, edge, rest = taken[:, :1, :1], taken[:, 1:, :1], taken[:, 1:, 1:]
                ratios = edge / np.where(pivots > self.floors[j], pivots, inf)
                taken = rest - ratios * edge.transpose(0, 2, 1)
            stack = np.concatenate([stack[:, len(term) :, len(term) :], taken])
            counts, sizes = np.append(counts, counts + 1), np.append(sizes, sizes + len(term))
        costs = np.full((len(every) + 1, size + 1), inf)
        for count, width in np.ndindex(len(costs), min(size, self.terms.most) + 1):
            costs[count, width] = self.terms.price(count, width)
        scores = self.count / 2 * np.log(stack[:, 0, 0].clip(1e-13 * self.total))
        best = (scores + costs[counts, sizes]).argmin()
        return joined(*(term for k, term in enumerate(every) if best >> k & 1))
