"""A curve with its data, and the two local descents on it: robust, and by least squares."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.observations import count_ties

NONE_LINEAR = np.empty(0, np.intp)
_CAUCHY_WIDTH = 2.0  # in median residuals
_NEAR_ENOUGH = 0.05  # median residuals, of a step; at 0.15, sums of like terms can stop too soon
STEPS = 500  # at most, in a descent


class Curve(NamedTuple):
    """A mean at the fitted rows, with its data. `jacobian` takes the parameters and their mean."""

    mean: Callable[[Floats], Floats]
    jacobian: Callable[[Floats, Floats], Floats]
    y: Floats
    weights: Floats | None
    low: Floats
    high: Floats
    least_size: float = 0.0  # of an error that can be told from the rounding of y
    orders: tuple[Indices | slice, ...] = ()  # of the rows, in each of which they are neighbours
    groups: Indices | None = None

    @property
    def roots(self) -> Floats | float:
        return 1.0 if self.weights is None else np.sqrt(self.weights)

    def misfit(self, mean: Floats) -> Floats:
        residuals = (self.y - mean).clip(-1e150, 1e150)
        return residuals if self.weights is None else residuals * self.roots


class Rest(NamedTuple):
    """Where a descent ended."""

    params: Floats
    mean: Floats
    size: float  # of a typical residual
    converged: bool


def least_size(y: Floats, weights: Floats | None) -> float:
    step = count_ties(y).step
    return tuning.BLUR * step * (np.median(weights) ** 0.5 if step and weights is not None else 1.0)


def length(values: Floats) -> Floats:
    """Return the Euclidean length along the last axis, whatever the units."""
    squares = np.einsum("...i,...i", values, values)
    if np.all((squares > 1e-250) & (squares < 1e300)):
        return np.sqrt(squares)
    return np.asarray(np.hypot.reduce(values, axis=-1))


def blocked_by_bounds(curve: Curve, params: Floats, step: Floats) -> Flags:
    return ((params <= curve.low) & (step < 0)) | ((params >= curve.high) & (step > 0))


def _robust(curve: Curve, start: Floats, linear: Indices, patience: float, n_steps: int) -> Rest:
    descent = core.Descent(curve, np.full(len(curve.y), curve.roots), linear)
    return Rest(*descent.run(start, _CAUCHY_WIDTH, patience, n_steps))


def descend(
    curve: Curve, start: Floats, linear: Indices = NONE_LINEAR, n_steps: int = STEPS
) -> Rest:
    """Find a local minimum of Cauchy's loss, to within a fraction of a standard error."""
    return _robust(curve, start, linear, 0.1 * max(1, len(curve.y) / 500), n_steps)


def approach(curve: Curve, start: Floats) -> Rest:
    """Descend only until the wild rows stand out. Least squares then finishes in fewer steps."""
    return _robust(curve, start, NONE_LINEAR, max(0.1, _NEAR_ENOUGH**2 * len(curve.y)), STEPS)


def least_squares(
    curve: Curve, start: Floats, kept: Flags, linear: Indices = NONE_LINEAR, n_steps: int = STEPS,
    rough: bool = False,
) -> Rest:  # fmt: skip
    """Fit the `kept` rows. A `rough` fit stops within a third of a standard error."""
    descent = core.Descent(curve, curve.roots * kept, linear)
    return Rest(*descent.run(start, 0.0, 0.1 if rough else 2e-8, n_steps))
