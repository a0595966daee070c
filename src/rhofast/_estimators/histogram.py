"""`histogram`: check the arguments, and choose the bins."""

from math import isfinite
from typing import Any

import numpy as np

from rhofast._data.censoring import outside, read_sides, read_truncation, require_within
from rhofast._data.rows import require_aligned
from rhofast._data.validation import (
    ANY_SHAPE,
    Flags,
    Floats,
    finite_array,
    real_array,
    require_choice,
    require_finite,
    weight_array,
)
from rhofast._densities.censored_histogram import censored_bins
from rhofast._densities.histogram import choose_bins
from rhofast._densities.partitions import NO_LIMITS, Ends
from rhofast._densities.sample import read_resolution
from rhofast._results.histogram import Histogram
from rhofast.families._scipy import censored_intervals


def histogram(
    x: Any,
    bins: str = "auto",
    range: tuple[float, float] | None = None,
    density: bool = True,
    weights: Any = None,
    *,
    resolution: float | None = None,
    censored: Any = None,
    truncation: tuple[float, float] | None = None,
) -> Histogram:
    """Return a histogram's density and edges, with bins chosen from the data.

    On a fixed partition the ordinary histogram is the ρ-estimator (proposition 23 of Baraud,
    Birgé and Sart). Regular and irregular partitions compete by their equation (76). The bins
    may differ in width, and a far value gets one of its own.

    Parameters
    ----------
    x : array_like or scipy.stats.CensoredData
        The sample, which is flattened.
    bins : "auto"
        Only there so that a call written for `numpy.histogram` works.
    range : (float, float), optional
        The outer edges. Values beyond them, and NaN, are left out.
    density : bool
        False returns the counts instead.
    weights : array_like, optional
        Whole numbers are counts. Any others are relative.
    resolution : float, optional
        The step to which x was rounded, or 0 for none. By default it is detected.
    censored : array_like, optional
        -1, 0 or 1 for each value: the true one is below, at or above it. The heights are then
        Kaplan and Meier's, and leave out the mass that lies beyond every value.
    truncation : (float, float), optional
        Values outside (low, high) could not have been observed. A finite end is an outer edge.

    Returns
    -------
    tuple
        The heights and the edges. Its attribute `atoms` maps each value that has a mass of its
        own to that mass.

    References
    ----------
    Baraud, Birgé and Sart (2017), A new method for estimation and model selection: ρ-estimation.

    Examples
    --------
    >>> import numpy as np, rhofast
    >>> x = np.random.default_rng(1).uniform(2, 4, 1000)
    >>> [part.round(2).tolist() for part in rhofast.histogram(x)]
    [[0.5], [2.0, 4.0]]
    """
    require_choice(bins, "bins", ("auto",))
    step = None if resolution is None else read_resolution(resolution)
    window, bounds = _read_range(range), read_truncation(truncation)
    limits = max(window[0], bounds[0]), min(window[1], bounds[1])
    if not limits[0] < limits[1]:
        raise ValueError(f"range {range!r} is outside truncation {truncation!r}; widen one.")
    if weights is not None and censored_intervals(x) is not None:
        raise ValueError(
            "x is CensoredData, which reorders its rows, so weights cannot be matched to them; "
            "pass the values as x, with censored=."
        )
    require_aligned(x=x, weights=weights, censored=censored)
    low, high = _read_rows(x, censored, window)
    kept, counts = _read_weights(weights, low)
    if kept is not None:
        low, high = low[kept], high[kept]
    is_censored = low is not high and bool((low != high).any())
    if truncation is not None:
        require_within(outside(low, high, bounds), truncation)
    if is_censored:
        counts = np.ones(len(low)) if counts is None else counts
        (edges, totals, atoms), beyond = censored_bins(low, high, counts, step, window, bounds)
    else:
        if range is not None:
            inside = (window[0] <= low) & (low <= window[1])
            low, counts = low[inside], None if counts is None else counts[inside]
        if not len(low):
            where = "" if range is None else " within range"
            raise ValueError(f"x is empty{where}; pass some observations.")
        (edges, totals, atoms), beyond = choose_bins(low, counts, step, limits), 0.0
    whole = float(totals.sum()) + beyond
    if density:
        totals = totals / whole / (edges[1:] - edges[:-1])
    elif weights is None and not is_censored:
        totals = totals.astype(np.intp)
    return Histogram((totals, edges), {atom: mass / whole for atom, mass in atoms.items()})


def _read_range(range: Any) -> Ends:
    if range is None:
        return NO_LIMITS
    low, high = finite_array(range, "range", (2,), "end").tolist()
    if not low < high:
        raise ValueError(f"range is {range!r}; pass (low, high) with low < high.")
    return low, high


def _read_rows(x: Any, censored: Any, window: Ends) -> tuple[Floats, Floats]:
    """Return the ends of each row's interval. They are equal for a value, and NaN if it is none."""
    if (ends := censored_intervals(x)) is not None:
        if censored is not None:
            raise ValueError("x is CensoredData, and censored is given too; pass only one.")
        return ends
    values = real_array(x, "x", ANY_SHAPE).ravel()
    if isfinite(window[0]):  # as in NumPy, what is not finite is outside any range
        values = np.where(np.isfinite(values), values, np.nan)
    else:
        require_finite(values, "x")
    if censored is None:
        return values, values
    sides = np.where(np.isnan(values), 0, read_sides(censored, len(values)))
    return np.where(sides < 0, -np.inf, values), np.where(sides > 0, np.inf, values)


def _read_weights(weights: Any, low: Floats) -> tuple[Flags | None, Floats | None]:
    """Return the rows that count, or None if all do, and their weights."""
    missing = np.isnan(low)
    if weights is None:
        return ~missing if missing.any() else None, None
    flat = real_array(weights, "weights", ANY_SHAPE).ravel()
    if flat.shape == missing.shape:
        flat = np.where(missing, 0, flat)
    counts = weight_array(flat, "weights", len(low), "observation")
    return counts > 0, counts[counts > 0]
