"""The ρ-estimator of a continuous model, by growing a net with best responses.

Moving to the best response alone cycles. Here each response joins a net, the minimiser of Υ over
the net is challenged in turn, and the search ends when no response beats it by more than the net
already does. The responses are local maxima, so the Υ found is a lower bound on the model's.
"""

from collections.abc import Iterable, Sequence
from typing import Protocol

import numpy as np

from rhofast._data.validation import Floats, require_memory
from rhofast._rho.minimax import criterion
from rhofast._rho.statistic import Net

MAX_NET = 128
TOLERANCE = 1e-3  # in T: a quarter of this much log-likelihood


class ContinuousModel[Point](Protocol):
    """What the search needs of a model."""

    def log_density(self, point: Point) -> Floats:
        """Return the log density of each observation."""

    def penalty(self, point: Point) -> float: ...

    def responses(self, winner: Point, reference: Floats, rival: Point) -> Iterable[Point]:
        """Yield local maximisers of T(winner, ·); `rival` is the best one known."""

    def blend(self, winner: Point, rival: Point, share: float) -> Point:
        """Return a point that lies `share` of the way from the winner to its rival."""


def require_room(n_samples: int) -> None:
    require_memory(
        8 * MAX_NET * n_samples,
        f"contamination=None on {n_samples} rows",
        "use the default contamination, or fewer rows",
    )


class GrowingNet[Point]:
    """Points of a model, with T for all their pairs."""

    def __init__(
        self, model: ContinuousModel[Point], n_samples: int, workers: int, weights: Floats | None
    ) -> None:
        require_room(n_samples)
        self.model, self.workers, self.weights = model, workers, weights
        self.points: list[Point] = []
        self.log_density = np.empty((MAX_NET, n_samples))
        self.statistic = np.zeros((MAX_NET, MAX_NET))
        self.penalty = np.zeros(MAX_NET)

    def add(self, point: Point) -> None:
        new = len(self.points)
        if new == MAX_NET:
            return
        self.points.append(point)
        self.log_density[new] = self.model.log_density(point)
        self.penalty[new] = self.model.penalty(point)
        net = Net(self.log_density[: new + 1], weights=self.weights, workers=self.workers)
        row = net.duels(np.full(new, new), np.arange(new), np.zeros(new + 1), -np.inf)
        self.statistic[new, :new], self.statistic[:new, new] = row, -row

    def upsilon(self) -> Floats:
        size = len(self.points)
        return criterion(self.statistic[:size, :size], self.penalty[:size])

    def rival(self, index: int) -> Point:
        size = len(self.points)
        return self.points[int(np.argmax(self.statistic[index, :size] - self.penalty[:size]))]


def grow_net[Point](
    model: ContinuousModel[Point],
    starts: Sequence[Point],
    n_samples: int,
    workers: int = 1,
    weights: Floats | None = None,
) -> tuple[Point, float, list[Point]]:
    """Return the estimate, its Υ, and the net that Υ was taken over."""
    net = GrowingNet(model, n_samples, workers, weights)
    for point in starts:
        net.add(point)
    challenged: set[int] = set()
    share = 0.5
    while len(net.points) < MAX_NET:
        upsilon = net.upsilon()
        # Ties go to the earliest point, and so does a lead that is only rounding.
        index = int(np.argmax(upsilon <= upsilon.min() + 1e-9))
        winner, rival = net.points[index], net.rival(index)
        if index not in challenged:
            challenged.add(index)
            for response in model.responses(winner, net.log_density[index], rival):
                net.add(response)
        elif upsilon[index] < TOLERANCE or share < 1 / 64:
            break
        else:
            # Best responses lie at the extremes. If no candidate beats all the others, the
            # minimiser lies between them, so try a blend.
            net.add(model.blend(winner, rival, share))
            improved = net.upsilon()[-1] < upsilon[index] - TOLERANCE
            share = 0.5 if improved else share / 2
    upsilon = net.upsilon()
    index = min(challenged, key=lambda tried: (round(float(upsilon[tried]), 9), tried))
    return net.points[index], float(upsilon[index]), net.points
