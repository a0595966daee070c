"""The pilot: a high-breakdown fit that fixes the window in which the error laws compete."""

from math import ceil, dist, log
from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import Design, far_weights
from rhofast._engine.residuals import residuals

_FLOOR = 2e-15  # in units of the spread of y


class Pilot(NamedTuple):
    coefficients: Floats
    scale: float
    sample: "core.Rows"  # the rows that it was refined on
    medians: Floats | None  # least-absolute fits, for a design with sparse columns

    def polish(self, rows: "core.Rows", design: Design, scale: float, n_steps: int) -> Floats:
        """Return the bisquare M-estimate next to the S-estimate, for a corrected scale."""
        reach = tuning.PILOT_REACH * scale
        best = self.coefficients.copy()
        rows.bisquare_steps(best, reach, n_steps, self.sample)
        if self.medians is None:
            return best
        # An S-estimate may fit one wild row of a small group sooner than two sound ones. Take a
        # median fit that rejects fewer rows, provided that only its groups differ.
        choices = [best]
        for other in self.medians:
            rows.bisquare_steps(other, reach, n_steps, self.sample)
            gap = np.delete(other - best, design.sparse)[design.intercept :]
            if gap @ gap < (0.3 * scale) ** 2:
                choices.append(other)
        return min(choices, key=lambda fit: np.count_nonzero(abs(residuals(rows, fit)) > reach))


def s_estimate(rows: "core.Rows", design: Design) -> Pilot:
    """Find starts on a small sample of the rows, and refine the best on a larger one."""
    size = rows.n_params
    few = _at_most(rows, max(tuning.SEARCH_ROWS, 12 * size))
    # Random subsets seldom get every level of a factor right, but medians within the levels do,
    # given enough rows of the rarest.
    sparse = design.support < np.inf
    many = _at_most(rows, max(tuning.REFINE_ROWS, 40 * size, 40 * rows.n_rows / design.support))
    remoteness = few.remoteness()
    if design.correlated and 3 < size <= tuning.MOST_AXES:
        remoteness += _remoteness_on_axes(few, remoteness)
    trust = 1 / (1 + remoteness)
    fits = _elemental_starts(few, remoteness)
    if size > 6:  # where a step costs far more than a scale
        few.refine(fits, trust, _FLOOR, False, 0, 0.0)
        fits = _best(fits, 8)
    few.refine(fits, trust, _FLOOR, False, 1, 0.0)
    fits = _best(fits, tuning.N_REFINED)
    if not sparse:
        fits = np.concatenate([fits, _absolute_starts(few, remoteness, 3)])
    few.refine(fits, trust, _FLOOR, False, 4, 0.02)
    fits = _distinct(fits, 3)
    if many is not few or sparse:
        remoteness = many.remoteness()
        trust = 1 / (1 + remoteness)
    medians = None
    if sparse:
        medians = _absolute_starts(many, remoteness, 20)
        fits, medians = np.concatenate([fits, medians]), medians[:, :-1]
    if len(fits) > 1:
        many.refine(fits, trust, _FLOOR, False, 4, 0.02)
        fits = _best(fits, 1)
    many.refine(fits, trust, _FLOOR, False, 30, 0.02)
    return Pilot(fits[0, :-1], float(fits[0, -1]), many, medians)


def median_fit(rows: "core.Rows") -> Floats:
    """Return a least-absolute fit that discounts rows of high leverage."""
    few = _at_most(rows, max(20_000, 40 * rows.n_params))
    return _absolute_starts(few, few.remoteness(), 10)[0, :-1]


def least_squares(rows: "core.Rows", trusted: Flags) -> Pilot:
    """Return a pilot for a small table whose outliers are known already."""
    table = np.vstack([np.ones((rows.n_implicit, rows.n_rows)), rows.data])[:, trusted]
    coefficients = np.linalg.lstsq(table[:-1].T, table[-1], rcond=None)[0]
    misfit = table[-1] - coefficients @ table[:-1]
    scale = np.hypot.reduce(misfit) / max(len(misfit) - rows.n_params, 1) ** 0.5
    scale = max(scale, np.abs(misfit).max() / 6)  # so that the window holds them all
    return Pilot(coefficients, float(scale) * shrinkage(rows), rows, None)


def shrinkage(rows: "core.Rows") -> float:
    """Return how far fitting many coefficients shrinks an S-scale, beyond what n - p allows for.

    The factor is that of Maronna and Yohai (2010), without its small-sample term.
    """
    return 1 - min(1.29 * rows.n_params / rows.n_rows, 0.6)


def _at_most(rows: "core.Rows", count: float) -> "core.Rows":
    if rows.n_rows > 1.25 * count:
        return rows.sample(int(count))
    return rows.sample(rows.n_rows) if rows.streamed else rows


def _remoteness_on_axes(rows: "core.Rows", remoteness: Floats) -> Floats:
    """Return a robust distance along the principal axes, after Maronna and Zamar (2002).

    It finds rows that break the correlation of the columns while within the range of each.
    """
    columns = rows.data[:-1]
    shrunk = columns * np.sqrt(far_weights(remoteness))
    shrunk -= shrunk.mean(axis=1, keepdims=True)
    scores = np.linalg.eigh(shrunk @ shrunk.T)[1].T @ columns
    middle = rows.n_rows // 2
    scores -= np.sort(scores)[:, middle, None]
    scores *= scores
    return (scores / (np.sort(scores)[:, middle, None] + 1e-6)).mean(axis=0)


def _best(fits: Floats, count: int) -> Floats:
    return fits.take(fits[:, -1].argsort(kind="stable")[:count], axis=0)


def _distinct(fits: Floats, count: int) -> Floats:
    """Return the best fits that have a chance and lie a scale apart."""
    ranked = sorted(fits.tolist(), key=lambda fit: fit[-1])
    least, kept = ranked[0][-1], ranked[:1]
    for fit in ranked[1:]:
        if fit[-1] < 1.5 * least and all(dist(fit, other) > least for other in kept):
            kept.append(fit)
    return np.array(kept[:count])


def _elemental_starts(rows: "core.Rows", remoteness: Floats) -> Floats:
    size = rows.n_params
    # Enough that one is clean with chance 0.999 when 45% of the rows are not. No affordable
    # number does that for wide designs, where the least-absolute starts take over.
    count = ceil(log(1e-3) / log(1 - max(0.55**size, 1e-6)))
    count = min(max(count, 16), tuning.MAX_SUBSETS, max(8, 1200 // size))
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
    rows.refine(fits[:1], np.minimum(4 * relative, 1), _FLOOR, True, n_steps, 0.01)
    rows.refine(fits[1:], np.where(relative < 1, 1e-3 * relative, 1), _FLOOR, True, n_steps, 0.01)
    return fits
