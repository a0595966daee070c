"""The pilot: a rough fit that many gross errors cannot move, for the screen to judge by."""

import numpy as np

from rhofast._data.validation import Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import Design
from rhofast._engine.objective import residuals

_MOST_AXES = 1000  # past which LAPACK's principal axes would hold off Ctrl-C for seconds


def sample_for(rows: core.Rows, design: Design, least: int) -> Indices:
    """Return at least so many rows, with enough for each coefficient and of the rarest level."""
    count = max(least, tuning.ROWS_EACH * max(rows.n_params, rows.n_rows / design.support))
    return rows.spread(count)


def _is_wide(sample: core.Rows) -> bool:
    """Return whether random subsets are seldom clean, and factoring costs many passes."""
    return sample.n_params > tuning.WIDE_PILOT


def s_estimate(sample: core.Rows, design: Design) -> tuple[Floats, float]:
    """Return the bisquare S-estimate and its scale. Its starts compete on a few of the rows."""
    size, sparse = sample.n_params, len(design.sparse) > 0
    few = sample.sample(max(tuning.SEARCH_ROWS, tuning.SEARCH_ROWS_EACH * size))
    sample = few if few.n_rows == sample.n_rows else sample  # so that their rows are in one order
    remoteness = few.remoteness()
    if design.correlated and 3 < size <= _MOST_AXES:
        remoteness += _remoteness_on_axes(few, remoteness)
    # Only an exact step moves the dummy of a group whose rows have all lost their weight.
    fit = core.s_search(sample, few, remoteness, sparse, _is_wide(sample) and not sparse)
    coefficients, scale = fit[:-1], float(fit[-1])
    if sparse and scale > design.rounding(coefficients):
        # In a small group, an S-estimate may fit one outlier exactly and reject two sound rows. So
        # the groups' coefficients are fitted again.
        levels = sample.with_columns(sample.data[design.sparse - sample.n_implicit])
        shifts = np.zeros(levels.n_params + 1)
        levels = levels.with_response(residuals(sample, coefficients))
        remoteness = remoteness if few.n_rows == sample.n_rows else sample.remoteness()
        core.refine_fit(levels, shifts, remoteness, True, 20, 0.0)
        coefficients[[*range(sample.n_implicit), *design.sparse]] += shifts[:-1]
    # Many coefficients shrink an S-scale beyond what n - p allows for: Maronna and Yohai (2010).
    return coefficients, scale / (1 - min(1.29 * size / sample.n_rows, 0.6))


def median_fit(sample: core.Rows) -> Floats:
    """Return a rough least-absolute fit that discounts rows of high leverage."""
    return core.absolute_fit(sample, sample.remoteness(), 10, _is_wide(sample))[:-1]


def _remoteness_on_axes(rows: core.Rows, remoteness: Floats) -> Floats:
    """Return a robust distance along the principal axes, after Maronna and Zamar (2002).

    It finds rows that break the correlation of the columns while within the range of each.
    """
    if rows.typical is None or not rows.n_implicit:
        scatter = core.shrunk_scatter(rows, remoteness)
    else:
        means = rows.typical[0, 1:]
        scatter = rows.typical[1:, 1:] - np.outer(means, means / rows.typical[0, 0])
    axes = np.linalg.eigh(scatter, "U")[1]
    return core.outlyingness(axes.T @ rows.data, tuning.SEARCH_ROWS)
