"""Decide which rows of high leverage a generalised linear model may rest on.

The long tail of a skewed column holds most of the information, and a bad cluster can look the
same. So the fit grows outward from the central rows, and meets the remote ones in groups that lie
in one direction at one distance. A group comes in or stays out as a whole: choosing among its rows
by their responses would bias the fit, most of all for rare events.
"""

from collections.abc import Callable, Iterator
from math import inf

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import leverage
from rhofast._engine import model_tuning as tuning
from rhofast._engine.design import design_block
from rhofast._engine.likelihood import Candidate, Likelihood
from rhofast._engine.residuals import BLOCK_ROWS
from rhofast._engine.responses import probes, rough_quantile
from rhofast._threads import spans


def remote_rows(rows: "core.Rows") -> tuple[Flags, Floats]:
    """Return the rows that are far out in one column or in many, and each row's trust."""
    trust = leverage.trust(rows.remoteness(), rows.n_params)
    remote = trust < tuning.REMOTE_TRUST
    # A column's unit is a MAD from fewer rows still, which is too rough for a threshold.
    sizes = np.sort(np.abs(rows.data[:-1, core.spread_rows(min(rows.n_rows, 300), rows.n_rows)]))
    middles = sizes[:, sizes.shape[1] // 2, None]
    limits = tuning.REMOTE_VALUE * np.where(middles, middles, 1.0)
    for span in spans(rows.n_rows, BLOCK_ROWS):
        remote[span] |= (np.abs(rows.data[:-1, span]) > limits).any(axis=0)
    remote &= np.count_nonzero(remote) < min(0.4 * rows.n_rows, rows.n_rows - 5 * rows.n_params)
    return remote, trust


class Frontier:
    """The remote rows that are still to be met, nearest first, each as its far coordinates."""

    def __init__(self, rows: "core.Rows", index: Indices) -> None:
        points = rows.data[:-1, index]
        sizes = np.abs(points)
        points *= sizes >= np.minimum(sizes.max(axis=0) / 2, tuning.REMOTE_VALUE / 2)
        distances = np.linalg.norm(points, axis=0) + 1e-300
        order = distances.argsort(kind="stable")
        self.index, self.points, self.distances = index[order], points.T[order], distances[order]
        self.waiting = np.ones(len(index), bool)

    def _within(self, first: int, reach: float) -> Indices:
        """Return the places that wait, from one of them to some times its distance."""
        stop = self.distances.searchsorted(reach * self.distances[first], "right")
        return first + np.flatnonzero(self.waiting[first:stop])

    def groups(self, surprises: Callable[[Indices], Floats]) -> Iterator[tuple[Indices, bool]]:
        """Yield places in `index`, a shell at a time, and whether they lie in one direction.

        A crowded shell has groups around a sample of its rows that favours the surprising ones.
        What is left of it comes as one.
        """
        while self.waiting.any():
            first = int(self.waiting.argmax())
            seeds = shell = self._within(first, tuning.GROUP_DEPTH)
            if len(shell) > tuning.MOST_GROUPS:
                totals = (0.1 + np.fmin(surprises(self.index[shell]), 9)).cumsum()
                levels = (np.arange(tuning.MOST_GROUPS) + 0.5) / tuning.MOST_GROUPS
                seeds = shell[totals.searchsorted(levels * totals[-1])]
            near = self._within(first, tuning.GROUP_DEPTH**2)
            directions = self.points[near] / self.distances[near, None]
            for seed in (seed for seed in seeds if self.waiting[seed]):
                cosines = directions @ (self.points[seed] / self.distances[seed])
                cone = near[
                    ((cosines >= tuning.GROUP_COSINE) | (near == seed)) & self.waiting[near]
                ]
                group = cone[self.distances[cone] <= tuning.GROUP_DEPTH * self.distances[cone[0]]]
                self.waiting[group] = False
                yield group, True
            if len(rest := shell[self.waiting[shell]]):
                self.waiting[rest] = False
                yield rest, False

    def bar(self, group: Indices) -> None:
        """Drop the rest of a bad cluster, whose rows are far out in some other column as well."""
        along = self.points @ np.sort(self.points[group], axis=0)[len(group) // 2]
        low, high = rough_quantile(along[group], 0.1), rough_quantile(along[group], 0.9)
        middle = (low + high) / 2
        self.waiting &= np.abs(along - middle) > min(1.5 * (high - low), 0.4 * middle)


class Growth:
    """A plain fit to the rows that have been kept so far. It is `stale` if it lacks the latest."""

    def __init__(self, model: Likelihood, kept: Flags, start: Candidate) -> None:
        self.model, self.kept = model, kept
        self._refit(start._replace(link=core.PLAIN, anchor=None))

    def _refit(self, start: Candidate) -> None:
        size = self.model.rows.n_params
        upper = np.zeros((size, size))
        self.model.weigh(self.kept)
        self.fit, self.stale = self.model.climb(start, tuning.TOLERANCE, upper), False
        self.information = upper + np.triu(upper, 1).T
        self.information.flat[:: size + 1] += 1e-9 + 1e-13 * upper.diagonal()

    def update(self) -> Candidate:
        if self.stale:
            self._refit(self.fit)
        return self.fit

    def surprises(self, index: Indices) -> Floats:
        """Return some rows' squared residuals, over their variances."""
        model, response = self.model, self.model.response.subset(index)
        mean = response.mean(
            self.fit.coefficients @ design_block(model.rows, index) + model.offset[index]
        )
        return (response.y - mean) ** 2 / response.variance(mean, self.fit.dispersion)

    def _sound(self, group: Indices) -> tuple[Flags, Floats]:
        """Return the rows that some likely fit explains, and the linear predictor."""
        model = self.model
        design, response = design_block(model.rows, group), model.response.subset(group)
        eta = self.fit.coefficients @ design + model.offset[group]
        variances = (np.linalg.solve(self.information, design) * design).sum(axis=0)
        doubts = tuning.REMOTE_DOUBT * np.sqrt(np.abs(variances))
        kindest = response.y.clip(response.mean(eta - doubts), response.mean(eta + doubts))
        return ~response.gross(kindest, self.fit.dispersion, model.rows.n_rows), eta

    def _alone(self, group: Indices, eta: Floats) -> tuple[float, float]:
        """Return a group's log-likelihood with an intercept of its own, and what that gains."""
        alone = Likelihood(core.Rows(0, len(group), 1), self.model.response.subset(group), eta)
        start = alone.flat(self.fit.dispersion)
        best = alone.climb(start, tuning.TOLERANCE).value
        gain = best - alone.terms(start._replace(theta=start.theta * [0, 1, 1]), 1).sum()
        return best, gain

    def offer(self, group: Indices, detached: bool) -> bool:
        """Keep a group, but for its gross outliers, if it agrees with the rest. Say if it does."""
        sound, eta = self._sound(group)
        if 2 * np.count_nonzero(sound) <= len(group):  # the rest are a bad cluster's luckiest
            return False
        group = group[sound]
        best, gain = self._alone(group, eta[sound])
        # Far past the others a row sets its slope alone, and is more often a code than a value.
        bar = tuning.DETACHED[1] if detached else tuning.GROUP_COST
        if gain <= max(bar, tuning.LEAST_MISFIT * len(group)):
            self.kept[group], self.stale = True, True
            return True
        if detached and len(group) < 5:
            return False
        self.update()
        before, self.kept[group] = (self.fit, self.information), True
        # Newton's method crawls down an exponential, so a wild extrapolation is a poor start.
        self._refit(self.fit if gain < 100 * len(group) else self.model.flat(self.fit.dispersion))
        own = self.model.terms(self.fit, 1)[0, group].sum()
        cost = before[0].value - (self.fit.value - own) + max(best - own, 0)
        # Among binary labels none is gross at a fit that has moved to them.
        sound = self._sound(group)[0] if self.model.response.can_disperse else sound[sound]
        if sound.all() and cost <= bar:
            return True
        self.kept[group], (self.fit, self.information) = False, before
        return len(group) > int(sound.sum()) > len(group) / 2 and self.offer(group[sound], detached)


def admit(
    model: Likelihood, start: Candidate, central: Flags, remote: Flags
) -> tuple[Flags, Candidate]:
    """Return the central rows with the remote ones that agree with them, and their plain fit."""
    growth, reach, farthest = Growth(model, central.copy(), start), inf, tuning.REMOTE_VALUE
    frontier = Frontier(model.rows, np.flatnonzero(remote))
    for group, aligned in frontier.groups(growth.surprises):
        distance = frontier.distances[group[0]]
        if distance > reach:
            growth.update()
        if not growth.stale:
            reach = tuning.GROUP_DEPTH * distance
        if growth.offer(frontier.index[group], distance > tuning.DETACHED[0] * farthest):
            farthest = max(farthest, frontier.distances[group[-1]])
        elif aligned and len(group) > 4:
            frontier.bar(group)
    fit = growth.update()
    return growth.kept, fit


def lost_tails(rows: "core.Rows", aside: Flags) -> list[int]:
    """Return the skewed columns whose long tail was left out, from some point in it onward."""
    found, outside = [], np.abs(rows.data[:-1, aside]) > tuning.REMOTE_VALUE
    for j in np.flatnonzero(outside.sum(axis=1) >= 20).tolist():
        column = rows.data[j]
        ordered = np.sort(probes(column))
        low, middle, high = ordered[len(ordered) * np.array([3, 10, 17]) // 20].tolist()
        short, long = sorted([middle - low, high - middle])
        sizes = column if high - middle == long else -column
        far = sizes > tuning.REMOTE_VALUE
        if long < 2 * short or np.count_nonzero(far & aside) < 20:
            continue
        start = rough_quantile(sizes[far & aside], 0.1)
        adjoining = (
            np.count_nonzero((sizes > start / 2) & ~aside) > np.count_nonzero(far & aside) / 2
        )
        if adjoining and aside[sizes > start].mean() > 0.8:
            found.append(j)
    return found
