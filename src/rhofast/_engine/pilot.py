"""The pilot: a rough fit that many gross errors cannot move, for the screen to judge by."""

from math import ceil, dist, log

import numpy as np

from rhofast._data.validation import Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import Design, far_weights
from rhofast._engine.objective import residuals

_FLOOR = 2e-15  # in units of the spread of y
_MOST_SUBSETS = 120
_MOST_AXES = 1000  # past which LAPACK's principal axes would hold off Ctrl-C for seconds
_STILL = 0.02  # scales: a step this short ends a descent


def sample_for(rows: core.Rows, design: Design, least: int) -> Indices:
    """Return at least so many rows, with enough for each coefficient and of the rarest level."""
    count = max(least, tuning.ROWS_EACH * max(rows.n_params, rows.n_rows / design.support))
    return rows.spread(count)


def s_estimate(sample: core.Rows, design: Design) -> tuple[Floats, float]:
    """Return the bisquare S-estimate and its scale. Its starts compete on a few of the rows."""
    size = sample.n_params
    few = sample.sample(max(tuning.SEARCH_ROWS, 12 * size))
    remoteness = few.remoteness()
    if design.correlated and 3 < size <= _MOST_AXES:
        remoteness += _remoteness_on_axes(few, remoteness)
    trust = 1 / (1 + remoteness)
    fits = _elemental_starts(few, remoteness)
    for n_steps, n_kept in ((0, 8), (1, 3))[size <= 6 :]:  # a wide step costs far more than a scale
        few.refine(fits, trust, _FLOOR, False, n_steps, 0.0)
        fits = fits.take(fits[:, -1].argsort(kind="stable")[:n_kept], axis=0)
    fits = np.concatenate([fits, _absolute_starts(few, remoteness, 3)])
    few.refine(fits, trust, _FLOOR, False, 4, _STILL)
    fits = _distinct(fits)
    if few.n_rows < sample.n_rows:
        remoteness = sample.remoteness()
        trust = 1 / (1 + remoteness)
    if len(design.sparse):  # random subsets seldom get every level of a factor right
        fits = np.concatenate([fits, _absolute_starts(sample, remoteness, 20)])
    if len(fits) > 1:
        sample.refine(fits, trust, _FLOOR, False, 4, _STILL)
        fits = fits[[fits[:, -1].argmin()]]
    sample.refine(fits, trust, _FLOOR, False, 30, _STILL)
    # Many coefficients shrink an S-scale beyond what n - p allows for: Maronna and Yohai (2010).
    coefficients, scale = fits[0, :-1], fits[0, -1] / (1 - min(1.29 * size / sample.n_rows, 0.6))
    if len(design.sparse) and fits[0, -1] > design.rounding(coefficients):
        # An S-estimate may fit one wild row of a small group sooner than two sound ones.
        levels = sample.with_columns(sample.data[design.sparse - sample.n_implicit])
        shifts = np.zeros((1, levels.n_params + 1))
        levels = levels.with_response(residuals(sample, coefficients))
        levels.refine(shifts, trust, _FLOOR, True, 20, 0.0)
        coefficients[[*range(sample.n_implicit), *design.sparse]] += shifts[0, :-1]
    return coefficients, float(scale)


def median_fit(sample: core.Rows) -> Floats:
    """Return a rough least-absolute fit that discounts rows of high leverage."""
    return _absolute_starts(sample, sample.remoteness(), 10, 1)[0, :-1]


def _remoteness_on_axes(rows: core.Rows, remoteness: Floats) -> Floats:
    """Return a robust distance along the principal axes, after Maronna and Zamar (2002).

    It finds rows that break the correlation of the columns while within the range of each.
    """
    shrunk = rows.data * np.sqrt(far_weights(remoteness))
    shrunk -= shrunk.mean(axis=1, keepdims=True)
    scores = np.linalg.eigh(shrunk @ shrunk.T)[1].T @ rows.data
    middle = rows.n_rows // 2
    scores -= np.sort(scores)[:, middle, None]
    scores *= scores
    return (scores / (np.sort(scores)[:, middle, None] + 1e-6)).mean(axis=0)


def _distinct(fits: Floats) -> Floats:
    """Return the fits that have a chance and lie a scale apart."""
    ranked = sorted(fits.tolist(), key=lambda fit: fit[-1])
    least, kept = ranked[0][-1], ranked[:1]
    for fit in ranked[1:]:
        if fit[-1] < 1.5 * least and all(dist(fit, other) > least for other in kept):
            kept.append(fit)
    return np.array(kept)


def _elemental_starts(rows: core.Rows, remoteness: Floats) -> Floats:
    """Return exact fits through random rows: half from the central ones, and half from all."""
    size = rows.n_params
    # Enough that one is clean with chance 0.999 when 45% of the rows are not. No affordable
    # number does that for wide designs, where the least-absolute starts take over.
    count = ceil(log(1e-3) / log(1 - 0.55 ** min(size, 20)))
    count = min(max(count, 16), _MOST_SUBSETS, max(8, 10 * _MOST_SUBSETS // size))
    fits = np.empty((count, size + 1))
    pool = remoteness.argsort(kind="stable")
    central = max((rows.n_rows + size + 1) // 2, min(rows.n_rows, 3 * size))
    rows.elemental_fits(pool[:central], 1, fits[: count // 2])
    rows.elemental_fits(pool, 2, fits[count // 2 :])
    return fits


def _absolute_starts(rows: core.Rows, remoteness: Floats, n_steps: int, count: int = 2) -> Floats:
    """Return least-absolute fits that discount rows of high leverage: mildly, then sharply."""
    middle = np.partition(remoteness, rows.n_rows // 2)[rows.n_rows // 2] + 1e-12
    relative = middle / np.maximum(remoteness, middle)
    fits = np.zeros((count, rows.n_params + 1))
    for k in range(count):
        trust = np.where(relative < 1, 1e-3 * relative, 1) if k else np.minimum(4 * relative, 1)
        rows.refine(fits[k : k + 1], trust, _FLOOR, True, n_steps, _STILL / 2)
    return fits
