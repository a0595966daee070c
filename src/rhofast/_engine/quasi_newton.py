"""Finish a sample's fit on a long table, with passes that cost p products a row in place of p².

The sample gives the start and the curvature. Broyden, Fletcher, Goldfarb and Shanno's update then
corrects that curvature from the gradients.
"""

import numpy as np

from rhofast._engine.design import symmetric_inverse
from rhofast._engine.objective import CONVERGED, Fit
from rhofast._engine.sandwich import weighted_gram

_MOST_PASSES = 25  # a sound table needs under 10


def finished(whole: Fit, sample: Fit) -> Fit | None:
    """Return the maximum of a convex objective, or None if the sample is a poor guide to it."""
    curvatures = sample.terms(4, slice(0, sample.rows.n_rows))[3]
    growth = whole.rows.n_rows / sample.rows.n_rows
    inverse = symmetric_inverse(weighted_gram(sample.rows, curvatures * growth))
    fit = whole.moved(sample.coefficients)
    value, gradient = fit.rows.gradient(fit.kernel, fit.theta)
    length, tolerance = 1.0, 10 * CONVERGED * min(sample.totals().dispersion, 1.0)
    for _ in range(_MOST_PASSES):
        step = inverse @ gradient
        if not (gain := step @ gradient / 2) >= 0:
            return None
        trial = fit.moved(fit.coefficients + length * step)
        if gain < tolerance:  # what the step leaves is a small share of that
            return trial
        new, slope = trial.rows.gradient(trial.kernel, trial.theta)
        if not new >= value - 1e-13 * abs(value):
            length /= 4
            continue
        step, change = length * step, gradient - slope
        if (bend := step @ change) > 0:
            pull = inverse @ change
            cross = np.outer(step, pull - (bend + change @ pull) / (2 * bend) * step) / bend
            inverse = inverse - cross - cross.T
        fit, value, gradient, length = trial, new, slope, 1.0
    return None
