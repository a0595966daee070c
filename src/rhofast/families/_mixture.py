"""A normal mixture as a SciPy distribution. Importing this imports `scipy.stats`."""

from typing import Any

import numpy as np
from scipy import special, stats

from rhofast._data.validation import Floats
from rhofast.families._scipy import KeepsArguments


class MixtureDistribution(KeepsArguments, stats.rv_continuous):
    """The mixture whose `components` are rows of weight, loc and scale.

    `_pdf` and the like are the methods that SciPy documents for a subclass to override.
    """

    def __init__(self, components: Floats, **options: Any) -> None:
        super().__init__(**options)
        self.components, self.own_arguments = components, {"components": components}

    def _standardised(self, x: Floats) -> Floats:
        return (np.asarray(x)[..., None] - self.components[:, 1]) / self.components[:, 2]

    def _logpdf(self, x: Floats) -> Floats:
        heights = self.components[:, 0] / self.components[:, 2]
        return special.logsumexp(stats.norm.logpdf(self._standardised(x)), axis=-1, b=heights)

    def _pdf(self, x: Floats) -> Floats:
        return np.exp(self._logpdf(x))

    def _cdf(self, x: Floats) -> Floats:
        return special.ndtr(self._standardised(x)) @ self.components[:, 0]

    def _sf(self, x: Floats) -> Floats:
        return special.ndtr(-self._standardised(x)) @ self.components[:, 0]

    def _ppf(self, q: Floats) -> Floats:
        """Bisect between the least and the greatest of the components' own quantiles."""
        own = self.components[:, 1] + self.components[:, 2] * special.ndtri(q)[..., None]
        low, high = own.min(axis=-1), own.max(axis=-1)
        for _ in range(60):
            middle = (low + high) / 2
            under = self._cdf(middle) < q
            low, high = np.where(under, middle, low), np.where(under, high, middle)
        return (low + high) / 2

    def _rvs(self, size: Any = None, random_state: Any = None) -> Floats:
        drawn = random_state.choice(len(self.components), size, p=self.components[:, 0])
        return random_state.normal(self.components[drawn, 1], self.components[drawn, 2])

    def _stats(self) -> tuple[float, ...]:
        weights, locs, scales = self.components.T
        mean = weights @ locs
        d, v = locs - mean, scales**2
        variance = weights @ (d**2 + v)
        third, fourth = weights @ (d**3 + 3 * d * v), weights @ (d**4 + 6 * d**2 * v + 3 * v**2)
        return mean, variance, third / variance**1.5, fourth / variance**2 - 3
