"""Draws from the posterior of a fit, whose quantiles are its confidence limits.

With a flat prior on loc and on log scale those limits are exact in any location-scale family,
edges and poles included, where Wald's fail. For shapes they hold as n grows. A smooth posterior
is drawn from directly, and any other by a sampler.
"""

from math import isnan
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import SEED, Floats
from rhofast._densities.sample import Sample
from rhofast._densities.sampler import sampled
from rhofast._densities.search import Climber, FamilySolution
from rhofast._densities.solve import replaced, solve, whole_shapes
from rhofast._densities.starts import Shapes
from rhofast._densities.transport import transported
from rhofast._dispatch import core
from rhofast.families._laws import special

_BUDGET = 40_000  # values of the posterior, after which the sampler starts no new stretch
_FOREIGN_BUDGET = 15_000  # where each takes a call of Python
_LEAST_ROOT = 1e-3  # of a gap, over that at the mode


class Draws(NamedTuple):
    """An end of the support may lie on the edge of a cell, and so at the edge of the posterior.

    Then some draws come with their falls in log-likelihood, for limits by the profile as well.
    """

    parameters: Floats
    converged: bool = True
    scored: Floats | None = None
    falls: Floats | None = None

    def limits(self, level: float) -> Floats:
        tail = (1 - level) / 2
        rank = round(tail * (len(self.parameters) - 1))
        limits = np.sort(self.parameters.T)[:, [rank, -1 - rank]].T
        if self.scored is None or self.falls is None:
            return limits
        return np.vstack([limits, self.scored[self.falls < special().ndtri(tail) ** 2 / 2]])


def draw_parameters(solution: FamilySolution, held: Shapes, sample: Sample) -> Draws:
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
    points = None if on_peak else _without_sampler(climber, point, basis)
    converged = True
    if points is None:
        budget = (
            _FOREIGN_BUDGET if isinstance(family, core.Foreign) or sample.intervals else _BUDGET
        )
        points, converged = sampled(objective, point, basis, budget)
    draws = objective.parameter_rows(points)
    if sample.intervals is None or not solution.setting.tied:
        return Draws(draws, converged)
    objective.sampling = False
    values = objective.values(points[::3].copy())
    return Draws(draws, converged, draws[::3], values.max() - values)


def _without_sampler(climber: Climber, point: Floats, basis: Floats) -> Floats | None:
    """Return draws of the coordinates, if the posterior is smooth and near enough to Gaussian.

    The gap between an end of the support and its anchor has about a gamma law. Its coordinate is
    its log, which has a long tail, but its cube root is nearly Gaussian (Wilson and Hilferty).
    """
    setting, objective = climber.setting, climber.objective
    n_gaps = setting.ends[0][3] + setting.ends[1][3]
    if not n_gaps:
        return transported(objective.values, point, basis)
    first = sum(map(isnan, setting.held[:-2]))  # the gaps follow the free shapes
    gaps = slice(first, first + n_gaps)

    def unrooted(offsets: Floats) -> tuple[Floats, Floats]:
        logs, points = np.log(np.maximum(1 + offsets[:, gaps] / 3, _LEAST_ROOT)), point + offsets
        points[:, gaps] = point[gaps] + 3 * logs
        return points, logs

    def log_density(offsets: Floats) -> Floats:
        points, logs = unrooted(offsets)
        return np.asarray(objective.values(points) - logs.sum(axis=1))

    offsets = transported(log_density, np.zeros(len(point)), basis)
    return None if offsets is None else unrooted(offsets)[0]


def _over_integers(solution: FamilySolution, held: Shapes, sample: Sample, index: int) -> Floats:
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
