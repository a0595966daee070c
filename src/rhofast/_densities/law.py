"""The law of a recorded value: a fitted family within its truncation, and any atoms."""

from collections.abc import Mapping
from math import tau
from typing import Any

import numpy as np

from rhofast._data.validation import Floats
from rhofast._densities.entry import parameter_names, published
from rhofast._densities.search import FamilySolution
from rhofast._dispatch import core
from rhofast.families._catalogue import scipy_twin
from rhofast.families._scipy import CircularFamily


def scipy_distribution(solution: FamilySolution) -> Any:
    """Return the frozen SciPy distribution of a fit."""
    family = solution.setting.family
    params = published(family, solution.parameters)
    if isinstance(family, core.NormalMixture):
        from rhofast.families._mixture import MixtureDistribution

        return MixtureDistribution(params.reshape(-1, 3), name=family.name)()
    whole = (*family.integers, *["loc"] * family.discrete)
    pairs = zip(parameter_names(family), params.tolist(), strict=True)
    return scipy_twin(family).law(
        *(int(value) if name in whole else value for name, value in pairs)
    )


class RecordedLaw:
    """For angles, `window` is the turn over which the distribution function rises."""

    def __init__(
        self, solution: FamilySolution, window: tuple[float, float], atoms: Mapping[float, float]
    ) -> None:
        family, self.parent = solution.setting.family, scipy_distribution(solution)
        self.discrete, self.window, self.turn = family.discrete, window, None
        if isinstance(family, CircularFamily):
            loc, scale = solution.parameters[-2:]
            self.turn = loc + scale * family.first, tau * scale
        self.values, self.masses = np.array(list(atoms)), np.array(list(atoms.values()))
        self.share = 1 - self.masses.sum()
        # A window far up the tail has digits only in the survival function.
        self.upper = self.turn is None and self.parent.cdf(window[0]) > 0.5
        self.start, stop = self._rising(np.array(window))
        self.seen = stop - self.start

    def _unwound(self, x: Floats) -> tuple[Floats | float, Floats]:
        """Return the whole turns in some angles, and what is left. A line has none."""
        if self.turn is None:
            return 0.0, x
        turns, within = np.divmod(x - self.turn[0], self.turn[1])
        return turns, within + self.turn[0]

    def _rising(self, x: Floats) -> Floats:
        turns, x = self._unwound(x)
        return -self.parent.sf(x) if self.upper else turns + self.parent.cdf(x)

    def family_cdf(self, x: Floats) -> Floats:
        return (self._rising(np.clip(x, *self.window)) - self.start) / self.seen

    def family_ppf(self, levels: Floats) -> Floats:
        levels = self.start + self.seen * levels
        if self.turn is not None:
            turns, levels = np.divmod(levels, 1)
            x = self.parent.ppf(levels.clip(1e-15)) + turns * self.turn[1]
        else:
            x = self.parent.isf(-levels) if self.upper else self.parent.ppf(levels.clip(0, 1))
        return np.clip(x, self.window[0] + self.discrete / 2, self.window[1] - self.discrete / 2)

    def cells(self, values: Floats, step: float) -> Floats:
        """Return the family's chance of being rounded to each value."""
        return self.family_cdf(values + step / 2) - self.family_cdf(values - step / 2)

    def pdf(self, x: Floats) -> Floats:
        own = self.parent.pmf(x) if self.discrete else self.parent.pdf(self._unwound(x)[1])
        outside = ((x < self.window[0]) | (x > self.window[1])) & (self.turn is None)
        density = np.where(outside, 0, own) * (self.share / self.seen)
        return density + (x[..., None] == self.values) @ self.masses if self.discrete else density

    def cdf(self, x: Floats) -> Floats:
        return self.share * self.family_cdf(x) + (x[..., None] >= self.values) @ self.masses

    def ppf(self, levels: Floats) -> Floats:
        tops = self.cdf(self.values)
        passed = (levels[..., None] > tops) @ self.masses
        x = self.family_ppf(((levels - passed) / self.share).clip(0, 1))
        for value, mass, top in zip(self.values, self.masses, tops, strict=True):
            x = np.where((top - mass <= levels) & (levels <= top), value, x)
        return x
