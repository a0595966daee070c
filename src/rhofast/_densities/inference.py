"""Draws from the posterior of a fit, whose quantiles are its confidence limits.

With a flat prior on loc and on log scale those limits are exact in any location-scale family,
edges and poles included, where Wald's fail. For shapes they hold as n grows.
"""

from math import inf
from typing import Any, NamedTuple

import numpy as np

from rhofast._data.validation import SEED, Floats
from rhofast._densities.sample import Sample
from rhofast._densities.search import Climber, Solution
from rhofast._densities.solve import replaced, solve, whole_shapes
from rhofast._densities.starts import Shapes
from rhofast._dispatch import core
from rhofast.families._laws import special

_WALKERS = 64
_DEGREES = 6  # of the Student proposals


class Draws(NamedTuple):
    """An end of the support may lie on the edge of a cell, and so at the edge of the posterior.

    Then some draws come with their falls in log-likelihood, for limits by the profile as well.
    """

    parameters: Floats
    scored: Floats | None = None
    falls: Floats | None = None

    def limits(self, level: float) -> Floats:
        tail = (1 - level) / 2
        limits = np.quantile(self.parameters, [tail, 1 - tail], axis=0, method="nearest")
        if self.scored is None or self.falls is None:
            return limits
        return np.vstack([limits, self.scored[self.falls < special().ndtri(tail) ** 2 / 2]])


def draw_parameters(solution: Solution, held: Shapes, sample: Sample) -> Draws:
    """Return draws of the shapes, loc and scale. `held` is NaN for all that were estimated."""
    family = solution.setting.family
    whole = whole_shapes(family, held)
    if whole:
        return Draws(_over_integers(solution, held, sample, whole[0]))
    climber = Climber(solution.setting._replace(held=held))
    objective = climber.objective
    objective.background, objective.sampling = solution.background, True
    point = np.array(objective.coordinates(solution.parameters, 1e-9))
    if not len(point):
        return Draws(np.array([solution.parameters]))
    on_peak = len(solution.basis) < len(point)  # loc came from a net, and may be very precise
    basis = climber.first_basis() if on_peak else solution.basis.copy()
    objective.climb(point.copy(), basis, 0.05, 5)
    n_rounds = 150 if isinstance(family, core.Foreign) else 240
    points = _walk(objective, point, basis, n_rounds * (1 + (on_peak or len(point) > 4)))
    draws = np.array([objective.parameters(one) for one in points])
    if sample.intervals is None or not solution.setting.tied:
        return Draws(draws)
    objective.sampling = False
    values = objective.values(points[::3].copy())
    return Draws(draws, draws[::3], values.max() - values)


def _over_integers(solution: Solution, held: Shapes, sample: Sample, index: int) -> Floats:
    """Weigh the fits at a grid of a whole shape, and draw the rest from each one's Gaussian."""
    family, estimate = solution.setting.family, solution.parameters[index]
    fits, masses = [solution], [1.0]
    for sign in (-1, 1):
        last, step = solution, 1.0
        while last.score > solution.score - 6 and len(fits) < 120:
            value = last.parameters[index] + sign * step
            fit = solve(family, sample, replaced(held, index, value))
            if fit is None or abs(value) > 100 * (abs(estimate) + 1):
                break
            prior = ((abs(estimate) + 1) / (abs(value) + 1)) ** 1.5
            fits.append(fit)
            masses.append(step * prior * np.exp(min(fit.score - solution.score, 5)))
            last, step = fit, 1 + abs(value - estimate) // 5
    rng, draws = np.random.default_rng(SEED), list[Shapes]()
    for fit, mass in zip(fits, masses, strict=True):
        noise = rng.normal(size=(round(4000 * mass / sum(masses)), len(fit.point))) @ fit.basis
        draws += map(fit.setting.objective().parameters, fit.point + noise)
    return np.array(draws)


def _walk(objective: core.Objective, point: Floats, basis: Floats, n_rounds: int) -> Floats:
    """Run an ensemble by Metropolis's rule, with differences of walkers and independent draws."""
    rng, size, half = np.random.default_rng(SEED), len(point), _WALKERS // 2
    walkers = point + 0.5 * rng.normal(size=(_WALKERS, size)) @ basis
    values = objective.values(walkers)
    centre = objective.values(point[None])[0]
    for _ in range(8):
        lost = ~(values > centre - 3 * size - 5)
        walkers[lost] = point + 0.2 * (walkers[lost] - point)
        values[lost] = objective.values(walkers[lost])

    def offer(own: slice, trials: Floats, correction: Floats | float) -> None:
        new = objective.values(trials)
        taken = (new > -inf) & (new - values[own] + correction > np.log(rng.random(len(new))))
        walkers[own][taken], values[own][taken] = trials[taken], new[taken]

    def log_proposal(z: Any) -> Floats:
        return -(_DEGREES + size) / 2 * np.log1p((z * z).sum(axis=1) / _DEGREES)

    history, burn_in, mean, root = list[Floats](), n_rounds // 3, point, basis
    for turn in range(n_rounds):
        if 0 < turn <= burn_in and turn % 10 == 0:
            recent = np.concatenate(history[turn // 2 :])
            mean = recent.mean(axis=0)
            root = np.linalg.qr(np.vstack([(recent - mean) / len(recent) ** 0.5, 1e-6 * basis])).R
        if turn % 2:
            z = rng.normal(size=walkers.shape) / np.sqrt(
                rng.chisquare(_DEGREES, (_WALKERS, 1)) / _DEGREES
            )
            here = np.linalg.solve(root.T, (walkers - mean).T).T
            offer(slice(None), mean + z @ root, log_proposal(here) - log_proposal(z))
        else:
            for own, others in ((slice(half), walkers[half:]), (slice(half, None), walkers[:half])):
                lengths = 1.7 / size**0.5 * np.exp(rng.uniform(-1.5, 0.5, (half, 1)))
                differences = rng.permutation(others) - rng.permutation(others)
                offer(own, walkers[own] + lengths * differences, 0.0)
        history.append(walkers.copy())
    return np.concatenate(history[burn_in:])
