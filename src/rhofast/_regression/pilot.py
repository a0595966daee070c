"""The pilot: a high-breakdown fit that fixes the window in which the error laws compete."""

from math import ceil, log

import numpy as np

from rhofast._dispatch import core
from rhofast._regression import tuning
from rhofast._regression.design import Design
from rhofast._validation import Floats

_FLOOR = 2e-15  # in units of the spread of y


def s_estimate(rows: "core.Rows", design: Design) -> tuple[Floats, float]:
    """Return the coefficients and scale of a bisquare S-estimate.

    Starts are found on a small sample of the rows, and the best are refined on a larger one.
    """
    size = rows.n_params
    few = _at_most(rows, max(tuning.SEARCH_ROWS, 12 * size))
    # Random subsets seldom get every level of a factor right, but medians within the levels do,
    # given enough rows of the rarest.
    sparse = design.support < np.inf
    many = _at_most(rows, max(tuning.REFINE_ROWS, 40 * size, 40 * rows.n_rows / design.support))
    remoteness = few.remoteness()
    trust = 1 / (1 + remoteness)
    fits = _elemental_starts(few, remoteness)
    few.refine(fits, trust, _FLOOR, False, 1, 0.0)
    fits = _best(fits, tuning.N_REFINED)
    if not sparse:
        fits = np.concatenate([fits, _absolute_starts(few, remoteness, 4)])
    few.refine(fits, trust, _FLOOR, False, 6, 0.01)
    fits = _best(fits, 3, distinct=True)
    if many is not few:
        remoteness = many.remoteness()
        trust = 1 / (1 + remoteness)
    if sparse:
        fits = np.concatenate([fits, _absolute_starts(many, remoteness, 15)])
    if len(fits) > 1:
        many.refine(fits, trust, _FLOOR, False, 4, 0.01)
        fits = _best(fits, 1)
    many.refine(fits, trust, _FLOOR, False, 30, 0.01)
    return fits[0, :-1], float(fits[0, -1])


def _at_most(rows: "core.Rows", count: float) -> "core.Rows":
    return rows if rows.n_rows <= 1.25 * count else rows.sample(int(count))


def _best(fits: Floats, count: int, distinct: bool = False) -> Floats:
    """Return the fits with the least scales, or only those that are apart and have a chance."""
    fits = fits[fits[:, -1].argsort(kind="stable")[:count]] if not distinct else fits
    if not distinct:
        return fits
    order = fits[:, -1].argsort(kind="stable").tolist()
    scales = fits[:, -1].tolist()
    kept = order[:1]
    least = scales[order[0]]
    for index in order[1:]:
        if len(kept) == count or scales[index] > 1.5 * least:
            break
        gaps = fits[kept, :-1] - fits[index, :-1]
        if (gaps * gaps).sum(axis=1).min() > (0.5 * least) ** 2:
            kept.append(index)
    return fits[kept]


def _elemental_starts(rows: "core.Rows", remoteness: Floats) -> Floats:
    size = rows.n_params
    # Enough that one is clean with chance 0.999 when 45% of the rows are not. No affordable
    # number does that for wide designs, where the least-absolute starts take over.
    count = ceil(log(1e-3) / log(1 - max(0.55**size, 1e-6)))
    count = min(max(count, 16), tuning.MAX_SUBSETS, max(8, 2000 // size))
    fits = np.empty((count, size + 1))
    pool = remoteness.argsort(kind="stable")
    central = max((rows.n_rows + size + 1) // 2, min(rows.n_rows, 3 * size))
    rows.elemental_fits(pool[:central], 1, fits[: count // 2])
    rows.elemental_fits(pool, 2, fits[count // 2 :])
    return fits


def _absolute_starts(rows: "core.Rows", remoteness: Floats, n_steps: int) -> Floats:
    """Return least-absolute fits that discount rows of high leverage, mildly and sharply."""
    middle = np.partition(remoteness, rows.n_rows // 2)[rows.n_rows // 2] + 1e-12
    relative = middle / np.maximum(remoteness, middle)
    fits = np.zeros((2, rows.n_params + 1))
    rows.refine(fits[:1], relative, _FLOOR, True, n_steps, 0.01)
    rows.refine(fits[1:], np.where(relative < 1, 1e-3 * relative, 1), _FLOOR, True, n_steps, 0.01)
    return fits


def open_window(rows: "core.Rows", coefficients: Floats, scale: float) -> float:
    """Overwrite the response with the pilot's residuals, and fix the outlier density on them.

    Return a first guess at the share of outliers in the window.
    """
    rows.residuals(coefficients / scale, 1 / scale, 0, rows.data[-1])
    inner, middle, outer = tuning.WINDOW
    below = rows.count_below((-outer, -middle, -inner, inner, middle, outer))
    counts = [below[bin + 1] - below[bin] for bin in (0, 1, 3, 4)]
    core_density = 1 / (2 * outer)
    unit = (1 - 2 * inner * core_density) / (middle - inner) / (sum(counts) + 8)
    rows.set_window(inner, middle, outer, core_density, [unit * (count + 2) for count in counts])
    inside = max(1, below[5] - below[0])
    return min(0.4, max(sum(counts) - 0.003 * inside, 0.7) / inside)
