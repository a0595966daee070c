"""The variance of a fit whose rows come in groups, or whose law of variance may be wrong."""

from typing import NamedTuple

import numpy as np
lazy from scipy import sparse

from rhofast._data.validation import Floats, Indices
from rhofast._smoothers.scattered.model import SumOfTerms
from rhofast._smoothers.scattered.surface import FittedSurface

_SERIES_TERMS = 4  # of 1 / (1 - H), which stay finite where one group has all of the information


class Band(NamedTuple):
    """The covariance of the errors in `FittedSurface.factors`, and its degrees of freedom."""

    surface: FittedSurface
    covariance: Floats
    freedom: float

    @classmethod
    def of(cls, model: SumOfTerms, groups: Indices | None) -> Band:
        """Take the model's own word or, given each point's group, a sandwich."""
        surface, points = FittedSurface.of(model), model.points
        identity = np.eye(surface.root.shape[1] + surface.turn_root.shape[1])
        spare = max(points.n_sound - model.freedom, 2.0)
        if groups is None:
            return cls(surface, model.variance * identity, spare)
        roots, places = np.sqrt(points.weights), np.arange(len(groups))
        factors = np.vstack([parts for _, parts in surface.factors(points.columns)])
        factors *= roots[:, None]
        summing = sparse.csr_array((np.ones(len(groups)), (groups, places)))
        sums = term = summing @ (factors * (roots * model.residuals)[:, None])
        # Like the jackknife, undo the pull towards each group: its share H of the information.
        for _ in range(_SERIES_TERMS):
            term = summing @ (factors * np.vecdot(factors, term[groups])[:, None])
            sums = sums + term
        smoothing = identity - factors.T @ factors  # the prior's part, which stands for the bias
        freedom = min(spare, max(len(np.unique(groups)) - 1.0, 1.0))
        return cls(surface, sums.T @ sums + model.variance * smoothing, freedom)

    def deviations(self, columns: Floats) -> Floats:
        blocks = self.surface.factors(columns)
        squares = np.concatenate([np.vecdot(parts @ self.covariance, parts) for _, parts in blocks])
        return np.sqrt(np.maximum(squares, 0))
