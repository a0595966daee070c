"""The smoothers of a table, as a family for the oracle rule."""

from collections.abc import Sequence
from math import sqrt
from typing import Any

import numpy as np

from rhofast._data.validation import Floats, Indices
from rhofast._dispatch import core
from rhofast._smoothers.rule import Rule, minimise
from rhofast._smoothers.scattered.model import SumOfTerms
from rhofast._threads import spans

_LADDER = (0.5, 1.0, 2.5, 10.0)  # bandwidths on offer: the waves' variances over the likeliest
_PROBES = 3000  # rows on which norms other than the second are taken


def _norm(values: Floats, p: float) -> float:
    return core.norm(values.astype(np.float32), np.ones(len(values), np.float32), len(values), p)


class TableSmoothers:
    """Each is a matrix from the data's coordinates to the fit's, in a basis orthonormal for all."""

    def __init__(self, models: Sequence[SumOfTerms], rule: Rule) -> None:
        self.rule, points = rule, models[0].points
        self.count = points.n_sound

        def values(span: slice) -> Floats:
            parts = [model.splines(span).expand(model.basis) for model in models]
            return np.hstack(parts) * np.sqrt(points.weights[span, None])

        gram: Any = 0.0
        products, data = gram, points.y * np.sqrt(points.weights)
        if len(models) == 1:  # which has these sums already
            gram, products = models[0].in_modes()
        for span in spans(len(data), 8192) if len(models) > 1 else ():
            block = values(span)
            gram, products = gram + block.T @ block, products + data[span] @ block
        sizes, vectors = np.linalg.eigh(gram)
        seen = sizes > 1e-12 * sizes[-1]
        roots, vectors = np.sqrt(sizes[seen]), vectors[:, seen]
        self.data = products @ vectors / roots / sqrt(min(model.variance for model in models))
        self.probes = values(slice(_PROBES)) @ (vectors / roots) if rule.p != 2 else None
        self.members: list[tuple[SumOfTerms, float]] = []
        self.matrices: list[Floats] = []
        start = 0
        for model in models:
            own, start = (
                (vectors * roots)[start : start + len(model.waves)],
                start + len(model.waves),
            )
            for factor in _LADDER if model.waves.any() else (1.0,):
                matrix = own @ own.T + np.diag(model.penalties / np.where(model.waves, factor, 1))
                self.matrices.append(own.T @ np.linalg.solve(matrix, own))
                self.members.append((model, factor))
        squares = [one @ one for one in self.matrices]
        self.traces = np.array([one.trace() for one in squares])
        self.freedom = self.traces**2 / np.array([np.vdot(one, one) for one in squares])
        self.searched = np.array([model.searched for model, _ in self.members])
        deviations = np.array([self._deviation(one) for one in self.matrices])
        self.penalties = rule.penalty(
            deviations * np.sqrt(1 + self.searched / self.traces), self.freedom
        )

    def _pointwise(self, matrix: Floats) -> Floats:
        assert self.probes is not None
        return np.linalg.norm(self.probes @ matrix, axis=1)

    def _deviation(self, matrix: Floats) -> float:
        if self.probes is None:
            return float(np.linalg.norm(matrix)) / sqrt(self.count)
        return self.rule.deviation(self._pointwise(matrix), _norm)

    def excesses(self, own: int, rivals: Indices, floor: float) -> Floats:
        return np.array([self._excess(own, rival) for rival in rivals.tolist()])

    def _excess(self, own: int, rival: int) -> float:
        matrix = self.matrices[rival] - self.matrices[rival] @ self.matrices[own]
        # A rival's directions and tuning were themselves fitted to the noise.
        searched = self.searched[rival] * (self.members[rival][0] is not self.members[own][0])
        share = np.sqrt((np.vdot(matrix, matrix) + searched) / self.traces[rival])
        factor, field = float(self.rule.threshold(share, self.freedom[rival])), matrix @ self.data
        if self.probes is None:
            return float(np.linalg.norm(field)) / sqrt(self.count) - factor * sqrt(
                self.traces[rival] / self.count
            )
        deviations = self._pointwise(self.matrices[rival])
        return self.rule.excess(self.probes @ field, deviations, factor, _norm)

    def lower_bounds(self, own: int, rival: int, others: Indices) -> None:
        return None


def choose(models: Sequence[SumOfTerms], p: float) -> SumOfTerms:
    """Return the model that the rule prefers, solved at the bandwidths that it prefers."""
    rule = Rule(p)
    family = TableSmoothers(models, rule)
    model, factor = family.members[minimise(rule, family)[0]]
    model.solve(factor)
    return model
