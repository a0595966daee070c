"""The core of `smooth`: estimate a signal under white noise of deviation 1."""

from collections.abc import Callable, Collection
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._smoothers.arrays.grid import Grid
from rhofast._smoothers.arrays.structures import NAMES, choose
from rhofast._smoothers.shrinkage import Smoother

STRUCTURES = (*NAMES, "local")

# Given a window's shape, the noise's deviation in each of its orthonormal cosine coefficients.
Deviations = Callable[[tuple[int, ...]], Floats]


class Denoised(NamedTuple):
    estimate: Floats  # shaped as the values
    smoother: Smoother  # the best global one, fitted to the values less their mean
    structure: str
    local_share: float  # the local fits' weight in the estimate
    freedom: Floats | None  # degrees of freedom spent on each cell, if the local fits won


def denoise(
    values: Floats,
    extents: Floats,
    allowed: Collection[str] = STRUCTURES,
    p: float = 2,
    deviations: Deviations | None = None,
) -> Denoised:
    """Denoise `values`, which has no axis of length 1 and is NaN on missing cells.

    `extents` has the length of each axis. `deviations` describes noise that is not white.
    """
    mean = float(np.nanmean(values))
    grid = Grid((values - mean).reshape((1,) * (3 - values.ndim) + values.shape), values.ndim)
    smoother = choose(grid, extents, allowed, p)
    estimate = smoother.fit().reshape(values.shape)
    return Denoised(estimate + mean, smoother, smoother.structure.name, 0.0, None)
