"""Signs that a model is wrong. They are reported as such, and never taken for outliers."""

from math import exp

import numpy as np

from rhofast._data.validation import Floats
from rhofast._engine.design import design_block, symmetric_inverse
from rhofast._engine.objective import BLOCK_ROWS, Fit, predictor


def bend_p_value(fit: Fit, coefficients: Floats) -> float:
    """Test whether the scores bend with the linear predictor, by its square and its cube.

    This is Ramsey's RESET as a score test, with a variance that needs no law.
    """
    rows = fit.rows.sample(BLOCK_ROWS)
    _, shares, scores, _ = fit._replace(rows=rows).terms(4, slice(0, rows.n_rows))
    eta, design = predictor(rows, coefficients), design_block(rows, slice(None))
    low, middle, high = np.quantile(eta, [0.1, 0.5, 0.9])
    if not high > low or not scores.any():
        return 1.0
    eta = np.tanh((eta - middle) / (high - low))
    features, weighted = np.array([eta**2, eta**3]), design * shares
    features -= features @ weighted.T @ symmetric_inverse(weighted @ design.T) @ design
    parts = features * (scores / np.abs(scores).max())
    totals = parts.sum(axis=1)
    # The ridge silences a feature that the design spans, as it does with a single factor.
    return exp(-totals @ np.linalg.solve(parts @ parts.T + 1e-9 * np.eye(2), totals) / 2)
