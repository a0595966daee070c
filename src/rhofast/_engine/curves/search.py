"""Find a curve's pilot: by a descent from the start and, if that fits poorly, by a global search.

The search runs in rounds. Each draws points from the scales of the data, solves for the parameters
that enter linearly, and descends from the best of them.
"""

from itertools import combinations
from math import inf, log, pi, sqrt
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import SEED, TINY, Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.curves.descent import (
    NONE_LINEAR,
    STEPS,
    Curve,
    Rest,
    approach,
    descend,
    least_squares,
    length,
)
from rhofast._engine.curves.function import Problem
from rhofast._engine.curves.neighbours import are_alike, in_gradual_runs, trust_of
from rhofast._engine.curves.noise import WILD, finest_size, median_size, wild_rows
from rhofast._engine.curves.starts import Guesses, linear_parameters
from rhofast._warnings import filtered

_ROWS = 600  # on which a long table is searched
_DRAWS_EACH = 50  # twice in a round, for each parameter that is not linear
_N_BEST, _N_OTHERS = 5, 3  # descents in a round: from the best draws, and from others at random
_SHORT, _LONG = 15, 40  # steps in each, and in the best of them
_PLAINLY = 15.0  # deviations, from which a row is wild beyond doubt
_NEAR = 10.0  # the factor by which a parameter of a good start may be off
_BETTER = 1.0  # the log-likelihood by which a fit must beat the one before it


class CurveCandidate(NamedTuple):
    cost: float  # minus a log-likelihood
    rest: Rest
    poor: bool
    wild: Flags  # the rows that it leaves out


def _is_poor(curve: Curve, rest: Rest) -> bool:
    """Return whether a fit leaves more than noise and scattered errors, or is nearly flat."""
    if not rest.converged:
        return True
    residuals = curve.misfit(rest.mean)
    size = median_size(curve, residuals, finest_size(curve, rest.mean))
    far = np.abs(residuals) > 2 * WILD * size
    missed = far.any() and (far & in_gradual_runs(curve, residuals, size)).any()
    faint = np.ptp(rest.mean) * np.max(curve.roots) < WILD * size
    return bool(faint or missed or are_alike(curve, residuals, size))


def _candidate(
    curve: Curve, rest: Rest, linear: Indices, n_steps: int = STEPS, wild: Flags | None = None,
    hasty: bool = False,
) -> CurveCandidate:  # fmt: skip
    """Refit without the wild rows. Each of those pays for its size, and for being picked out.

    If `hasty`, a refit that has wild rows is left rough, since a law's own step will then move it.
    """
    if not np.isfinite(rest.mean).all():
        return CurveCandidate(inf, rest, True, np.zeros(len(curve.y), bool))
    wild = wild_rows(curve, rest.mean) if wild is None else wild
    rest = least_squares(curve, rest.params, ~wild, linear, n_steps, hasty and bool(wild.any()))
    residuals = curve.misfit(rest.mean)
    spare = max(int(np.count_nonzero(~wild)) - len(rest.params), 1)
    deviation = max(float(length(residuals * ~wild)) / sqrt(spare), finest_size(curve, rest.mean))
    sizes = np.maximum(np.abs(residuals[wild]), deviation)
    cost = spare * log(deviation) + (np.log(sizes) + log(len(wild))).sum()
    cost -= log(tuning.FALSE_ALARM) * wild.any()
    found = CurveCandidate(cost if cost < inf else inf, rest, _is_poor(curve, rest), wild)
    if not wild.any() or (sizes > _PLAINLY * deviation).any():
        return found
    # Rows can look wild by chance, or only from a robust fit. So least squares is a candidate too.
    plain = _candidate(curve, rest, linear, n_steps, np.zeros(len(wild), bool))
    return plain if plain.cost < found.cost else found


def _plainest(curve: Curve, rest: Rest, start: Floats | None) -> Floats:
    """Among parameters that give the same mean, prefer the start's signs, or else plus, and
    phases within half a turn."""
    params, size = rest.params, len(rest.params)
    if start is not None and (params * start >= 0).all() and np.abs(params - start).max() < pi:
        return params
    signs, unit = 1.0 if start is None else np.where(start < 0, -1.0, 1.0), np.eye(size)

    def is_same(trial: Floats) -> bool:
        inside = ((curve.low <= trial) & (trial <= curve.high)).all()
        slack = 1e-6 * np.ptp(rest.mean)
        return bool(inside and np.abs(curve.mean(trial) - rest.mean).max() <= slack)

    for j in range(size):
        later = [unit[k] for k in range(size) if k != j and (k > j or (params * signs)[k] < 0)]
        if (params * signs)[j] < 0:
            flipped = params * (1 - 2 * unit[j])
            groups = (group for count in range(3) for group in combinations(later, count))
            trials = [flipped * (1 - 2 * sum(group)) for group in groups]
            trials += [flipped + pi * one for one in later]
            params = next(filter(is_same, trials), params)
    for j in range(size):
        turns = np.rint((params[j] - (0 if start is None else start[j])) / (2 * pi))
        if turns and is_same(trial := params - 2 * pi * turns * unit[j]):
            params = trial
    return params


class CurveSearch:
    def __init__(self, problem: Problem, start: Floats | None) -> None:
        self.problem, self.curve = problem, problem.curve(tolerant=True)
        self.rng, self.trust = np.random.default_rng(SEED), trust_of(self.curve)
        self.guesses = Guesses(self.curve, problem.places, self.trust, start, self.rng)
        self.linear = linear_parameters(self.curve, self.guesses.draw(200)[0])
        self.others = np.setdiff1d(np.arange(len(self.curve.low)), self.linear)
        self.descent = core.Descent(self.curve, self.curve.roots * self.trust, self.linear)
        self.unit = float(np.abs(self.curve.y * self.curve.roots * self.trust).max()) + TINY

    def finish(self, start: Floats) -> CurveCandidate:
        """Return the better of the plain and the robust fit near a point."""
        plain = Rest(*self.descent.run(start, 0.0, 1e-3, _LONG))
        rests = (plain, descend(self.curve, plain.params, self.linear, _SHORT))
        found = [_candidate(self.curve, rest, self.linear, _SHORT) for rest in rests]
        return min(found, key=lambda one: one.cost)

    def _drawn(self, best: CurveCandidate | None) -> tuple[Floats, Floats]:
        """Return new points, or the best one with a part of it drawn again, and their losses."""
        count = _DRAWS_EACH * min(len(self.others), 4) + 1
        (points, kinds), ranks = self.guesses.draw(count), np.arange(len(self.others))
        drawn = np.ones(points.shape, bool)
        if best is not None:  # one term of a sum is a run of parameters, and may be all that is off
            first = self.rng.integers(len(ranks), size=(count, 1))
            last = first + self.rng.integers(1, 4, (count, 1))
            drawn[:, self.others] = (first <= ranks) & (ranks < last)
            points = np.where(drawn, points, best.rest.params)
        losses = self.descent.scan(points, self.unit)
        good = losses.argsort()[:_N_BEST]
        self.guesses.learn(kinds[good], drawn[good])
        return points, losses

    def round(self, best: CurveCandidate | None) -> list[Floats]:
        """Return the ends of the two best short descents."""
        points, losses = map(np.concatenate, zip(self._drawn(best), self._drawn(best), strict=True))
        ranked = np.unique(losses.astype(np.float32), return_index=True)[1]  # a plateau counts once
        ranked = ranked[np.isfinite(losses[ranked])]
        others = self.rng.permutation(ranked[_N_BEST : len(ranked) // 3])[:_N_OTHERS]
        chosen = points[[*ranked[:_N_BEST], *others]]
        rests = [Rest(*self.descent.run(point, 0.0, 0.1, _SHORT)) for point in chosen]
        rests.sort(key=lambda one: one.size)
        tied = [one for one in rests if one.size <= rests[0].size * (1 + 1 / len(one.mean))]
        # On a grid, a wave and its aliases fit alike. They differ between the rows.
        leader = min(tied, key=lambda one: self.problem.roughness(one.params), default=None)
        return [one.params for one in (leader, *rests[len(tied) :][:1]) if one is not None]

    def best(self, starts: list[Floats], budget: float) -> CurveCandidate:
        """Go on until nothing is wrong with the fit, or several rounds have not improved it."""
        best = min(map(self.finish, starts), key=lambda one: one.cost)
        few_rows = len(self.trust) - len(starts[0]) < tuning.CURVE_ROWS
        idle, patience = 0, 1 + 2 * len(self.others) if len(self.others) else 0
        for turn in range(3 * patience):
            if idle:  # the last round gained nothing, so stop drawing starts like its best ones
                self.guesses.forget()
            idle += 1
            if turn and best.cost < inf:
                self.guesses.aim_at(self.curve.y - best.rest.mean)
            in_parts = best.cost < inf and turn and idle % 2
            for one in map(self.finish, self.round(best if in_parts else None)):
                if one.cost < best.cost - _BETTER:
                    best, idle = one, 0
                    break
            # No descent moves a parameter without a derivative, such as the place of a step.
            steered = self.curve.jacobian(best.rest.params, best.rest.mean).any(axis=0).all()
            settled = not best.poor and ((steered and not few_rows) or 2 * idle >= patience)
            if settled or idle >= patience or self.problem.n_calls >= budget:
                break
        return best


class Pilot(NamedTuple):
    params: Floats
    wild: Flags
    poor: bool
    trusted: bool  # it is sound from the caller's start, or f is linear and has no other fit
    chosen: bool = False  # by the caller, whose start was near


def find_pilot(problem: Problem, start: Floats, given: bool, budget: float) -> Pilot:
    """`given` says whether the start is the caller's. No round begins after `budget` calls of f."""
    whole, hint = problem.curve(), start if given else None
    if given:
        part = problem.thinned(tuning.PILOT_ROWS, start)
        rest = approach(whole if part is problem else part.curve(), start)
        rest = rest if part is problem else rest._replace(mean=whole.mean(rest.params))
        many_rows = len(whole.y) - len(start) >= tuning.CURVE_ROWS  # enough for laws to compete
        local = _candidate(whole, rest, NONE_LINEAR, hasty=many_rows)
        # A wrong local optimum is hard to detect on few rows, so there the fit is accepted without
        # a search only if it stayed near the caller's start.
        ratios = np.abs(local.rest.params[start != 0] / start[start != 0])
        near = bool(((ratios > 1 / _NEAR) & (ratios < _NEAR)).all())
        if not local.poor and (near or many_rows):
            return Pilot(
                _plainest(problem.curve(tolerant=True), local.rest, hint), local.wild, False, True
            )
    with filtered("ignore"):  # f is tried far from where it was meant to be used
        search = CurveSearch(problem.thinned(_ROWS, start), hint)
        best = search.best([start, local.rest.params] if given else [start], budget)
        if best.cost == inf:
            raise ValueError(
                "f is NaN or infinite wherever it was tried; pass a p0 where it is not."
            )
        whole, params = problem.curve(tolerant=True), best.rest.params
        best = _candidate(whole, best.rest._replace(mean=whole.mean(params)), search.linear)
        # A search finds something even in noise, so it must beat a good start by more.
        if given and local.cost < best.cost + _BETTER + near * log(len(whole.y)):
            best = local
        linear, chosen = not len(search.others), given and near and best is local
        return Pilot(_plainest(whole, best.rest, hint), best.wild, best.poor, linear, chosen)
