"""What the residuals of a fitted law say: which rows are outliers, and where their median is."""

from math import sqrt

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import tuning
from rhofast._engine.design import Design
from rhofast._engine.ladder import Candidate
from rhofast._threads import spans
from rhofast.families import Student

BLOCK_ROWS = 32768  # rows at a time, which bounds the memory of temporary arrays


def residuals(rows: "core.Rows", coefficients: Floats) -> Floats:
    out = np.empty(rows.n_rows)
    rows.residuals(coefficients, 1.0, 0, out)
    return out


def row_terms(rows: "core.Rows", fit: Candidate, robust: bool, span: slice) -> Floats:
    """Return, for some rows, the chance of being no outlier, the score and the curvature."""
    out = np.empty((4, span.stop - span.start))
    rows.terms(fit.rung.kernel, core.MIXTURE if robust else core.PLAIN, fit.theta, span.start, out)
    return out[1:]


def _standardised(rows: "core.Rows", fit: Candidate, span: slice) -> Floats:
    out = np.empty(span.stop - span.start)
    rows.residuals(fit.theta, fit.theta[-2], span.start, out)
    return out


def flag_outliers(rows: "core.Rows", fit: Candidate) -> Flags:
    """Flag the rows that the law cannot explain.

    No tail counts as lighter than Student's on the residual degrees of freedom, since an edge
    or a scale is only estimated.
    """
    step = fit.rung
    lightest = Student(min(max(rows.n_rows - rows.n_params, 1), 1e6))
    found = []
    for span in spans(rows.n_rows, BLOCK_ROWS):
        z = _standardised(rows, fit, span)
        far = (np.abs(z - step.location) > 2.2 * step.width).nonzero()[0]
        found.append((far + span.start, z[far]))
    index, z = map(np.concatenate, zip(*found, strict=True))
    chances, doubtful = np.zeros(len(z)), np.ones(len(z), bool)
    if len(z) > 1000:  # spare the rows that are flagged whatever their rank
        sure = max(tuning.FALSE_DISCOVERY_RATE / 4 / rows.n_rows, 1e-13)
        low, high = step.law.ppf([sure, 1 - sure])
        reach = -step.width * lightest.ppf(sure)
        doubtful = (z > min(low, step.location - reach)) & (z < max(high, step.location + reach))
    below = step.law.cdf(z[doubtful])
    floor = lightest.cdf(-np.abs(z[doubtful] - step.location) / step.width)
    chances[doubtful] = 2 * np.maximum(np.minimum(below, 1 - below), floor)
    return discoveries(index, chances, rows.n_rows)


def discoveries(index: Indices, chances: Floats, n_rows: int) -> Flags:
    """Apply Benjamini and Hochberg's rule to the p-values of the only rows that could pass it."""
    flags, order = np.zeros(n_rows, bool), np.sort(chances)
    limits = tuning.FALSE_DISCOVERY_RATE / n_rows * np.arange(1, len(order) + 1)
    passed = (order <= limits).nonzero()[0]
    if len(passed):
        flags[index[chances <= order[passed[-1]]]] = True
    return flags


def is_lopsided(rows: "core.Rows", fit: Candidate, lattice: float) -> bool:
    """Return whether a sign test rejects that a symmetric law is centred on the errors' median."""
    balance = count = 0.0
    for span in spans(rows.n_rows, BLOCK_ROWS):
        share = row_terms(rows, fit, True, span)[0]
        z = _standardised(rows, fit, span)
        if lattice:
            z += lattice * fit.theta[-2] * _dither(span)
        balance += share @ np.sign(z)
        count += share.sum()
    # A regular fit balances the signs in part by itself. One with an edge does not, and it has
    # far more precision to lose.
    return abs(balance) > (4.5 if fit.rung.sharpness else 2.8) * sqrt(count)


def _dither(span: slice) -> Floats:
    """Return a place in (-1/2, 1/2) for each row, spread evenly."""
    turns = np.arange(span.start, span.stop) * 0.6180339887498949
    return turns - np.rint(turns)


def unrounded(design: Design, rows: "core.Rows", coefficients: Floats, lattice: float) -> Floats:
    """Return the unweighted residuals, with rounded values spread evenly over their cells."""
    values = residuals(rows, coefficients)
    if design.root_weights is not None:
        values /= design.root_weights
    for span in spans(len(values), BLOCK_ROWS) if lattice else ():
        values[span] += lattice * _dither(span)
    return values


def median_residual(
    design: Design, rows: "core.Rows", fit: Candidate, kept: Flags, lattice: float
) -> float:
    count, values = max(int(kept.sum()), 1), unrounded(design, rows, fit.coefficients, lattice)
    np.putmask(values, ~kept, np.inf)  # moves the outliers past the median, without a copy
    middle = [(count - 1) // 2, count // 2]
    values.partition(middle)
    return float(values[middle].mean()) if kept.any() else 0.0


def is_tilted(rows: "core.Rows", fit: Candidate, kept: Flags, shift: float, side: float) -> bool:
    """Return whether X predicts how far skewed residuals reach on their long side."""
    count, coefficients = max(int(kept.sum()), 1), fit.coefficients
    coefficients[0] += shift
    values = residuals(rows, coefficients)
    values.clip(min(0, 4 * side), max(0, 4 * side), out=values)
    values -= values.sum(where=kept) / count
    values *= kept
    # A standardised score's projection on the design is chi-squared; this is about its 0.995
    # quantile.
    n_slopes = rows.n_params - 1
    limit = n_slopes + 3.6 * sqrt(n_slopes) + 3.6
    return rows.explained(values) * count > limit * values.dot(values)
