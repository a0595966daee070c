"""Confidence limits for a function of the parameters: its extremes over their confidence region.

The region's radius is that of a single contrast. So the limits of exp(b) are the exponentials of
those of b, and the limits of a ratio are Fieller's.
"""

from collections.abc import Callable
from math import inf, isfinite, isnan

import numpy as np

from rhofast._data.validation import TINY, Floats
from rhofast._engine.inference import lengths

_STEP = 1e-5  # of a difference, in standard errors
_MOST_STEPS = 60
_POLE = 1e4  # times the linear half-width: an extreme this far off, inside the region, is a pole


def _slopes(height: Callable[[Floats], float], point: Floats, directions: Floats) -> Floats:
    here = height(point)
    slopes = np.array([height(point + _STEP * one) - here for one in directions]) / _STEP
    return np.where(np.isfinite(slopes), slopes, 0.0)


def _highest(height: Callable[[Floats], float], size: int, starts: Floats) -> tuple[float, bool]:
    """Climb within the unit ball. Return the top, and whether it is on the surface."""
    point = max(starts, key=height)
    best, step = height(point), 4.0
    for _ in range(_MOST_STEPS):
        slopes = _slopes(height, point, np.eye(size))
        slopes /= lengths(slopes[None])[0] + TINY
        while step > 1e-7:
            trial = point + step * slopes
            trial /= max(np.linalg.norm(trial), 1.0)
            if (value := height(trial)) > best:
                break
            step /= 3
        else:
            break
        moved, point, best = np.linalg.norm(trial - point), trial, value
        if moved < 1e-7 or not isfinite(best):
            break
    return best, bool(np.linalg.norm(point) > 0.999)


def extremes(
    function: Callable[[Floats], float],
    params: Floats,
    root: Floats,
    radius_for: Callable[[Floats], float],
) -> tuple[float, float]:
    """`root` is that of the covariance. `radius_for` takes the function's slopes."""
    errors, centre = lengths(root), function(params)
    steps = np.diag(errors)
    moves = [[function(params + k * one) != centre for k in (-5, -1, 1, 5)] for one in steps]
    used = np.any(moves, axis=1)
    if not used.any():
        return centre, centre
    slopes = np.zeros(len(params))
    slopes[used] = _slopes(function, params, steps[used]) / errors[used]
    radius = radius_for(slopes if slopes.any() else 1.0 * used / (errors + TINY))
    # The region of the parameters that matter is the image of the unit ball under `axes`.
    unitless = np.linalg.qr((root[used] / errors[used, None]).T, "r").T
    axes = np.zeros((len(params), unitless.shape[1]))
    axes[used] = radius * errors[used, None] * unitless
    along = np.vstack([unitless, slopes @ axes])
    along /= lengths(along)[:, None] + TINY
    starts = np.multiply.outer(np.linspace(-1, 1, 9), along).reshape(-1, axes.shape[1])
    limits, linear = [], lengths((slopes @ axes)[None])[0]
    for sign in (-1, 1):

        def height(point: Floats, sign: int = sign) -> float:
            value = function(params + axes @ point)
            return -inf if isnan(value) else sign * (value - centre)

        top, on_surface = _highest(height, axes.shape[1], starts)
        limits.append(centre + sign * (inf if top > _POLE * linear > 0 and not on_surface else top))
    return limits[0], limits[1]
