"""Row weights from the residuals: a scale that may vary, and the outlier component of `regress`."""

from typing import NamedTuple

import numpy as np

from rhofast._data import Encoder, Table
from rhofast._data.validation import Flags, Floats
from rhofast._engine.estimate import Options, estimate
from rhofast._smoothers.scattered import tuning
from rhofast._smoothers.scattered.model import Model, Points
from rhofast._smoothers.scattered.pursuit import Pursuit
from rhofast._smoothers.scattered.surface import Surface
from rhofast._smoothers.scattered.terms import Term
from rhofast.families._laws import GAUSSIAN, ErrorLaw, Student
from rhofast.families._reference import GAUSSIAN_MAD

_LAWS = (GAUSSIAN, Student(4), Student(2), Student(1))


class Weighting(NamedTuple):
    points: Points
    flags: Flags
    law: ErrorLaw
    varying: bool
    noise: float  # the deviation of a typical row's error, or its like for a heavy tail

    @property
    def inflation(self) -> float:
        """The variance of a fit under the law, over what its weights make it seem."""
        return (self.law.df + 3) / (self.law.df + 1) if isinstance(self.law, Student) else 1.0


def _scales(model: Model, z: Floats) -> Floats | None:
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
        fit = Model(points, terms, 2)
        if not turn and fit.score > Model(points, []).score - tuning.VARYING:
            return None
        logs, terms = working - fit.residuals, fit.terms
        scales = np.exp(np.maximum(logs, np.quantile(logs, 0.6) + np.log(tuning.LEAST_SCALE)))
    return scales / np.median(scales) if terms else None


def _keeping(base: Points, kept: Flags, z: Floats) -> Weighting:
    points = base._replace(weights=base.weights * kept, n_sound=float(kept.sum()))
    return Weighting(points, ~kept, GAUSSIAN, False, float(np.sqrt(np.mean(z[kept] ** 2))))


def feature_size(base: Points, model: Model, weighting: Weighting) -> float:
    """Return the size of the flagged residuals if they fill a stretch of some index, else 0.

    Such rows are a tall step or peak. Past a few hundred deviations they are taken for a fault.
    """
    residuals = model.residuals
    flags = weighting.flags & (np.abs(residuals) < tuning.TALLEST * weighting.noise)
    if flags.sum() < tuning.LEAST_FEATURE:
        return 0.0
    rows = slice(5000)
    sides = (np.sign(residuals) * flags)[rows]
    found = Pursuit(base.columns[:, rows]).directions(sides, np.ones(len(sides)), 1)
    explained = found[0][1] / len(sides) if found else 0.0
    return float(np.median(np.abs(residuals[flags]))) * (explained > 0.5)


def reweigh(base: Points, model: Model) -> Weighting:
    # Each row is judged by the fit without it, and by that fit's own doubt there.
    variances = Surface.of(model).variances(base.columns)
    free = 1 - np.minimum(model.points.weights * variances, 0.995)
    # That doubt excuses less in a table that has outliers anyway.
    size, share = tuning.SPOILED
    spoiled = np.mean(model.residuals**2 * base.weights > size * model.variance) > share
    doubts = np.minimum(base.weights * variances / free, tuning.MOST_DOUBT[bool(spoiled)])
    z = model.residuals / free * np.sqrt(base.weights / (1 + doubts))
    typical = float(np.median(np.abs(z))) / GAUSSIAN_MAD
    if typical < base.least_scale or base.least_scale**2 > base.least_variance:  # y is on levels
        return _keeping(base, np.abs(z) <= 16 * max(base.least_scale, typical / 2), z)
    scales = _scales(model, z)
    weights = base.weights if scales is None else base.weights / scales**2
    z = z if scales is None else z / scales
    table = Table(np.empty((len(z), 0)), z, None, None, Encoder(()), True, "y")
    found = estimate(table, Options("median", _LAWS))
    if found.solution.exact:
        return _keeping(base, ~found.flags(), z)
    law, unit = found.solution.law, found.unit / found.fit.precision
    shares = found.fit.terms(2, slice(0, len(z)))[1]
    weights, noise = weights * shares, unit * 0.5**0.5
    if isinstance(law, Student):
        weights *= (law.df + 1) / (law.df + np.minimum((z / unit) ** 2, 1e100))
        noise = unit * float(law.ppf(0.75)) / GAUSSIAN_MAD
    points = base._replace(weights=weights, n_sound=float(shares.sum()))
    return Weighting(points, shares < 0.5, law, scales is not None, noise)
