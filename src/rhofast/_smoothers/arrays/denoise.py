"""The core of `smooth`: estimate a signal under white noise of deviation 1."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Floats
from rhofast._smoothers.arrays.grid import Grid
from rhofast._smoothers.arrays.structures import NAMES, choose
from rhofast._smoothers.local import aggregate, tuning
from rhofast._smoothers.local.windows import Deviations
from rhofast._smoothers.shrinkage import Smoother

STRUCTURES = (*NAMES, "local")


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
    workers: int = 1,
) -> Denoised:
    """Denoise `values`, which has no axis of length 1 and is NaN on missing cells.

    `extents` has the length of each axis. `deviations` describes noise that is not white.
    """
    mean = float(np.nanmean(values))
    grid = Grid((values - mean).reshape((1,) * (3 - values.ndim) + values.shape), values.ndim)
    named = [name for name in allowed if name != "local"]
    # The local fits need a global one in any case, to start the missing cells from.
    smoother = choose(grid, extents, named or NAMES[:3], p, workers)
    estimate = smoother.fit().reshape(values.shape) + mean
    plain = Denoised(estimate, smoother, smoother.structure.name, 0.0, None)
    if "local" not in allowed:
        return plain
    if deviations is not None:  # which only the windows can allow for
        estimate, gains = aggregate.fit_windows(values, estimate, deviations, workers)
        return Denoised(estimate, smoother, "local", 1.0, gains.astype(float))
    _, counts, kept = smoother.modes()
    freedom = float(counts @ kept) + smoother.structure.searched
    sparing = freedom < tuning.LEAST_FREEDOM[values.ndim] * grid.count
    if named and sparing and not aggregate.leaves_signal(np.nan_to_num(values - estimate), workers):
        return plain
    local, gains = aggregate.local_candidates(values, estimate, workers)
    candidates = [aggregate.Contributor(estimate, freedom), *local] if named else local
    weights = aggregate.mixing_weights(values, candidates)
    estimate = weights[0] * candidates[0].estimate
    for weight, one in zip(weights[1:], candidates[1:], strict=True):
        estimate += weight * one.estimate
    share = 1 - float(weights[0]) if named else 1.0
    if share <= 0.5:
        return plain._replace(estimate=estimate, local_share=share)
    return Denoised(estimate, smoother, "local", share, gains.astype(float))
