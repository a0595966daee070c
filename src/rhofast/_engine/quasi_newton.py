"""Maximise the likelihood of a response in few passes over its table.

A gradient costs p products a row, and a curvature p². So a curvature is used for as long as it
serves, be it a sample's or an earlier pass's, and the update of Broyden, Fletcher, Goldfarb and
Shanno corrects it from the gradients. It is summed afresh when that is the quicker way to the top.
"""

from collections.abc import Callable
from math import inf
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast._engine import tuning

# Given coefficients and whether the curvature is wanted, it returns `core.response_sums`.
type Sums = Callable[[Floats, bool], Floats]

_ROUNDING = 1e-16
_MOST_PASSES = 40  # a sound table needs under 10
_LEAST_DISPERSION = 1e-9  # under which rounding would hide the gains
_SAMPLE_RATE = 2 / tuning.ROWS_EACH  # the share of a gain that a sample's curvature leaves
_COLUMNS_A_PASS = 20  # a curvature costs as much as one more gradient for every so many columns
_LONGEST_DRIFT = 1.0  # of a working coefficient, for a gain that means nothing


class Summit(NamedTuple):
    coefficients: Floats
    curvature: Floats  # the last that was summed, which is from nearby

    def grown(self, factor: float) -> Summit:
        """Return what a sample's summit says of a table that is so many times as long."""
        return self._replace(curvature=self.curvature * factor)


def full_precision(n_rows: int, n_params: int) -> float:
    """Return the gain in log-likelihood that rounding in the sums of a pass would hide.

    It is worth 1e-6 standard errors on a small table, and 1e-4 on a million rows.
    """
    return _ROUNDING * n_rows * n_params


def summit(
    sums: Sums, start: Floats, guess: Floats | None = None, tolerance: float = 1e-12
) -> Summit | None:
    """Return the maximum of a concave objective, or None if it seems to have none.

    `guess` is a rough curvature. The climb ends when what is left to gain, in units of any
    dispersion under 1, is expected to be under `tolerance`.
    """
    size = len(start)
    # The cost of a new Hessian in passes, counting the two that must follow it. A rough fit hands
    # its Hessian on to a later one, so it computes a new one in every pass.
    price = 2 + size / _COLUMNS_A_PASS if tolerance < tuning.TOLERANCE else 0.0
    point, step, gradient, flat = start, np.zeros(size), np.zeros(size), None
    best, gain, fresh = -inf, inf, guess is None
    if guess is not None:
        matrix, curvature = guess, core.Curvature(guess)
    for _ in range(_MOST_PASSES):
        found = sums(trial := point + step, fresh)
        value, squares, weight = found[:3].tolist()
        if not value >= best - 1e-13 * abs(best):
            step, fresh = step / 4, True
            continue
        if fresh:
            matrix = found[3 + size :].reshape(size, size)
            curvature = core.Curvature(matrix)
        else:
            curvature.learn(step, gradient - found[3 : 3 + size])
        point, best, gradient, last = trial, value, found[3 : 3 + size], gain
        step = curvature.step(gradient)
        gain, square = float(step @ gradient) / 2, float(step @ step)
        if curvature.singular or not (gain >= 0 and weight > 0):
            return None
        # The share of this gain that the step will leave: for Newton's, the square of its length.
        seen = gain / last if 0 < last < inf else _SAMPLE_RATE
        rate = min(square if fresh else seen, 1.0)
        # Under separation, the coefficients keep moving after the likelihood has gone flat.
        if flat is None and gain < tuning.TOLERANCE:
            flat = point + step
        elif flat is not None and np.abs(point - flat).max() > _LONGEST_DRIFT:
            return None
        enough = tolerance * min(max(squares / weight, _LEAST_DISPERSION), 1.0)
        if gain * rate < enough and square < _LONGEST_DRIFT**2 / 4:
            return Summit(point + step, matrix)
        fresh = gain * rate ** (1 + price) > enough
    return None
