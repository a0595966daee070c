"""Newton's method for slopes and level effects together, by the Schur complement.

The levels' block of the Hessian is diagonal. Eliminating it leaves the Gram matrix of the columns
about their means within each level, which is only as wide as those columns.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import TINY, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine.absorbed.levels import Levels
from rhofast._engine.design import far_weights, symmetric_inverse
from rhofast._engine.objective import Fit
from rhofast._engine.sandwich import weighted_gram

# Tolerances, as the chi-squared of the last step in any one level, or in the slopes.
ROUGH = 4.0
FINAL = 0.01  # newton's step of 0.1 standard errors leaves an error of about 0.01

_MOST_PASSES = 60
_FIRST_REACH = 2.0  # of a level's step, in scales or on the link's scale
_CONSTANT = 1e-20  # the share of its square within levels, under which a column has only rounding
_DEPENDENT = 1e-11  # the share of that left by earlier columns, under which they explain it


class Point(NamedTuple):
    """Coefficients of the free columns, and an effect for each level."""

    slopes: Floats
    effects: Floats

    def plus(self, other: Point, length: float = 1.0) -> Point:
        return Point(self.slopes + length * other.slopes, self.effects + length * other.effects)

    def times(self, factor: float) -> Point:
        return Point(self.slopes * factor, self.effects * factor)

    @property
    def size(self) -> float:
        return float(max(np.abs(self.slopes).max(initial=0), np.abs(self.effects).max()))


class Step(NamedTuple):
    move: Point
    pulls: Floats  # the levels' scores
    gains: Floats  # twice the predicted gain in each level, and lastly in the slopes
    dispersion: float  # over which the gains are chi-squared


class Redundancy(NamedTuple):
    """Changes of the working coefficients and of the effects that cancel, one to a row."""

    coefficients: Floats
    effects: Floats


def _independent(gram: Floats, squares: Floats) -> Indices:
    """Return the columns that vary within levels in a way that no earlier ones do."""
    left, found = gram.copy(), []
    for j in range(len(gram)):
        if left[j, j] > max(_CONSTANT * squares[j], _DEPENDENT * gram[j, j]):
            found.append(j)
            left[j + 1 :, j + 1 :] -= np.outer(left[j + 1 :, j] / left[j, j], left[j, j + 1 :])
    return np.array(found, np.intp)


class Within:
    """A table's columns, centred within the levels so that the elimination cancels no digits.

    The `free` columns are those that the levels do not explain. The others, among them the
    intercept, have their coefficients held at zero.
    """

    def __init__(self, rows: core.Rows, levels: Levels) -> None:
        self.levels, self.n_working, skip = levels, rows.n_params, rows.n_implicit
        # A last column carries the effects into the compiled passes, with a coefficient of 1.
        table = rows.with_columns(np.broadcast_to(0.0, (len(rows.data) + 1, rows.n_rows)))
        table.data[:-1] = rows.data
        weights = far_weights(rows.remoteness())
        means, masses = levels.centre(table.data[:-1], weights)
        gram = weighted_gram(table, weights)[skip:-1, skip:-1]
        stored = _independent(gram, gram.diagonal() + means**2 @ masses)
        if len(stored) < len(means):
            table = table.with_columns(table.data[[*stored, -1]])
        self.terms = np.empty((4, rows.n_rows))  # kept, since fresh memory costs as much as a pass
        self.table, self.free, self.means = table, stored + skip, means[stored]

        held = np.delete(np.arange(rows.n_params), self.free)
        changes = np.eye(rows.n_params)[held]
        inverse = symmetric_inverse(gram[np.ix_(stored, stored)])
        changes[skip:, self.free] = -gram[np.ix_(held[skip:] - skip, stored)] @ inverse
        effects = changes[:, skip:] @ means + changes[:, :skip].sum(axis=1, keepdims=True)
        self.redundancy = Redundancy(changes, -effects)

    @property
    def columns(self) -> Floats:
        return self.table.data[:-1]

    @property
    def n_params(self) -> int:
        return len(self.free) + self.levels.n_levels

    def origin(self) -> Point:
        return Point(np.zeros(len(self.free)), np.zeros(self.levels.n_levels))

    def coefficients(self, point: Point) -> Floats:
        """Return the coefficients of all the working columns."""
        result = np.zeros(self.n_working)
        result[self.free] = point.slopes
        return result

    def offset(self, fit: Fit, point: Point) -> Fit:
        """Return a fit at a point, with the effects taken off its response."""
        rows = self.levels.net(fit.rows, point.effects)
        return fit._replace(rows=rows).moved(self.coefficients(point))

    def step(self, scores: Floats, curvatures: Floats, reach: Floats | float = inf) -> Step:
        """Return Newton's step for the centred columns. No level goes much beyond its `reach`."""
        levels, skip = self.levels, self.table.n_implicit
        pulls, (cross, masses) = levels.scores(scores), levels.moments(self.columns, curvatures)
        convex = curvatures.min() >= 0
        if not convex:  # a level's own curvature can vanish between two modes
            masses = np.maximum(masses, levels.scores(np.abs(curvatures) * levels.loadings) / 4)
        masses = np.maximum(masses, np.abs(pulls) / reach + TINY)
        means = cross / masses
        schur = weighted_gram(self.table, curvatures)[skip:-1, skip:-1] - means @ cross.T
        if not convex and len(schur) and not np.linalg.eigvalsh(schur)[0] > 0:
            return self.step(scores, np.maximum(curvatures, 0), reach)
        gradient = self.columns @ scores - means @ pulls
        slopes, own = symmetric_inverse(schur) @ gradient, pulls / masses
        gains = np.append(own * pulls, slopes @ gradient)
        dispersion = float(scores @ scores) / (abs(curvatures.sum()) + TINY)
        return Step(Point(slopes, own - slopes @ means), pulls, gains, dispersion)

    def solved(self, fit: Fit, start: Point, tolerance: float) -> tuple[Point, float]:
        """Maximise a fit's objective at its scale. Return the best point, and the last step's size.

        The fit's table has the original columns, and its own coefficients are not used.
        """
        rows, levels = fit.rows, self.levels
        table = self.table.with_response(rows.response).weighted(rows.counts, rows.precisions)
        table = table if rows.outcomes is None else table.with_outcomes(rows.outcomes)
        units = (
            levels.totals(levels.loadings)
            if rows.precisions is None
            else levels.scores(rows.precisions)
        )
        reach, (values, _, scores, curvatures) = _FIRST_REACH * levels.sizes / units, self.terms

        def evaluate(point: Point) -> float:
            table.data[-1] = 0
            levels.add(table.data[-1:], point.effects[None])
            theta = np.concatenate([np.zeros(rows.n_implicit), point.slopes, [1], fit.theta[-2:]])
            table.terms(fit.kernel, fit.link, theta, 0, self.terms)
            return float(values.sum())

        point = Point(start.slopes, start.effects + start.slopes @ self.means).times(fit.precision)
        best = evaluate(point)
        step, length = self.step(scores, curvatures, reach), 1.0
        for _ in range(_MOST_PASSES):
            trial = point.plus(step.move, length)
            if not length * step.gains.max() > tolerance * step.dispersion + 1e-15 * abs(best):
                point = trial if length == 1 and step.move.size < inf else point
                break
            if not (value := evaluate(trial)) >= best - 1e-13 * abs(best):
                length /= 3
                continue
            point, best = trial, value
            # Halve the step limit of a level that overshot its optimum. Raise those of the others.
            moved = length * np.abs(step.move.effects)
            swung = levels.scores(scores) * step.pulls < -(step.pulls**2) / 2
            swung &= step.gains[:-1] > tolerance * step.dispersion
            reach = np.where(swung, moved / 2 + TINY, np.maximum(reach, 2 * moved))
            step, length = self.step(scores, curvatures, reach), 1.0
        point = point.times(1 / fit.precision)
        return Point(point.slopes, point.effects - point.slopes @ self.means), step.move.size
