"""A family with no outlier component, as a model for the growing net."""

from collections.abc import Iterator
from math import inf

import numpy as np

from rhofast._data.validation import Floats
from rhofast._densities.search import Climber, FamilySolution
from rhofast._rho.search import TOLERANCE, grow_net


class PlainFamily:
    """The members of a family whose support holds the anchors of a robust fit."""

    def __init__(self, robust: FamilySolution) -> None:
        self.climber, self.basis = Climber(robust.setting), robust.basis
        self.objective = self.climber.objective

    def log_density(self, point: Floats) -> Floats:
        return self.objective.log_density(self.objective.parameters(point))

    def penalty(self, point: Floats) -> float:
        return 0.0

    def climb(self, start: Floats, reference: Floats | None) -> tuple[float, Floats]:
        """Maximise four times T against the reference or, without one, the likelihood."""
        self.objective.reference, point = reference, start.copy()
        return self.climber.climb(point, self.basis.copy(), TOLERANCE), point

    def responses(self, winner: Floats, reference: Floats, rival: Floats) -> Iterator[Floats]:
        starts = [winner] if rival is winner else [winner, rival]
        gain, best = max((self.climb(one, reference) for one in starts), key=lambda one: one[0])
        if gain / 4 > TOLERANCE:
            yield best

    def blend(self, winner: Floats, rival: Floats, share: float) -> Floats:
        return (1 - share) * winner + share * rival


def plain_estimate(robust: FamilySolution) -> tuple[FamilySolution, float]:
    """Grow a net from the robust fit and from the maximum likelihood. Return the winner and Υ."""
    model, weights = PlainFamily(robust), robust.setting.nodes.weights
    value, likeliest = model.climb(robust.point, None)
    starts = [robust.point, *[likeliest] * (value > -inf)]
    point, upsilon, _ = grow_net(model, starts, len(weights), weights=weights)
    parameters = model.objective.parameters(point)
    score = float(weights @ model.log_density(point))
    return FamilySolution(robust.setting, parameters, point, robust.basis, None, 0, score), upsilon


def best_response(solution: FamilySolution) -> float:
    """Return the most T that a member nearby gains on a fit, with the same outlier component."""
    model = PlainFamily(solution)
    reference = np.minimum(model.log_density(solution.point), solution.setting.nodes.caps)
    if solution.background is not None:
        model.objective.background = solution.background
        reference = np.logaddexp(reference, solution.background)
    return max(model.climb(solution.point, reference)[0] / 4, 0.0)
