"""Fit one family with an outlier component: anchors, a pilot, then rounds of topping up.

The pilot gives outliers a broad, fixed density. After it they get only the bins in which the
family falls short of the data by enough to pay for them, so a clean sample ends at its maximum
likelihood, and a family's own heavy tail is left alone.
"""

from collections.abc import Sequence
from math import asinh, inf, isfinite, isnan, log, nan
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._densities import tuning
from rhofast._densities.nodes import Nodes
from rhofast._densities.sample import Sample
from rhofast._densities.starts import Shapes, Standard, placed, standards
from rhofast._dispatch import core
from rhofast.families._catalogue import UserFamily

End = tuple[float, float, float, bool]
"""The fields of the compiled `End`: anchor, spacing, count, tied."""
Anchors = tuple[int | None, int | None]

FREE_END: End = (nan, 0.0, 0.0, False)


class Setting(NamedTuple):
    """All that defines an objective. `held` is NaN for the free parameters."""

    family: core.DensityFamily
    nodes: Nodes
    held: Shapes
    ends: tuple[End, End] = (FREE_END, FREE_END)

    @property
    def tied(self) -> bool:
        return self.ends[0][3] or self.ends[1][3]

    def objective(self) -> core.Objective:
        nodes, caps = self.nodes, self.nodes.caps
        for side, end in enumerate(self.ends):
            if end is not FREE_END:  # the anchor's factor bounds a pole there
                place, caps = int(nodes.x.searchsorted(end[0])), caps.copy()
                caps[max(place - 3 * side, 0) : place + 4 - 3 * side] = inf
        # With loc free, a runaway shape cancels against it until no digits are left.
        stiffness = nodes.total / 50 if isnan(self.held[-2]) else 0.02
        return core.Objective(self.family, nodes, caps, self.held, self.ends, stiffness)

    def top_up(self, log_density: Floats) -> tuple[Floats | None, float, float]:
        """Return the outliers' log density over the family's weight, their number and cost."""
        nodes, group_cost = (
            self.nodes,
            tuning.GROUP_COST[0] + tuning.GROUP_COST[1] / self.nodes.total,
        )
        if isinstance(self.family, core.NormalMixture):
            group_cost += log(max(nodes.total, 1))  # or a small component would come cheaper here
        costs = (group_cost, tuning.BIN_COST, tuning.OUTLIER_COST, tuning.DENSE_SHARE)
        return core.top_up(
            log_density, nodes.weights, nodes.bins, nodes.log_heights, nodes.total, costs
        )


class FamilySolution(NamedTuple):
    """A fit. `score` is its log-likelihood less the cost of its outliers."""

    setting: Setting
    parameters: Shapes
    point: Floats
    basis: Floats
    background: Floats | None
    n_outliers: float
    score: float


def score_of(solution: FamilySolution) -> float:
    return solution.score


class Climber:
    """One objective, and the steps of a fit under it."""

    def __init__(self, setting: Setting) -> None:
        self.setting, self.objective = setting, setting.objective()
        self.n_steps = 100 + int(setting.nodes.total**0.4)

    def climb(self, point: Floats, basis: Floats, tolerance: float) -> float:
        value = self.objective.climb(point, basis, tolerance, self.n_steps)
        # Nothing says where a caller's density has its edges, at which Newton's method stalls.
        if isinstance(self.setting.family, UserFamily) and value > -inf:
            value += self.objective.scan(point, 0.003 / self.setting.nodes.total, 10 * tolerance)
        return value

    def first_basis(self) -> Floats:
        return np.eye(self.objective.size) * min(1.0, 1.5 / self.setting.nodes.total**0.5)

    def pilot(
        self, starts: Sequence[Shapes], count: int, background: Floats | None = None
    ) -> tuple[Floats, Floats] | None:
        """Climb from the best few starts, and return the best point with its basis."""
        objective, (lower, upper) = self.objective, self.setting.ends
        objective.background = self.setting.nodes.pilot if background is None else background
        gaps = [(1.0, inf), (1.0, 1.0)] if self.setting.tied else [(1.0, inf)]
        if lower[3] and upper is not FREE_END and not upper[3]:
            gaps.append((1e-6, 1e-6))
        points = np.array([objective.coordinates(one, *gap) for one in starts for gap in gaps])
        values = objective.values(points).reshape(len(starts), -1)
        tops, reached = values.max(axis=1), []
        for index in (-tops).argsort(kind="stable")[:count].tolist():
            if tops[index] > -inf:
                point, basis = (
                    points[index * len(gaps) + values[index].argmax()],
                    self.first_basis(),
                )
                reached.append((self.climb(point, basis, 0.1), point, basis))
        return max(reached, key=lambda one: one[0])[1:] if reached else None

    def assess(self, point: Floats, basis: Floats) -> FamilySolution:
        """Give a point its best outliers, which become the objective's."""
        objective, total = self.objective, self.setting.nodes.total
        parameters = objective.parameters(point)
        log_density = objective.log_density(parameters)
        background, number, cost = self.setting.top_up(log_density)
        objective.background = background
        score = -inf
        if number < total / 2 or self.setting.nodes.weights @ (log_density > -inf) >= total / 2:
            score = objective.values(point[None])[0] + total * log(1 - number / total) - cost
        return FamilySolution(self.setting, parameters, point, basis, background, number, score)

    def rounds(self, point: Floats, basis: Floats) -> FamilySolution:
        """Climb over the objective's background and top up, in turn."""
        last, known = -inf, self.objective.background
        for _ in range(12):
            point, basis = point.copy(), basis.copy()
            self.climb(point, basis, tuning.TOLERANCE)
            solution = self.assess(point, basis)
            if _alike(known, solution.background) or not solution.score > last + 0.02:
                break
            last, known = solution.score, solution.background
        return solution

    def settle(self, point: Floats, basis: Floats) -> FamilySolution:
        """Finish a pilot, then see whether the family would sooner keep its nearer outliers."""
        self.assess(point, basis)
        best, nodes = self.rounds(point, basis), self.setting.nodes
        if best.background is None:
            return best
        shortfall = best.background - self.objective.log_density(best.parameters)
        far = shortfall > (tuning.HOPELESS if nodes.total > 40 else 1e4)
        if isnan(
            self.setting.held[-1]
        ):  # a wider scale could still take in values just past the last
            distances = np.abs(nodes.x - nodes.centre)
            far &= distances > 1.3 * distances.max(where=shortfall < 0, initial=0)
        far = np.isin(nodes.bins, nodes.bins[far]) if far.any() else far
        if not (best.background[~far] > -inf).any():
            return best
        self.objective.background = np.where(far, best.background, -inf)
        return max(best, self.rounds(best.point, best.basis), key=score_of)


def _alike(first: Floats | None, second: Floats | None) -> bool:
    if first is None or second is None:
        return first is second
    return not (np.abs(first - second) > 0.05).any()


class FamilySearch:
    """The fits of one family, with some parameters held, over the anchors that it may have."""

    def __init__(self, family: core.DensityFamily, sample: Sample, held: Shapes) -> None:
        self.family, self.sample, self.held = family, sample, held
        self.standards = standards(family, held, sample)
        self.tied, moving = _kinds_of_end(self.standards, held)
        self.cliffs: list[Sequence[int | None]] = [
            sample.cliffs(side) if moving[side] else [None] for side in (0, 1)
        ]
        self.foci = [index for side in self.cliffs for index in side if index is not None]
        self.nodes = Nodes(sample, None if needs_whole(family) else self.foci)

    def _end(self, side: int, index: int | None) -> End:
        if index is None:
            return FREE_END
        sample, inward = self.sample, 1 - 2 * side
        anchor, spacing = float(sample.x[index]), 0.0
        if sample.intervals is not None:
            # An interval needs only to reach into the support.
            low, high = sample.intervals
            anchor = float(low[: index + 1].max() if side else high[index:].min())
            exact = (low == high) & (sample.x == anchor)
            if not exact.any():
                return (anchor, 0.0, 1.0, self.tied[side]) if isfinite(anchor) else FREE_END
            index = int(exact.argmax())
        if 0 <= index + inward < len(sample.x):
            spacing = abs(float(sample.x[index + inward]) - anchor)
        return anchor, spacing, float(sample.weights[index]), self.tied[side]

    def attempt(self, anchors: Anchors, known: Sequence[Shapes]) -> FamilySolution | None:
        ends = self._end(0, anchors[0]), self._end(1, anchors[1])
        climber = Climber(Setting(self.family, self.nodes, self.held, ends))
        count = 3 if isinstance(self.family, core.Foreign) and not known else 1
        for stretch in (1.0, 3.0, 30.0):
            starts = [placed(one, self.held, self.sample, stretch) for one in self.standards]
            start = climber.pilot([*starts, *known], count)
            if start is not None:
                best = self._without_cluster(climber, climber.settle(*start), starts)
                return self._with_all_rows(climber, best)
        return None

    def _with_all_rows(self, climber: Climber, best: FamilySolution) -> FamilySolution:
        """Starts match the part of the law that is seen. If much is hidden, they may be far off."""
        if best.background is None or not (self.sample.censored or self.sample.truncated):
            return best
        starts = [
            placed(one, self.held, self.sample, stretch)
            for one in self.standards for stretch in (1.0, 3.0, 30.0)
        ]  # fmt: skip
        impossible = climber.objective.log_density(starts[-1]) == -inf
        start = climber.pilot(starts, 1, np.where(impossible, self.nodes.pilot, -inf))
        return best if start is None else max(best, climber.settle(*start), key=score_of)

    def _without_cluster(
        self, climber: Climber, best: FamilySolution, starts: list[Shapes]
    ) -> FamilySolution:
        """A large cluster can capture the pilot, so try once more with all far values given up."""
        nodes, (distance, share) = self.nodes, tuning.CLUSTER
        far = np.abs(nodes.bins + 0.5) > asinh(distance) / tuning.BIN_WIDTH
        if nodes.weights @ far < share * nodes.total + best.n_outliers:
            return best
        start = climber.pilot(starts, 1, np.where(far, nodes.log_heights + 5, nodes.pilot))
        return best if start is None else max(best, climber.settle(*start), key=score_of)

    def run(self, known: Sequence[Shapes] = ()) -> FamilySolution | None:
        """Fit with the innermost anchors, and move each outward if that rescues outliers."""
        if not self.standards:
            return None
        anchors = [self.cliffs[0][0], self.cliffs[1][0]]
        best = self.attempt((anchors[0], anchors[1]), known) or self.attempt((None, None), known)
        for side in (0, 1):
            for index in self.cliffs[side][1:]:
                if best is not None and self._worth_trying(best, side, anchors[side], index):
                    moved = (anchors[0], index) if side else (index, anchors[1])
                    trial = self.attempt(moved, [best.parameters])
                    # If the present fit's end is already past the new anchor, its score lacks the
                    # anchor's factor and is too high, so the trial is favoured.
                    passed = (_edge(best, side) - self.sample.x[index]) * (2 * side - 1) > 0
                    if trial is not None and trial.score > best.score - 50 * passed:
                        best, anchors[side] = trial, index
        return best

    def _worth_trying(
        self, best: FamilySolution, side: int, old: int | None, new: int | None
    ) -> bool:
        """Return whether an end that is held at one anchor should be tried at another."""
        sample, edge = self.sample, _edge(best, side)
        if old is None or new is None or not isfinite(edge):
            return False
        beyond = abs(sample.x[new] - sample.x[old])
        if beyond > 30 * max(sample.spread, abs(sample.x[old] - sample.centre)):
            return False
        return bool(best.background is not None or abs(edge - sample.x[old]) < 2 * beyond)


def needs_whole(family: core.DensityFamily) -> bool:
    """Return whether a family's density exists at whole numbers alone."""
    return family.discrete and isinstance(family, core.Foreign)


def _edge(solution: FamilySolution, side: int) -> float:
    *shapes, loc, scale = solution.parameters
    ends = solution.setting.family.support(shapes)
    return nan if ends is None else loc + scale * ends[side]


def _kinds_of_end(trials: Sequence[Standard], held: Shapes) -> tuple[list[bool], list[bool]]:
    """Return which ends of the support are tied to their anchors, and which move at all."""
    free_loc, free_scale = isnan(held[-2]), isnan(held[-1])
    tied, moving = [], []
    for side in (0, 1):
        edges = {one.ends[side] for one in trials}
        steered = free_loc or (free_scale and 0 not in edges)
        tied.append(steered and all(map(isfinite, edges)))
        moving.append(any(map(isfinite, edges)) and (steered or len(edges) > 1))
    if all(tied) and not (free_loc and free_scale):
        tied = [free_loc, free_scale]
    return tied, moving
