"""Add what smooth terms miss: steps, narrow peaks and interactions of many columns.

One forest is grown on y and one on the model's residuals. They are stacked with the model (Breiman,
1996), by least squares on what each predicts for rows that it has not seen. Where the model is
right they gain nothing there, and are left out.
"""

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._smoothers.bounded import bounded_least_squares
from rhofast._smoothers.scattered import tuning
from rhofast._smoothers.scattered.forest import Grower
from rhofast._smoothers.scattered.model import SumOfTerms
from rhofast._smoothers.scattered.surface import FittedSurface


def _shares(moves: Floats, errors: Floats) -> tuple[Floats, float]:
    """Return the shares of some moves, from 0 to 1, that best undo the errors, and their gain in
    score."""
    unit = np.linalg.norm(errors) + 1e-300
    shares = bounded_least_squares(moves.T / unit, errors / unit, 1.0)
    return shares, len(errors) * (1 - float(np.linalg.norm((errors - shares @ moves) / unit)) ** 2)


def misfits(model: SumOfTerms, flags: Flags) -> Flags:
    """Return the flagged rows that only the smooth terms miss, and so are no gross errors.

    Their y is in the range of the sound rows', and trees that have not seen them predict it.
    """
    points, sound = model.points, model.points.y[~flags]
    found = flags & (sound.min() <= points.y) & (points.y <= sound.max())
    found[tuning.FOREST_ROWS :] = False
    rows = np.flatnonzero(found | ~flags)[: tuning.FOREST_ROWS]
    if found.any():
        grower = Grower(
            points.columns.take(rows, 1), points.y[rows], np.ones(len(rows)), points.workers
        )
        grower.grow(tuning.ROUNDS[0])
        left = np.abs(points.y[rows] - grower.held_out)
        found[rows] &= left < tuning.UNEXPLAINED * np.abs(model.residuals[rows])
    return found


def blended(model: SumOfTerms, weights: Floats) -> FittedSurface:
    """Return the model's surface, with forests if they predict better together.

    The weights should not hold a fitted variance, which takes the model's misfit for noise.
    """
    surface, points = FittedSurface.of(model), model.points
    rows = np.flatnonzero(weights)[: tuning.FOREST_ROWS]
    if len(rows) < tuning.LEAST_FOREST_ROWS:
        return surface
    columns, y, weights = points.columns.take(rows, 1), points.y[rows], weights[rows]
    leverages = np.minimum(points.weights[rows] * surface.variances(columns), tuning.MOST_LEVERAGE)
    errors, roots = model.residuals[rows] / (1 - leverages), np.sqrt(weights)
    if np.average(errors**2, weights=weights) <= points.least_variance:
        return surface
    whole, rest = (Grower(columns, one, weights, points.workers) for one in (y, errors))
    # Errors that are smaller than the law allows, as with few events, overstate any gain.
    squares = float(np.mean(weights * errors**2))
    trust = squares / max(squares, points.least_dispersion)
    least_gain = max(tuning.BLEND_EVIDENCE, tuning.LEAST_BLEND_GAIN * len(rows))
    # More trees average away the noise of random cuts. A long table has less, so needs fewer.
    part = min(tuning.FULL_ROUNDS_ROWS / len(rows), 1) ** 0.5
    for n_rounds in (round(part * one) for one in tuning.ROUNDS):
        whole.grow(n_rounds)
        rest.grow(n_rounds)
        moves = np.array([whole.held_out - (y - errors), rest.held_out])
        shares, gain = _shares(moves * roots, errors * roots)
        if gain * trust < least_gain:
            return surface
    pairs = zip((whole, rest), shares.tolist(), strict=True)
    forests = tuple(grower.forest(share) for grower, share in pairs if share)
    return surface._replace(share=1 - shares[0], forests=forests)
