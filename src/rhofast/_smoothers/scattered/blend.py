"""Add what smooth terms miss: steps, narrow peaks and interactions of many columns.

One forest is grown on y and one on the model's residuals. They are stacked with the model (Breiman,
1996), by least squares on what each predicts for rows that it has not seen. Where the model is
right they gain nothing there, and are left out.
"""

import numpy as np
lazy from scipy.optimize import lsq_linear

from rhofast._data.validation import Floats
from rhofast._smoothers.scattered import tuning
from rhofast._smoothers.scattered.forest import Grower
from rhofast._smoothers.scattered.model import Model
from rhofast._smoothers.scattered.surface import Surface


def _shares(moves: Floats, errors: Floats) -> tuple[Floats, float]:
    """Return the shares of some moves, from 0 to 1, that best undo the errors, and their gain in
    score."""
    unit = np.linalg.norm(errors) + 1e-300
    found = lsq_linear(moves.T / unit, errors / unit, (0, 1), "bvls")
    return found.x, len(errors) * (1 - 2 * found.cost)


def blended(model: Model) -> Surface:
    """Return the model's surface, with forests if they predict better together."""
    surface, points = Surface.of(model), model.points
    rows = np.flatnonzero(points.weights > 1e-3 * points.weights.mean())[: tuning.FOREST_ROWS]
    if len(rows) < tuning.LEAST_FOREST_ROWS or model.variance <= points.least_variance:
        return surface
    columns, y, weights = points.columns.take(rows, 1), points.y[rows], points.weights[rows]
    leverages = np.minimum(weights * surface.variances(columns), tuning.MOST_LEVERAGE)
    errors, roots = model.residuals[rows] / (1 - leverages), np.sqrt(weights)
    whole, rest = Grower(columns, y, weights), Grower(columns, errors, weights)
    for n_rounds in tuning.ROUNDS:
        whole.grow(n_rounds)
        rest.grow(n_rounds)
        moves = np.array([whole.held_out - (y - errors), rest.held_out])
        shares, gain = _shares(moves * roots, errors * roots)
        if gain < tuning.BLEND_EVIDENCE:
            return surface
    pairs = zip((whole, rest), shares.tolist(), strict=True)
    forests = tuple(grower.forest(share) for grower, share in pairs if share)
    return surface._replace(share=1 - shares[0], forests=forests)
