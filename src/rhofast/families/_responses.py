"""The laws of a response, for `glm`. `_loops/laws.pxd` has their losses.

A law is a family and a dispersion. For counts and proportions, a dispersion of 0 is the plain law.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import lgamma, log
from typing import Any, Self

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast.families._laws import Kernel, special


@dataclass(frozen=True)
class ResponseLaw:
    """The law that `glm` chose. A count's `dispersion` is 0 unless it is overdispersed."""

    name: str
    dispersion: float

    def __str__(self) -> str:
        return f"{self.name}(dispersion={self.dispersion:.3g})" if self.dispersion else self.name


def _scipy_law(name: str) -> Any:
    from rhofast.families._scipy import generator

    return generator(name)


class Response(ABC):
    """Observations of one family."""

    names: tuple[str, str]  # of the plain law, and of the dispersed one
    always_dispersed = False
    most_dispersion = 1e3

    def __init__(self, y: Floats, trials: Floats) -> None:
        self.y, self.trials = y, trials

    def take(self, index: Indices | slice) -> Self:
        return type(self)(self.y[index], self.trials[index])

    def law(self, dispersion: float) -> ResponseLaw:
        return ResponseLaw(self.names[bool(dispersion)], float(dispersion))

    @property
    def binary(self) -> bool:
        """Whether each y has two values only, so that no single one can be gross."""
        return False

    @property
    def bounded(self) -> bool:
        return False

    @property
    def heap(self) -> Flags | None:
        """The rows whose value may be common for reasons of its own, and is never gross."""
        return None

    @staticmethod
    def link(rate: Floats) -> Floats:
        return np.log(rate)

    @staticmethod
    def rate(eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, 700))

    def mean(self, eta: Floats) -> Floats:
        return self.trials * self.rate(eta.clip(-200, 200))

    @abstractmethod
    def linked(self) -> Floats:
        """Return y on the scale of the link, drawn in from any end where that is infinite."""

    @abstractmethod
    def loss(self, dispersion: float, padding: float) -> tuple[Kernel, Floats, Floats | None]:
        """Return what the compiled pass needs: the kernel, the outcomes and the rows' counts.

        `padding` is a fraction of an observation of each kind, which is added to each row.
        """

    @abstractmethod
    def variance(self, mean: Floats, dispersion: float) -> Floats: ...

    @abstractmethod
    def misfits(self, eta: Floats, spread: float) -> Floats:
        """Return signed residuals for the screen. `spread` is their typical size on the link's
        scale."""

    @abstractmethod
    def log_density(self, mean: Floats, dispersion: float) -> Floats:
        """Return each row's log density, up to a term that depends on y alone."""

    @abstractmethod
    def distribution(self, mean: Floats, trials: Floats, dispersion: float) -> Any:
        """Return the law as a frozen SciPy distribution."""


class Counts(Response):
    """Poisson or, with the variance mean + dispersion * mean², negative binomial."""

    names = ("poisson", "negative binomial")

    @property
    def heap(self) -> Flags:
        return self.y == 0

    def linked(self) -> Floats:
        return np.log(self.y + 0.5)

    def loss(self, dispersion: float, padding: float) -> tuple[Kernel, Floats, None]:
        return (core.POISSON, 0.0, 0.0, 0.0), self.y + padding if padding else self.y, None

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return mean * (1 + dispersion * mean)

    def misfits(self, eta: Floats, spread: float) -> Floats:
        mean = self.mean(eta)
        # A count has little room to be too low, but its log has room.
        gap = np.where(
            self.y > mean, self.y - mean, (mean + 0.5) * np.log((self.y + 0.5) / (mean + 0.5))
        )
        return gap / np.sqrt(1 + self.variance(mean, spread**2))  # the 1 excuses a lone event

    def log_density(self, mean: Floats, dispersion: float) -> Floats:
        y = self.y
        if not dispersion:
            return y * np.log(mean) - mean
        size = 1 / dispersion
        level = special().gammaln(y + size) - lgamma(size)
        return level + y * np.log(dispersion * mean) - (y + size) * np.log1p(dispersion * mean)

    def distribution(self, mean: Floats, trials: Floats, dispersion: float) -> Any:
        if dispersion:
            return _scipy_law("nbinom")(1 / dispersion, 1 / (1 + dispersion * mean))
        return _scipy_law("poisson")(mean)


class Proportions(Response):
    """Binomial or beta-binomial, whose dispersion is the correlation of a row's trials.

    The pass climbs the beta-binomial's quasi-likelihood, with the weights of Williams (1982).
    """

    names = ("binomial", "overdispersed binomial")
    most_dispersion = 0.99

    def law(self, dispersion: float) -> ResponseLaw:
        """The caller's dispersion is the excess of the variance at the mean number of trials."""
        return super().law(dispersion * (self.trials.mean() - 1))

    @property
    def binary(self) -> bool:
        return bool(self.trials.max() == 1)

    @property
    def bounded(self) -> bool:
        return True

    @staticmethod
    def link(rate: Floats) -> Floats:
        return np.log(rate / (1 - rate))

    @staticmethod
    def rate(eta: Floats) -> Floats:
        return 1 / (1 + np.exp(-eta.clip(-36, 36)))

    def linked(self) -> Floats:
        return np.log((self.y + 0.5) / (self.trials - self.y + 0.5))

    def loss(self, dispersion: float, padding: float) -> tuple[Kernel, Floats, Floats]:
        trials = self.trials + 2 * padding
        counts = trials / (1 + dispersion * (self.trials - 1)) if dispersion else trials
        return (core.BINOMIAL, 0.0, 0.0, 0.0), (self.y + padding) / trials, counts

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return mean * (1 - mean / self.trials) * (1 + dispersion * (self.trials - 1))

    def misfits(self, eta: Floats, spread: float) -> Floats:
        mean = self.mean(eta)
        variance, gap = self.variance(mean, 0.0), self.y - mean
        if self.binary:
            return gap / np.sqrt(variance + 1e-9)
        # Near a bound there is little room for y to be wrong, but the link has room.
        sizes = np.maximum(
            np.abs(gap) / np.sqrt(1 + variance), np.abs(self.linked() - eta) * np.sqrt(variance)
        )
        return np.copysign(sizes, gap)

    def _shapes(self, chance: Floats, dispersion: float) -> tuple[Floats, Floats]:
        return (1 / dispersion - 1) * chance, (1 / dispersion - 1) * (1 - chance)

    def log_density(self, mean: Floats, dispersion: float) -> Floats:
        hits, misses, chance = self.y, self.trials - self.y, mean / self.trials
        if not dispersion:
            return hits * np.log(chance) + misses * np.log1p(-chance)
        (first, second), betaln = self._shapes(chance, dispersion), special().betaln
        return betaln(hits + first, misses + second) - betaln(first, second)

    def distribution(self, mean: Floats, trials: Floats, dispersion: float) -> Any:
        if dispersion:
            return _scipy_law("betabinom")(trials, *self._shapes(mean / trials, dispersion))
        return _scipy_law("binom")(trials, mean / trials)


class Amounts(Response):
    """Gamma, with the variance dispersion * mean². Its coefficients need no dispersion."""

    names, always_dispersed = ("gamma", "gamma"), True

    def linked(self) -> Floats:
        return np.log(self.y)

    def loss(self, dispersion: float, padding: float) -> tuple[Kernel, Floats, None]:
        return (core.GAMMA, 0.0, 0.0, 0.0), self.y, None

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return dispersion * mean**2

    def misfits(self, eta: Floats, spread: float) -> Floats:
        logs = (self.linked() - eta).clip(-700, 200)
        return np.where(logs > 0, np.expm1(logs), logs) / spread

    def log_density(self, mean: Floats, dispersion: float) -> Floats:
        shape, ratios = 1 / dispersion, self.y / mean
        return shape * (np.log(ratios) - ratios + log(shape)) - lgamma(shape)

    def distribution(self, mean: Floats, trials: Floats, dispersion: float) -> Any:
        return _scipy_law("gamma")(1 / dispersion, scale=mean * dispersion)


FAMILIES: dict[str, type[Response]] = {"poisson": Counts, "binomial": Proportions, "gamma": Amounts}
