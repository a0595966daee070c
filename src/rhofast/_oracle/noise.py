"""Estimate the deviation of white noise on an array, from its highest frequencies."""

from collections.abc import Iterator
from math import comb, prod, sqrt

import numpy as np

from rhofast._validation import Floats

_ORDERS = {1: 5, 2: 3, 3: 2, 4: 2}  # of the difference along each axis, by dimension
_ENOUGH = 30
_CUT = 3.5  # differences past this many deviations are taken for jumps in the signal
_KEPT_VARIANCE = 0.9939  # of a Gaussian, inside that cut


def estimate_noise(values: Floats) -> float:
    """Return the trimmed root mean square of tensor differences. NaN marks a missing cell."""
    best = np.zeros(0)
    for orders in _stencils(values.shape):
        differences = values
        for axis, order in enumerate(orders):
            differences = np.diff(differences, order, axis)
        squares = differences[~np.isnan(differences)] ** 2
        if len(squares) > len(best):
            best = squares / prod(comb(2 * order, order) for order in orders)
        if len(best) >= max(_ENOUGH, np.count_nonzero(~np.isnan(values)) // 20):
            break
    if len(best) < 2:
        raise ValueError("y has too few neighbouring cells to show its noise; pass noise.")
    variance = float(np.median(best[:: 1 + len(best) // 20_000])) / 0.4549
    for _ in range(3):
        kept = best <= _CUT**2 * variance
        variance = float(best @ kept) / max(np.count_nonzero(kept), 1) / _KEPT_VARIANCE
    return sqrt(variance)


def _stencils(shape: tuple[int, ...]) -> Iterator[list[int]]:
    """Yield difference orders, from those that best cancel a signal to those that gaps allow."""
    for order in range(_ORDERS[len(shape)], 0, -1):
        if order > 1 or len(shape) > 1:
            yield [min(order, (length - 1) // 2 or length - 1) for length in shape]
    longest = int(np.argmax(shape))
    for order in (2, 1):
        yield [order * (axis == longest) for axis in range(len(shape))]
