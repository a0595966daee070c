"""`smooth`: check the arguments, choose a smoother, and put it in the caller's units."""

from collections.abc import Sequence
from itertools import islice, pairwise

import numpy as np
from numpy.typing import ArrayLike

from rhofast._data.validation import Floats, finite_array, refuse, require_memory
from rhofast._estimators.smoother_arguments import (
    read_array,
    read_norm,
    read_structures,
    standardise,
)
from rhofast._results.smoothing import Smoothing
from rhofast._smoothers.arrays.denoise import STRUCTURES, denoise
from rhofast._smoothers.shrinkage import Smoother

# Structure is judged against no less noise than this share of the array's own deviation: past
# it, rounding in the normal equations would decide.
_LEAST_NOISE = 5e-5
_BYTES_PER_CELL = (160, 260)  # at most: for p = 2 with no cell missing, and otherwise


def smooth(
    y: ArrayLike,
    *,
    p: float = 2,
    structure: str | Sequence[str] = "auto",
    noise: float | None = None,
    spacing: ArrayLike = 1.0,
) -> Smoothing:
    """Denoise an array, choosing its structure and bandwidths from the data.

    The candidates are sums of functions of linear indices, F(x) = Σ f_i(E_i x): assumption F of
    Goldenshluger and Lepski, whose rule chooses among them. A function of one index is estimated
    as accurately as a curve, however many dimensions the array has.

    Parameters
    ----------
    y : array_like, 1-D to 3-D
        A signal plus white noise. NaN and masked cells are missing, and are filled in.
    p : float
        The norm of the loss, from 1 to infinity.
    structure : str or list of str
        "auto", or those to choose among: "constant", "isotropic", "anisotropic", "single index",
        "additive", "projection pursuit", "multi-index", in 3-D "mixed", and "local", which adapts
        to each place.
    noise : float, optional
        The noise's standard deviation. By default it is estimated.
    spacing : float or array_like
        The distance between cells along each axis. Cell i is at i * spacing.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> i, j = np.ogrid[:80, :80]
    >>> y = np.sin((3 * i + 4 * j) / 30) + np.random.default_rng(0).normal(0, 0.5, (80, 80))
    >>> fit = rhofast.smooth(y)
    >>> fit.structure, fit.directions.round(2).tolist()
    ('single index', [[0.6, 0.8]])
    """
    p, allowed = read_norm(p), read_structures(structure, STRUCTURES)
    array = read_array(y, 3)
    each = _BYTES_PER_CELL[p != 2 or bool(np.isnan(array).any())]
    require_memory(each * array.size, f"y of shape {array.shape}", "smooth it in parts")
    steps = np.full(array.ndim, spacing) if np.ndim(spacing) == 0 else spacing
    steps = finite_array(steps, "spacing", (array.ndim,), "axis of y")
    refuse(steps <= 0, "spacing", "nonpositive", "cells must be some distance apart")
    axes = [axis for axis, length in enumerate(array.shape) if length > 1]
    data = standardise(array.squeeze(), noise)
    values = data.values
    extents = (np.array(array.shape)[axes] - 1) * steps[axes]
    mean, spread = float(np.nanmean(values)), float(np.nanstd(values))
    unit = max(data.noise, _LEAST_NOISE * spread) or 1.0
    values = (values - mean) / unit
    fit = denoise(values, extents, allowed, p)
    smoother, estimate = fit.smoother, fit.estimate
    if spread and data.noise < unit and structure == "auto":
        estimate += _remainder(values - estimate, data.noise / unit, extents, p)
    estimate *= unit
    estimate += mean
    estimate = (data.centre + data.unit * estimate).reshape(array.shape)
    directions, bandwidths = _in_units(smoother, extents)
    spans = np.cumsum([0, *map(len, smoother.structure.blocks)]).tolist()
    placed = np.zeros((len(directions), array.ndim))
    placed[:, axes] = directions
    # The last component is what the others leave, so that they sum to the estimate.
    others = islice(smoother.components(), max(len(spans) - 2, 0))
    components = [part.reshape(array.shape) * (unit * data.unit) for part in others]
    components += [estimate - sum(components)] * (len(spans) > 1)
    for part in components:
        part -= part.mean()
    return Smoothing(
        estimate,
        fit.structure,
        placed,
        tuple(tuple(range(start, stop)) for start, stop in pairwise(spans)),
        bandwidths,
        data.noise * data.unit if noise is None else float(noise),
        tuple(components),
        steps.copy(),
        array.copy(),
        local_share=fit.local_share,
        freedom=None if fit.freedom is None else fit.freedom.reshape(array.shape),
    )


def _remainder(residual: Floats, noise: float, extents: Floats, p: float) -> Floats:
    """Return the signal that a fit leaves in an array with next to no noise."""
    if noise < 1e-5:
        return np.nan_to_num(residual)
    return noise * denoise(residual / noise, extents, (*STRUCTURES[:3], "local"), p).estimate


def _in_units(smoother: Smoother, extents: Floats) -> tuple[Floats, Floats]:
    """Return the unit directions and their bandwidths, for axes of the given lengths."""
    on_cube = np.concatenate([np.zeros((0, 3)), *smoother.structure.blocks])[:, 3 - len(extents) :]
    directions = on_cube * (extents.min() / extents)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    largest = np.abs(directions).argmax(axis=1)
    directions *= np.sign(directions[np.arange(len(directions)), largest])[:, None]
    return directions + 0.0, np.abs(directions) @ extents / (np.pi * smoother.tuning.cutoffs)
