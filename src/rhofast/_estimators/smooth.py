"""`smooth`: check the arguments, choose a smoother, and put it in the caller's units."""

from collections.abc import Sequence
from itertools import islice, pairwise
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from rhofast._data.validation import Floats, finite_array, refuse, require_choice, require_memory
from rhofast._estimators.smoother_arguments import (
    read_array,
    read_norm,
    read_structures,
    standardise,
)
from rhofast._results.smoothing import Smoothing
from rhofast._smoothers.arrays.denoise import STRUCTURES
from rhofast._smoothers.noise.treatment import Task, treat
from rhofast._smoothers.shrinkage import Smoother
from rhofast._threads import count_workers

_BYTES_PER_CELL = (160, 260)  # at most: for p = 2 with no cell missing, and otherwise


def smooth(
    y: ArrayLike,
    *,
    p: float = 2,
    structure: str | Sequence[str] = "auto",
    noise: float | Literal["correlated"] | None = None,
    contamination: Literal["auto"] | None = None,
    spacing: ArrayLike = 1.0,
    workers: int = 1,
) -> Smoothing:
    """Denoise an array, choosing its structure and bandwidths from the data.

    The candidates are sums of functions of linear indices, F(x) = Σ f_i(E_i x): assumption F of
    Goldenshluger and Lepski, whose rule chooses among them. A function of one index is estimated
    as accurately as a curve, however many dimensions the array has.

    Parameters
    ----------
    y : array_like, 1-D to 3-D
        A signal plus noise. NaN and masked cells are missing, and are filled in.
    p : float
        The norm of the loss, from 1 to infinity.
    structure : str or list of str
        "auto", or those to choose among: "constant", "isotropic", "anisotropic", "single index",
        "additive", "projection pursuit", "multi-index", in 3-D "mixed", and "local", which adapts
        to each place.
    noise : float or "correlated", optional
        By default the noise is taken to be independent from cell to cell, and is recognised as
        Gaussian, counts, growing with the signal, or heavy-tailed. A number is the deviation of
        white Gaussian noise. "correlated" learns the noise's spectrum.
    contamination : "auto", optional
        Flag spikes and hot pixels in `outliers`, and smooth without them. True peaks that are one
        cell wide are removed too.
    spacing : float or array_like
        The distance between cells along each axis. Cell i is at i * spacing.
    workers : int
        Threads for the local fits and the checks of the noise; -1 for every core. The
        result does not depend on it.

    Returns
    -------
    Smoothing
        The denoised array in `estimate`, with its `structure` and the `scale` of the noise.

    References
    ----------
    Goldenshluger and Lepski (2009), Structural adaptation via Lp-norm oracle inequalities.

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
    require_choice(contamination, "contamination", (None, "auto"))
    correlated = isinstance(noise, str)
    if correlated and noise != "correlated":
        raise ValueError(f"noise is {noise!r}; pass a deviation, 'correlated' or None.")
    array = read_array(y, 3)
    each = _BYTES_PER_CELL[p != 2 or bool(np.isnan(array).any())]
    require_memory(each * array.size, f"y of shape {array.shape}", "smooth it in parts")
    steps = np.full(array.ndim, spacing) if np.ndim(spacing) == 0 else spacing
    steps = finite_array(steps, "spacing", (array.ndim,), "axis of y")
    refuse(steps <= 0, "spacing", "nonpositive", "cells must be some distance apart")
    axes = [axis for axis, length in enumerate(array.shape) if length > 1]
    if correlated and 3 * np.count_nonzero(np.isnan(array)) > array.size:
        raise ValueError(
            "y has over a third of its cells missing, which hides the noise's spectrum; "
            "leave out noise='correlated'."
        )
    data = standardise(array.squeeze(), 0.0 if isinstance(noise, str) or noise is None else noise)
    given = None if correlated or noise is None else data.noise
    extents = (np.array(array.shape)[axes] - 1) * steps[axes]
    task = Task(extents, allowed, p, count_workers(workers))
    treated = treat(data.values, task, given, correlated, bool(contamination))
    fit, unit = treated.core, treated.unit
    smoother = fit.smoother
    estimate = (data.centre + data.unit * treated.estimate).reshape(array.shape)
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
        float(noise) if given is not None and noise else treated.deviation * data.unit,
        tuple(components),
        steps.copy(),
        array.copy(),
        local_share=fit.local_share,
        freedom=None if fit.freedom is None else fit.freedom.reshape(array.shape),
        noise_model=treated.noise_model,
        outliers=None if treated.outliers is None else treated.outliers.reshape(array.shape),
        signs_of=treated.signs_of,
    )


def _in_units(smoother: Smoother, extents: Floats) -> tuple[Floats, Floats]:
    """Return the unit directions and their bandwidths, for axes of the given lengths."""
    on_cube = np.concatenate([np.zeros((0, 3)), *smoother.structure.blocks])[:, 3 - len(extents) :]
    directions = on_cube * (extents.min() / extents)
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    largest = np.abs(directions).argmax(axis=1)
    directions *= np.sign(directions[np.arange(len(directions)), largest])[:, None]
    return directions + 0.0, np.abs(directions) @ extents / (np.pi * smoother.tuning.cutoffs)
