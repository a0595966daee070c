"""The laws of a response, for `glm`. `_loops/responses.pxd` has their losses.

A law is a family and a dispersion. For counts and proportions, a dispersion of 0 is the plain law.
A smoother needs only `link`, `mean`, `variance` and `derivatives` to fit any of them.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from functools import cached_property
from math import lgamma
from typing import Any, ClassVar, Self

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast.families import _tweedie
from rhofast.families._laws import Kernel, special
from rhofast.families._links import LINKS, LOGIT, Link

_EDGE = 2e-16  # the nearest that a chance comes to 0 or 1, or an identity link's mean to 0
_SQUEEZE = 0.01  # how far the screen draws a proportion in from 0 and 1


@dataclass(frozen=True)
class ResponseLaw:
    """The law that `glm` chose. A count's `dispersion` is 0 unless it is overdispersed.

    `power` is that of the mean in a Tweedie law's variance, and None for the other laws.
    """

    name: str
    dispersion: float
    power: float | None = None

    def __str__(self) -> str:
        if self.power is not None:
            return f"{self.name}(power={self.power:.3g}, dispersion={self.dispersion:.3g})"
        return f"{self.name}(dispersion={self.dispersion:.3g})" if self.dispersion else self.name


def _scipy_law(name: str) -> Any:
    from rhofast.families._scipy import generator

    return generator(name)


@dataclass(frozen=True, eq=False)
class Response(ABC):
    """Observations of one family. A row's variance is divided by its weight, whose mean is 1."""

    y: Floats
    trials: Floats
    link: Link
    weights: Floats | None = None
    power: float = 1.5  # of the mean in the variance, for Tweedie's law alone

    names: ClassVar[tuple[str, str]]  # of the plain law, and of the dispersed one
    kinds: ClassVar[dict[str, int]]  # the compiled loss under each link; the first is the default
    misfit: ClassVar[int]  # the compiled law whose misfits the screen takes
    always_dispersed: ClassVar[bool] = False
    unitless: ClassVar[bool] = True  # if not, y is to be divided by a typical value
    quasi: ClassVar[bool] = False  # whether the law is only a mean and a variance
    most_dispersion: ClassVar[float] = 1e3

    def take(self, index: Indices | slice) -> Self:
        weights = None if self.weights is None else self.weights[index]
        return replace(self, y=self.y[index], trials=self.trials[index], weights=weights)

    @classmethod
    def default_link(cls) -> Link:
        return LINKS[next(iter(cls.kinds))]

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self.y)) if self.weights is None else self.weights

    @property
    def trust(self) -> Floats | None:
        """The weights for the screen. A light row may be noisy, but a heavy one need not be
        precise: its weight may come from a survey's design."""
        return None if self.weights is None else np.minimum(self.weights, 1)

    @property
    def variance_power(self) -> float:
        """The power of a small mean in the plain law's variance."""
        return 1.0

    @property
    def confined(self) -> bool:
        """Whether the link can take the mean out of its range."""
        return self.link.name == "identity" or (self.bounded and self.link.name == "log")

    def law(self, dispersion: float) -> ResponseLaw:
        return ResponseLaw(self.names[bool(dispersion)], float(dispersion))

    @cached_property
    def binary(self) -> bool:
        """Whether each y has two values only, so that no single one can be gross."""
        return False

    @property
    def bounded(self) -> bool:
        return False

    @cached_property
    def heap(self) -> Flags | None:
        """The rows whose value may be common for reasons of its own, and is never gross."""
        return None

    def rate(self, eta: Floats) -> Floats:
        """Return the mean of one trial, which is kept within its range."""
        rate = self.link.inverse(eta)
        if self.bounded:
            return rate.clip(_EDGE, 1 - _EDGE)
        return np.maximum(rate, _EDGE) if self.confined else rate

    def mean(self, eta: Floats) -> Floats:
        return self.trials * self.rate(eta if self.confined else eta.clip(-200, 200))

    def derivatives(self, eta: Floats) -> tuple[Floats, Floats]:
        """Return each row's score and expected curvature in the predictor, at unit dispersion.

        A step of Fisher's scoring fits eta + score / curvature, with the curvatures as weights.
        """
        mean = self.mean(eta)
        rise = self.trials * self.link.slope(eta.clip(-200, 200))
        pull = self.row_weights * rise / self.variance(mean, float(self.always_dispersed))
        return pull * (self.y - mean), pull * rise

    def pearson(self, mean: Floats) -> float:
        """Return the dispersion by moments, of a law whose variance is proportional to it."""
        return float(np.mean(self.row_weights * (self.y - mean) ** 2 / self.variance(mean, 1.0)))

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

    def misfits(self, eta: Floats, spread: float) -> Floats:
        """Return signed residuals for the screen. `spread` is their typical size on the link's
        scale. `_loops/misfits.pxd` has the formulas."""
        linked = self.link.name == self.default_link().name
        centres = eta if linked else self.rate(eta)
        centres, y, trials = (np.ascontiguousarray(one) for one in (centres, self.y, self.trials))
        return core.response_misfits(self.misfit, centres, linked, y, trials, self.trust, spread)

    def log_density(self, mean: Floats, dispersion: float) -> Floats:
        """Return each row's log density, up to a term that depends on y alone."""
        raise NotImplementedError(f"{self.names[0]} has only a mean and a variance")

    @abstractmethod
    def distribution(self, mean: Floats, trials: Floats, dispersion: float) -> Any:
        """Return the law as a frozen SciPy distribution."""


class Counts(Response):
    """Poisson or, with the variance mean + dispersion * mean², negative binomial."""

    names, misfit = ("poisson", "negative binomial"), core.POISSON
    kinds: ClassVar = {"log": core.POISSON, "identity": core.POWER_IDENTITY}

    @cached_property
    def heap(self) -> Flags:
        return self.y == 0

    def linked(self) -> Floats:
        return self.link(self.y + 0.5)

    def loss(self, dispersion: float, padding: float) -> tuple[Kernel, Floats, Floats | None]:
        kernel = (self.kinds[self.link.name], self.variance_power, 0.0, 0.0)
        return kernel, self.y + padding if padding else self.y, self.weights

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return mean * (1 + dispersion * mean)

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

    names, misfit = ("binomial", "overdispersed binomial"), core.BINOMIAL
    kinds: ClassVar = {
        "logit": core.BINOMIAL, "probit": core.BINOMIAL_PROBIT, "cloglog": core.BINOMIAL_CLOGLOG,
        "log": core.BINOMIAL_LOG, "identity": core.BINOMIAL_IDENTITY,
    }  # fmt: skip
    most_dispersion = 0.99

    def law(self, dispersion: float) -> ResponseLaw:
        """The caller's dispersion is the excess of the variance at the mean number of trials."""
        return super().law(dispersion * (self.trials.mean() - 1))

    @cached_property
    def binary(self) -> bool:
        return bool(self.trials.max() == 1)

    @property
    def bounded(self) -> bool:
        return True

    def linked(self) -> Floats:
        return self.link((self.y + 0.5) / (self.trials + 1))

    def loss(self, dispersion: float, padding: float) -> tuple[Kernel, Floats, Floats | None]:
        kernel = (self.kinds[self.link.name], 0.0, 0.0, 0.0)
        if self.binary and not padding:
            return kernel, self.y, self.weights
        trials = self.trials + 2 * padding
        counts = trials / (1 + dispersion * (self.trials - 1)) if dispersion else trials
        counts = counts if self.weights is None else counts * self.weights
        return kernel, (self.y + padding) / trials, counts

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return mean * (1 - mean / self.trials) * (1 + dispersion * (self.trials - 1))

    def misfits(self, eta: Floats, spread: float) -> Floats:
        if not self.binary:
            return super().misfits(eta, spread)
        mean = self.mean(eta)
        return (self.y - mean) / np.sqrt(mean * (1 - mean) + 1e-9)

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

    names, always_dispersed, unitless = ("gamma", "gamma"), True, False
    misfit = core.GAMMA
    kinds: ClassVar = {"log": core.GAMMA, "identity": core.POWER_IDENTITY}

    @property
    def variance_power(self) -> float:
        return 2.0

    def linked(self) -> Floats:
        return self.link(self.y)

    def loss(self, dispersion: float, padding: float) -> tuple[Kernel, Floats, Floats | None]:
        return (self.kinds[self.link.name], 2.0, 0.0, 0.0), self.y, self.weights

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return dispersion * mean**2

    def log_density(self, mean: Floats, dispersion: float) -> Floats:
        shape, ratios = (1.0 if self.weights is None else self.weights) / dispersion, self.y / mean
        level = lgamma(1 / dispersion) if self.weights is None else special().gammaln(shape)
        return shape * (np.log(ratios) - ratios + np.log(shape)) - level

    def distribution(self, mean: Floats, trials: Floats, dispersion: float) -> Any:
        return _scipy_law("gamma")(1 / dispersion, scale=mean * dispersion)


class Rates(Counts):
    """Counts with fractions, by quasi-likelihood: the variance is dispersion * mean.

    Intervals for new rows take the gamma law of that mean and variance.
    """

    names, always_dispersed, unitless, quasi = ("quasi-poisson",) * 2, True, False, True

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return dispersion * mean**self.variance_power

    def distribution(self, mean: Floats, trials: Floats, dispersion: float) -> Any:
        return _scipy_law("gamma")(mean / dispersion, scale=dispersion)


class Costs(Rates):
    """Tweedie's law of amounts with exact zeros: the variance is dispersion * mean^power."""

    names, quasi = ("tweedie", "tweedie"), False
    kinds: ClassVar = {"log": core.TWEEDIE, "identity": core.POWER_IDENTITY}

    @property
    def variance_power(self) -> float:
        return self.power

    def law(self, dispersion: float) -> ResponseLaw:
        return ResponseLaw(self.names[0], float(dispersion), self.power)

    def distribution(self, mean: Floats, trials: Floats, dispersion: float) -> Any:
        return _tweedie.CompoundPoisson(mean, dispersion, self.power)


def _squeezed(share: Floats) -> Floats:
    return (share + _SQUEEZE) / (1 + 2 * _SQUEEZE)


class Shares(Proportions):
    """Proportions with fractions, by quasi-likelihood: the variance is dispersion times the
    binomial's.

    Intervals for new rows take the beta law of that mean and variance.
    """

    names, always_dispersed, quasi = ("quasi-binomial",) * 2, True, True

    def law(self, dispersion: float) -> ResponseLaw:
        return ResponseLaw(self.names[0], float(dispersion))

    @cached_property
    def binary(self) -> bool:
        return False

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return dispersion * mean * (1 - mean / self.trials)

    def misfits(self, eta: Floats, spread: float) -> Floats:
        share, rate = _squeezed(self.y / self.trials), _squeezed(self.rate(eta))
        deviation = np.sqrt(rate * (1 - rate))
        # A share is bounded, so its own misfit is too. That of its logit can show a gross error.
        sizes = np.maximum(
            np.abs(share - rate) / deviation, np.abs(LOGIT(share) - LOGIT(rate)) * deviation
        )
        trusted = self.trials if self.trust is None else self.trials * self.trust
        return np.copysign(sizes, share - rate) * np.sqrt(trusted) / min(spread, 1)

    def linked(self) -> Floats:
        return self.link(_squeezed(self.y / self.trials))

    def distribution(self, mean: Floats, trials: Floats, dispersion: float) -> Any:
        size = 1 / np.minimum(dispersion / trials, self.most_dispersion) - 1
        return _scipy_law("beta")(size * mean / trials, size * (1 - mean / trials), scale=trials)


FAMILIES: dict[str, type[Response]] = {
    "poisson": Counts, "binomial": Proportions, "gamma": Amounts, "tweedie": Costs,
}  # fmt: skip
FRACTIONAL: dict[str, type[Response]] = {"poisson": Rates, "binomial": Shares}
