"""Read the families and observations of `fit`: exact, rounded, censored, truncated or angles."""

import warnings
from collections.abc import Mapping
from math import inf, pi, tau
from typing import Any

import numpy as np

from rhofast._data.censoring import outside, read_sides, read_truncation, require_within
from rhofast._data.rows import require_aligned
from rhofast._data.validation import Floats, real_array, refuse, require_between, require_finite
from rhofast._densities import tuning
from rhofast._densities.histogram import tied
from rhofast._densities.sample import (
    Sample,
    find_lattice,
    read_resolution,
    read_rows,
    read_values,
    read_weights,
    sort_intervals,
    sort_values,
)
from rhofast._dispatch import core
from rhofast.families._catalogue import UserFamily, find_family
from rhofast.families._scipy import CircularFamily, censored_intervals

_RARE = 3e-4  # a value with under this share of the rows is no heap, nor a rounded part of one
_RAYLEIGH = 5.0  # the limit of Rayleigh's test, which uniform angles exceed under 1% of the time


def read_arguments(
    family: Any, x: Any, censored: Any, truncation: Any, weights: Any, bounds: Any, fixed: Any
) -> tuple[list[core.DensityFamily], Sample]:
    require_aligned(x=x, weights=weights, censored=censored)
    partial = censored is not None or truncation is not None or censored_intervals(x) is not None
    if bounds is not None:
        if not callable(family) or hasattr(family, "cdf"):
            raise TypeError("bounds goes with a log density; to hold a parameter, pass fixed.")
        if partial:
            raise TypeError(
                "x is censored or truncated, which needs a cdf; pass a scipy.stats.rv_continuous."
            )
        values = real_array(x, "x", (1, 2))
        sample = _read_exact(values, weights) if values.ndim == 1 else read_rows(values, weights)
        return [UserFamily(family, bounds, sample.rows)], sample
    listed = family if isinstance(family, (list, tuple)) and family else [family]
    families = list(dict.fromkeys(map(find_family, listed)))
    if any(circular := [isinstance(one, CircularFamily) for one in families]):
        if not all(circular):
            raise ValueError("family mixes laws of angles with laws on the line; fit them apart.")
        if partial:
            raise ValueError(
                "x is censored or truncated, but angles have no order; pass 'vonmises_line'."
            )
        return families, _read_angles(x, weights, fixed if isinstance(fixed, Mapping) else {})
    window = read_truncation(truncation)
    ends = _read_intervals(x, censored, weights)
    if ends is None:
        sample = _read_exact(x, weights)
    else:
        sample = _tied_intervals(*ends, read_weights(weights, len(ends[0])))
    if truncation is None:
        return families, sample
    low, high = sample.intervals or (sample.x, sample.x)
    require_within(sample.by_row(sample.x, outside(low, high, window)), truncation)
    if any(one.discrete for one in families):  # the ends themselves can be observed
        window = float(np.ceil(window[0]) - 0.5), float(np.floor(window[1]) + 0.5)
    return families, sample._replace(truncation=window)


def _without_ties(sample: Sample) -> bool:
    """Return whether a long sample's few ties are chance. Near ties come with many exact ones."""
    long = len(sample.x) > tuning.EXACT_VALUES
    return bool(long and sample.weights.max() < _RARE * sample.total)


def _read_exact(x: Any, weights: Any) -> Sample:
    sample = read_values(x, weights)
    if _without_ties(sample):
        return sample
    merged = tied(sample.x, sample.total)
    if merged is sample.x or np.array_equal(merged, sample.x):
        return sample
    return sort_values(merged, np.array(sample.weights))._replace(observed=sample.observed)


def _read_intervals(x: Any, censored: Any, weights: Any) -> tuple[Floats, Floats] | None:
    """Return the ends of each row, or None if nothing says that any is censored."""
    if (ends := censored_intervals(x)) is not None:
        if censored is not None:
            raise ValueError("x is CensoredData, and censored is given too; pass only one.")
        kinds = np.array([ends[0] == ends[1], np.isinf(ends[0]), np.isinf(ends[1])])
        if weights is not None and (kinds != kinds[:, :1]).any():
            raise ValueError(
                "x is CensoredData, which reorders its rows, so weights cannot be matched to them; "
                "pass the values as x, with censored=, or repeat the rows."
            )
        return ends
    if censored is None:
        return None
    values = real_array(x, "x", (1,))
    require_finite(values, "x")
    sides = read_sides(censored, len(values))
    if not sides.any():
        return None
    return np.where(sides < 0, -inf, values), np.where(sides > 0, inf, values)


def _tied_intervals(low: Floats, high: Floats, weights: Floats | None) -> Sample:
    ends = np.array([low, high])
    finite = np.isfinite(ends)
    distinct, places = np.unique(ends[finite], return_inverse=True)
    ends[finite] = tied(distinct, len(low))[places]
    return sort_intervals(ends[0], ends[1], weights)


def _read_angles(x: Any, weights: Any, fixed: Mapping[str, float]) -> Sample:
    """Wrap the angles into the turn around their mean direction, or around a fixed `loc`."""
    wanted = "the size of a radian in the units of x"
    unit = require_between(fixed.get("scale", 1), "fixed['scale']", 1e-300, 1e300, wanted)
    sample = read_values(x, weights)
    resultant = sample.weights @ np.exp(1j * sample.x / unit)
    if np.ptp(sample.x) > 4 * tau * unit and abs(resultant) ** 2 < _RAYLEIGH * sample.total:
        warnings.warn(
            "x spans many turns and has no clear direction; if it is in degrees, pass "
            "fixed={'scale': 180 / pi}.",
            stacklevel=4,
        )
    centre = fixed.get("loc", unit * np.angle(resultant))
    centre = require_between(centre, "fixed['loc']", -1e300, 1e300, "an angle")
    angles = np.asarray(sample.observed, float)
    turns = np.floor((angles - centre + pi * unit) / (tau * unit))
    return _read_exact(angles - turns * (tau * unit), weights)


def row_counts(sample: Sample) -> Floats:
    """Return how many rows have each value. Only whole weights are repeats of a value."""
    if _without_ties(sample) or (sample.weights == np.rint(sample.weights)).all():
        return sample.weights
    places = (
        sample.observed.astype(np.intp)
        if sample.indexed
        else ((sample.x[1:] / 2 + sample.x[:-1] / 2).searchsorted(sample.observed))
    )
    return np.bincount(places, minlength=len(sample.x)).astype(float)


def read_step(sample: Sample, families: list[core.DensityFamily], resolution: Any) -> float:
    """Return the step to which the values were rounded, or 0."""
    step = None if resolution is None else read_resolution(resolution)
    if any(one.discrete for one in families):
        if sample.intervals is not None or step not in (None, 1):
            raise ValueError("a discrete family takes neither censored x nor a resolution.")
        if (fractional := sample.x != np.rint(sample.x)).any():
            remedy = "a discrete family needs whole numbers"
            refuse(sample.by_row(sample.x, fractional), "x", "fractional", remedy)
        return 1.0
    if (
        sample.intervals is not None
        and not np.isfinite(np.array(sample.intervals)).any(axis=1).all()
    ):
        raise ValueError(
            "x is all censored on one side, so no fit is best; pass some exact values."
        )
    if not sample.spread:
        raise ValueError("x is constant; a distribution needs at least two different values.")
    if isinstance(families[0], UserFamily):
        if step:
            raise ValueError("resolution needs a cdf; pass a scipy.stats.rv_continuous as family.")
        return 0.0
    return find_lattice(sample.exact()) if step is None else step


def in_cells(sample: Sample, step: float, discrete: bool) -> Sample:
    """Return the sample with each rounded value standing for its cell, where that can matter."""
    if discrete:
        cells = sample.x - 0.5, sample.x + 0.5
        return sample._replace(spread=max(sample.spread, 1.0), resolution=1.0, intervals=cells)
    if step < tuning.FINEST_CELL * sample.spread:
        return sample._replace(resolution=step) if sample.holes else sample
    return sample.rounded(step)
