"""The linear model with no outlier component, as a model for the growing net."""

from collections.abc import Iterator
from math import inf

import numpy as np

from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._engine.ladder import Candidate, Ladder, Outcome, Rung, penalty_of
from rhofast._engine.objective import Fit
from rhofast._rho.search import TOLERANCE, grow_net


class PlainRegression:
    """Every coefficient vector and scale, under each of some laws."""

    def __init__(self, ladder: Ladder, rungs: list[Rung]) -> None:
        self.rows, self.rungs, self.ladder = ladder.rows, rungs, ladder

    def point(self, step: Rung, theta: Floats, value: float = -inf) -> Candidate:
        return Candidate(step, Fit(self.rows, step.kernel, theta, core.PLAIN, value))

    def log_density(self, point: Candidate) -> Floats:
        return point.fit.terms(1, slice(0, self.rows.n_rows))[0]

    def penalty(self, point: Candidate) -> float:
        return penalty_of(point)

    def climb(self, step: Rung, start: Candidate, reference: Floats | None) -> Candidate:
        """Maximise T against the reference or, without one, the likelihood."""
        theta, (low, high) = start.theta_for(step), self.ladder.precisions(step.law, step.width)
        limits = (0, low if low == high else 0, high, 0.5)
        if low == high:
            theta[:-1] *= high / theta[-2]
        link, tolerance = (core.PLAIN, 1e-12) if reference is None else (core.DUEL, TOLERANCE)
        value, _ = self.rows.climb(step.kernel, link, theta, limits, tolerance, -inf, reference)
        return self.point(step, theta, value)

    def responses(
        self, winner: Candidate, reference: Floats, rival: Candidate
    ) -> Iterator[Candidate]:
        tries = [self.climb(step, winner, reference) for step in self.rungs]
        # In T, a far row counts fully for any wider law, however slightly wider. The gradient
        # misses that jump, so a wider law is tried directly.
        wider = self.point(winner.rung, 0.99 * winner.fit.theta)
        tries.append(self.climb(winner.rung, wider, reference))
        if rival is not winner:
            tries.append(self.climb(rival.rung, rival, reference))
        best = max(tries, key=lambda point: point.fit.value / 4 - self.penalty(point))
        if best.fit.value / 4 - self.penalty(best) + self.penalty(winner) > TOLERANCE:
            yield best

    def blend(self, winner: Candidate, rival: Candidate, share: float) -> Candidate:
        target = rival.theta_for(winner.rung)
        return self.point(winner.rung, (1 - share) * winner.fit.theta + share * target)


def plain_estimate(ladder: Ladder, robust: list[Candidate]) -> Outcome:
    """Grow a net from each law's maximum likelihood and from its fit with an outlier component."""
    model = PlainRegression(ladder, [one.rung for one in robust])
    likeliest = [model.climb(one.rung, one, None) for one in robust]
    starts = [one for one in likeliest if np.isfinite(one.fit.theta).all()]
    starts += [model.point(one.rung, one.fit.theta) for one in robust]
    winner, upsilon, net = grow_net(model, starts, ladder.rows.n_rows, ladder.rows.workers)
    # A row adds at most 1 to T however far out it is, so it is weighed and flagged as in a mixture.
    winner = winner._replace(fit=winner.fit._replace(link=core.MIXTURE))
    return Outcome(winner, upsilon, tuple(one.rung.law for one in net))
