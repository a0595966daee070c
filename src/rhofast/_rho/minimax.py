"""Minimise Υ(j) = max_k (T[j, k] - pen[k]) + pen[j], from the whole matrix or from few rows.

T is antisymmetric, so every duel bounds the Υ of both sides from below. A knockout tournament
names a first champion. After that the candidate with the least bound meets its rivals, strongest
first, until one shows that it cannot win; that rival then meets all who are still in the running.
Far outliers vote for any step toward them, however small, so that a candidate's strongest rival
is often its neighbour: before its turn, each one meets the few that resemble it most.
"""

from functools import cached_property

import numpy as np

from rhofast._data.validation import Floats, Indices
from rhofast._rho.statistic import Net

_FIRST_RIVALS = 16  # a candidate meets this many, then four times as many, and so on
_NEIGHBOURS = 4
_PROBES = 12  # observations on which resemblance is judged
_BATCH = 64  # candidates that meet their neighbours in one call


def criterion(statistic: Floats, penalty: Floats) -> Floats:
    """Return Υ for every candidate, from the whole matrix T."""
    return (statistic - penalty).max(axis=1) + penalty


class PrunedSearch:
    """Exact Υ for every candidate within `slack` of the least; lower bounds for the others."""

    def __init__(self, net: Net, penalty: Floats, slack: float) -> None:
        self.net, self.penalty, self.slack = net, penalty, slack
        n_candidates = len(penalty)
        self.upsilon = np.zeros(n_candidates)
        self.challengers = np.arange(n_candidates)
        self.settled = np.zeros(n_candidates, bool)
        self.strength = np.zeros(n_candidates)  # each one's gain over the last leader
        self.screened = np.zeros(n_candidates, bool)
        self.bar = np.inf

    def knockout(self) -> int | None:
        """Return the winner of a tournament, or None if a log density is NaN."""
        players = np.arange(len(self.penalty))
        while len(players) > 1:
            half = (len(players) + 1) // 2
            own, rivals = players[:half], players[-half:]
            gains = self.net.duels(own, rivals, self.penalty, -np.inf)
            if np.isnan(gains).any():
                return None
            self._record(own, rivals, gains)
            players = np.where(gains > 0, rivals, own)
        return int(players[0])

    def run(self, candidate: int) -> Indices:
        """Search from a first candidate, and return the near-minimisers."""
        while True:
            challenger = self._try(candidate)
            running = self._running()
            if len(running) > 1 and challenger != candidate:
                self._meet(challenger, running)
                running = self._running()
            while len(running) > _NEIGHBOURS:
                running = running[np.argsort(self.upsilon[running], kind="stable")]
                if self.screened[running[0]]:
                    break
                self._meet_neighbours(running[~self.screened[running]][:_BATCH])
                running = self._running()
            if not len(running):
                return np.flatnonzero(self.upsilon <= self.bar)
            candidate = int(running[np.argmin(self.upsilon[running])])

    def _running(self) -> Indices:
        return np.flatnonzero((self.upsilon <= self.bar) & ~self.settled)

    def _record(self, own: Indices, rivals: Indices, gains: Floats) -> None:
        np.maximum.at(self.upsilon, own, gains)
        np.maximum.at(self.upsilon, rivals, -gains)

    def _meet(self, candidates: int | Indices, rivals: Indices) -> Floats:
        own = np.full(len(rivals), candidates)
        # A rival that loses by more than the bar is out, whatever the exact margin.
        gains = self.net.duels(own, rivals, self.penalty, -self.bar)
        self._record(own, rivals, gains)
        return gains

    @cached_property
    def _signatures(self) -> Floats:
        log_density = self.net.log_density
        probes = np.linspace(0, log_density.shape[1] - 1, _PROBES).astype(int)
        signatures = np.arcsinh(np.asarray(log_density[:, probes], float).clip(-1e300, 1e300))
        return signatures - signatures.mean(axis=0)

    def _meet_neighbours(self, candidates: Indices) -> None:
        signatures = self._signatures
        distances = (signatures**2).sum(axis=1) - 2 * signatures[candidates] @ signatures.T
        distances[np.arange(len(candidates)), candidates] = np.inf
        nearest = np.argpartition(distances, _NEIGHBOURS)[:, :_NEIGHBOURS]
        self._meet(np.repeat(candidates, _NEIGHBOURS), nearest.ravel())
        self.screened[candidates] = True

    def _try(self, candidate: int) -> int:
        """Settle a candidate or rule it out, and return the strongest rival that it met."""
        order = np.argsort(-self.strength, kind="stable")
        row = np.full(len(order), -np.inf)
        start, count = 0, _FIRST_RIVALS if self.bar < np.inf else len(order)
        while start < len(order):
            rivals = order[start : start + count]
            row[rivals] = self._meet(candidate, rivals)
            if self.upsilon[candidate] > self.bar:
                challenger = int(np.argmax(row))
                self.strength[challenger] = self.strength.max() + 1
                return challenger
            start, count = start + count, 4 * count
        self.settled[candidate] = True
        self.challengers[candidate] = challenger = int(np.argmax(row))
        if self.upsilon[candidate] + self.slack < self.bar:
            self.bar, self.strength = self.upsilon[candidate] + self.slack, row
        return challenger
