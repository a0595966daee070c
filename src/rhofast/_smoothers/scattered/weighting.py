"""Row weights from the residuals: none for gross errors, and less where the noise is larger.

No row is weighed by its own residual, so the fit is the mean of those that are kept.
"""

from typing import NamedTuple

import numpy as np

from rhofast._data.validation import Flags, Floats
from rhofast._engine.gaps import Gap
from rhofast._engine.tuning import LINEAR_CROWDING
from rhofast._smoothers.scattered import tuning
from rhofast._smoothers.scattered.model import Points, SumOfTerms
from rhofast._smoothers.scattered.pursuit import Pursuit
from rhofast._smoothers.scattered.surface import FittedSurface
from rhofast._smoothers.scattered.terms import Term
from rhofast.families._reference import GAUSSIAN_MAD


class Weighting(NamedTuple):
    points: Points
    flags: Flags
    varying: bool
    noise: float  # the deviation of a typical row's error

    @property
    def crowded(self) -> bool:
        return bool(self.flags.mean() > tuning.CROWD)


def _scales(model: SumOfTerms, z: Floats) -> Floats | None:
    """Smooth the residuals' sizes on the model's own indices, if they depend on them."""
    terms = [
        Term.along(term.directions)._replace(free=term.free & False, power=0.15)
        for term in model.terms
    ]
    sizes, count = np.abs(z), len(z)
    scales = np.full(count, np.median(sizes) / GAUSSIAN_MAD + 1e-300)
    for turn in range(3 if terms else 0):
        relative = sizes / scales
        # A log link's working response. Rows this far out are left to the outlier component.
        inside = (relative < 8).astype(float)
        working = np.log(scales) + np.minimum(relative, 3.5) / 0.8 - 1
        points = model.points._replace(
            y=working - working.mean(), weights=inside, n_sound=inside.sum(), least_variance=0.3
        )
        sample = points.head(points.n_searched)
        fit = SumOfTerms(sample, terms, 2)
        if not turn and fit.score > SumOfTerms(sample, []).score - tuning.VARYING:
            return None
        logs, terms = working.mean() + fit.predict(points), fit.terms
        scales = np.exp(np.maximum(logs, np.quantile(logs, 0.6) + np.log(tuning.LEAST_SCALE)))
    return scales / np.median(scales) if terms else None


def feature_size(base: Points, model: SumOfTerms, weighting: Weighting) -> float:
    """Return the size of the flagged residuals if they fill a stretch of some index, else 0.

    Such rows are a tall step or peak. Past a few hundred deviations they are taken for a fault,
    unless they are a crowd.
    """
    residuals = model.residuals
    flags = weighting.flags & (
        (np.abs(residuals) < tuning.TALLEST * weighting.noise) | weighting.crowded
    )
    if flags.sum() < tuning.LEAST_FEATURE:
        return 0.0
    rows = slice(5000)
    sides = (np.sign(residuals) * flags)[rows]
    if weighting.crowded:  # which may lie on both sides of the fit
        sides = (flags[rows] - flags.mean()) / flags.std()
    found = Pursuit(base.columns[:, rows]).directions(sides, np.ones(len(sides)), 1)
    explained = found[0][1] / len(sides) if found else 0.0
    return float(np.median(np.abs(residuals[flags]))) * (explained > 0.5)


def reweigh(base: Points, model: SumOfTerms) -> Weighting:
    # Each row is judged by the fit without it, and by that fit's own doubt there.
    variances = FittedSurface.of(model).variances(base.columns, base.workers)
    free = 1 - np.minimum(model.points.weights * variances, 0.995)
    # That doubt excuses less in a table that has outliers anyway.
    size, share = tuning.SPOILED
    spoiled = np.mean(model.residuals**2 * base.weights > size * model.variance) > share
    doubts = np.minimum(base.weights * variances / free, tuning.MOST_DOUBT[bool(spoiled)])
    z = model.residuals / free * np.sqrt(base.weights / (1 + doubts))
    typical = max(float(np.median(np.abs(z))) / GAUSSIAN_MAD, base.least_scale)
    gap = Gap.usual()._replace(crowding=LINEAR_CROWDING)
    flags = gap.detached_misfits(z / typical, 1.0, None)
    on_levels = typical == base.least_scale or base.least_scale**2 > base.least_variance
    scales = None if on_levels else _scales(model, z)
    weights = base.weights * ~flags
    if scales is not None:
        weights, z = weights / scales**2, z / scales
    points = base._replace(weights=weights, n_sound=float(np.count_nonzero(~flags)))
    return Weighting(points, flags, scales is not None, float(np.sqrt(np.mean(z[~flags] ** 2))))
