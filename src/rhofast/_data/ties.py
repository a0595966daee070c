"""Make values equal that differ only by the rounding errors of arithmetic.

Closeness alone does not show that: timestamps share their first ten digits too. A run of close
values is a tie only if it has few distinct ones, and its neighbours are vastly further away.
"""

import numpy as np

from rhofast._data.validation import Floats, Indices

_CLOSE = 1e-8  # half the digits of a double; a difference of readings loses some of the rest
_VARIANTS = 64  # rounding makes two or three for each power of two that the readings span
_LAST_BITS = 16.0  # rounding errors that a few operations add up to
_BLUR = 0.01  # of a lattice's step: single precision leaves this on readings of five digits
_FEWEST_STEPS = 3  # equal gaps that show a lattice


def merge_near_ties(values: Floats) -> Floats:
    """Take rising values. Return them with each near tie made exact, or as they are if none is."""
    if len(values) < 2:
        return values
    with np.errstate(over="ignore", invalid="ignore"):
        gaps = np.diff(values)
        if not ((gaps > 0) & (gaps < _CLOSE * (values[-1] - values[0]))).any():
            return values
        first, last = np.hstack([_close_runs(values, gaps), _run_at_zero(values, gaps)])
        widths = values[last] - values[first]
        under = np.where(first > 0, gaps[first - 1], np.inf)
        above = np.where(last < len(gaps), gaps[last.clip(max=len(gaps) - 1)], np.inf)
        isolated = (widths > 0) & (widths < _CLOSE * np.minimum(under, above))
    if not isolated.any():
        return values
    first, last, widths = first[isolated], last[isolated], widths[isolated]
    rises = np.flatnonzero(gaps)
    few = rises.searchsorted(last) - rises.searchsorted(first) < _VARIANTS
    # A run of most rows may be the sample itself, seen from its outliers. It is a tie only if
    # rounding explains its width: that of its own values, or that which the other runs show.
    minor = few & (2 * (last - first + 1) <= len(values))
    signed = (values[first] > 0) | (values[last] < 0)
    ulps = np.spacing(np.abs(values[first])) * (last - first + 1 < len(values))
    errors = np.maximum(ulps, widths[minor & signed].max(initial=0))
    tied = minor | (few & (widths <= _LAST_BITS * errors))
    merged = values.copy()
    for start, end in zip(first[tied].tolist(), last[tied].tolist(), strict=True):
        at_zero = values[start] <= 0 <= values[end]
        merged[start : end + 1] = 0 if at_zero else values[(start + end) // 2]
    return merged


def merge_on_lattice(values: Floats) -> Floats:
    """Take the rising distinct values of a sample with many ties. Merge each lattice point's.

    Readings in single precision, or on a large offset, leave their differences with too few
    digits for `merge_near_ties`. Evenly spaced runs of a few values each still show them.
    """
    gaps = np.diff(values)
    ordered = np.sort(gaps)
    for leap in np.flatnonzero(ordered[:-1] < _BLUR * ordered[1:]).tolist():
        wide = ordered[leap + 1 :]
        n_steps = np.count_nonzero(wide < (1 + 4 * _BLUR) * wide[0])
        starts = np.flatnonzero(np.append(True, gaps >= wide[0]))
        sizes = np.diff(starts, append=len(values))
        widths = values[starts + sizes - 1] - values[starts]
        if (
            n_steps >= max(_FEWEST_STEPS, len(wide) / 4)
            and np.count_nonzero(widths) >= _FEWEST_STEPS
            and sizes.max() <= _VARIANTS
            and widths.max() < 4 * _BLUR * wide[0]
        ):
            return values[starts + sizes // 2].repeat(sizes)
    return values


def _close_runs(values: Floats, gaps: Floats) -> Indices:
    """Return the first and last places of each run of values that share their leading digits."""
    close = gaps <= _CLOSE * np.abs(values[1:])
    return np.flatnonzero(np.diff(close, prepend=False, append=False)).reshape(-1, 2).T


def _run_at_zero(values: Floats, gaps: Floats) -> Indices:
    """Return the run about zero, where no digits are shared, that ends at a leap in magnitude.

    It must reach zero. Tiny values of one sign are what a law with a pole there gives.
    """
    distinct = values[np.append(True, gaps > 0)] if not gaps.all() else values
    zero = int(distinct.searchsorted(0))
    sizes = np.sort(np.abs(distinct[max(zero - _VARIANTS, 0) : zero + _VARIANTS]))
    leaps = sizes[:-1][(sizes[:-1] > 0) & (sizes[:-1] < _CLOSE * sizes[1:])][:1]
    first, last = values.searchsorted(-leaps), values.searchsorted(leaps, "right") - 1
    return np.array([first, last])[:, (values[first] <= 0) & (values[last] >= 0)]
