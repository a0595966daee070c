"""The linear model with no outlier component, as a model for the growing net."""

from collections.abc import Iterator
from math import inf

import numpy as np

from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._engine.ladder import Candidate, Ladder, Rung, penalties
from rhofast._rho.search import TOLERANCE, grow_net


class PlainModel:
    """Every coefficient vector and scale, under each of some laws."""

    def __init__(self, rows: "core.Rows", rungs: list[Rung], least_width: float) -> None:
        self.rows, self.rungs, self.least_width = rows, rungs, least_width

    def log_density(self, point: Candidate) -> Floats:
        out = np.empty((1, self.rows.n_rows))
        self.rows.terms(point.rung.kernel, core.PLAIN, point.theta, 0, out)
        return out[0]

    def penalty(self, point: Candidate) -> float:
        return float(penalties([point], self.rows)[0])

    def climb(self, step: Rung, start: Candidate, reference: Floats | None) -> Candidate:
        """Maximise T against the reference or, without one, the likelihood."""
        theta = start.moved_to(step, self.rows.n_implicit)
        limits = (0, 0, step.width / self.least_width, 0.5)
        link, tolerance = (core.PLAIN, 1e-12) if reference is None else (core.DUEL, TOLERANCE)
        value, _ = self.rows.climb(step.kernel, link, theta, limits, tolerance, -inf, reference)
        return Candidate(step, theta, value)

    def responses(
        self, winner: Candidate, reference: Floats, rival: Candidate
    ) -> Iterator[Candidate]:
        tries = [self.climb(step, winner, reference) for step in self.rungs]
        # Far rows give all their votes to any wider law, a jump that no gradient shows.
        wider = winner._replace(theta=0.99 * winner.theta)
        tries.append(self.climb(winner.rung, wider, reference))
        if rival is not winner:
            tries.append(self.climb(rival.rung, rival, reference))
        best = max(tries, key=lambda point: point.value / 4 - self.penalty(point))
        if best.value / 4 - self.penalty(best) + self.penalty(winner) > TOLERANCE:
            yield best

    def blend(self, winner: Candidate, rival: Candidate, share: float) -> Candidate:
        target = rival.moved_to(winner.rung, self.rows.n_implicit)
        return Candidate(winner.rung, (1 - share) * winner.theta + share * target, -inf)


def plain_estimate(ladder: Ladder) -> tuple[Candidate, float, list[Candidate]]:
    """Grow a net from each law's maximum likelihood and from its fit with an outlier component."""
    robust = ladder.candidates
    model = PlainModel(ladder.rows, [one.rung for one in robust], ladder.least_width)
    likeliest = [model.climb(one.rung, one, None) for one in robust]
    starts = [one for one in likeliest if np.isfinite(one.theta).all()]
    starts += [one._replace(evidence=0.0) for one in robust]
    return grow_net(model, starts, ladder.rows.n_rows, ladder.rows.workers)
