"""The laws of a response: each turns y into the rows that the compiled pass wants.

The pass has z = anchor - η, where η is the linear predictor and the anchor is near the link of y,
and a row's log-likelihood is level - size * b(z) - count * z: see `_loops/laws.pxd`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import lgamma, log
from typing import Any

import numpy as np

from rhofast._data.validation import Flags, Floats, Indices
from rhofast._dispatch import core
from rhofast._engine import model_tuning as tuning
from rhofast.families._laws import Kernel, special
from rhofast.families._reference import log_broad_density

Terms = tuple[Kernel, Floats | float, Floats | float, Floats | float, Floats]
"""The kernel, the z of η = 0, and the rows' sizes, counts and levels."""


def probes(values: Floats) -> Floats:
    """Return a few hundred of the values."""
    return values if len(values) <= 500 else values[core.spread_rows(500, len(values))]


def rough_quantile(values: Floats, level: float = 0.5) -> float:
    ordered = np.sort(probes(values))
    return float(ordered[int(level * (len(ordered) - 1))])


@dataclass(frozen=True)
class ResponseLaw:
    """The law that `glm` chose. A count's `dispersion` is 0 unless it is overdispersed."""

    name: str
    dispersion: float

    def __str__(self) -> str:
        return f"{self.name}(dispersion={self.dispersion:.3g})" if self.dispersion else self.name


class Response(ABC):
    """Observations of one family. Any dispersion of 0 stands for the family's plain law."""

    names: tuple[str, str]  # plain and dispersed
    always_dispersed, can_disperse, unbounded = False, True, True
    exact = True  # whether the pass has the dispersed law itself, and needs no mean to match it at
    anchors: Floats
    centre: float  # of the anchors

    def __init__(self, y: Floats, trials: Floats) -> None:
        self.y, self.trials = y, trials

    @abstractmethod
    def terms(self, dispersion: float, mean: Floats | None) -> Terms: ...

    @abstractmethod
    def estimate_dispersion(self, mean: Floats, shares: Floats, old: float, spent: int) -> float:
        """Improve the dispersion, with each row counting as its share."""

    @abstractmethod
    def variance(self, mean: Floats, dispersion: float) -> Floats: ...

    @abstractmethod
    def tail(self, mean: Floats, dispersion: float, upper: bool) -> Floats:
        """Return the chance of at least y, or of at most y."""

    @abstractmethod
    def quantiles(
        self, levels: Floats, mean: Floats, trials: Floats, dispersion: float
    ) -> Floats: ...

    @staticmethod
    def rate(eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, 700))

    def mean(self, eta: Floats) -> Floats:
        return self.trials * self.rate(eta) + 1e-300

    def subset(self, index: Indices | slice) -> "Response":
        """Return some rows, under the same laws."""
        if isinstance(index, slice) and index == slice(0, len(self.y)):
            return self
        result = object.__new__(type(self))
        for name, values in vars(self).items():
            setattr(result, name, values[index] if type(values) is np.ndarray else values)
        return result

    def classes(self) -> list[Flags]:
        """Return the rows that are off each end of the range of y, where the information is."""
        return [self.y > 0]

    @property
    def n_events(self) -> int:
        return int(min(map(np.count_nonzero, self.classes())))

    def swamped(self, doubtful: Flags, unused: Flags | bool = False) -> bool:
        """Return whether some rows are too many of the events, or of the zeros, to be outliers."""
        return any(
            2 * np.count_nonzero(doubtful & events) > np.count_nonzero(events & ~np.asarray(unused))
            or np.count_nonzero(doubtful & ~events) > tuning.MOST_ZEROS * len(doubtful)
            for events in self.classes()
        )

    def chances(self, mean: Floats, dispersion: float) -> tuple[Indices, Floats]:
        """Return the rows that may be outliers, and their two-sided p-values."""
        far = (self.y - mean) ** 2 > 4 * self.variance(mean, dispersion)
        if self.always_dispersed:
            far |= self.y < 0.2 * mean
        high = self.y > mean
        sides = (far & ~high).nonzero()[0], (far & high).nonzero()[0]
        tails = [
            self.subset(index).tail(mean[index], dispersion, bool(upper))
            for upper, index in enumerate(sides)
            if len(index)
        ]
        return np.concatenate(sides), 2 * np.concatenate([mean[:0], *tails])

    def gross(self, mean: Floats, dispersion: float, n_rows: int) -> Flags:
        """Return the rows that are out of all reach in a table of so many."""
        result, (index, chances) = np.zeros(len(mean), bool), self.chances(mean, dispersion)
        result[index[chances < tuning.GROSS_CHANCE / n_rows]] = True
        return result

    def log_outlier_density(self) -> Floats:
        """Return a density with very heavy tails on the scale of the link."""
        return log_broad_density(np.abs(self.anchors - self.centre)) - self.anchors

    def tamed(self) -> "Response":
        """Return the response with its largest values drawn in, for a first fit."""
        high = rough_quantile(self.y, 0.8)
        return type(self)(
            np.minimum(self.y, 2 * high + 3 * (not self.always_dispersed)), self.trials
        )

    def padded(self, extra: float) -> "Response":
        """Return the response with a fraction of an observation of each kind added to each row."""
        return type(self)(self.y + extra, self.trials)

    def misfits(self, mean: Floats) -> Floats:
        """Return the sizes of the residuals, on a scale that needs no dispersion."""
        return np.abs(self.y - mean) / np.sqrt(self.variance(mean, 0.1))

    def law(self, dispersion: float) -> ResponseLaw:
        return ResponseLaw(self.names[bool(dispersion)], float(dispersion))


def _kernel(kind: int, side: float = 1.0) -> Kernel:
    return kind, side, 0.0, 0.0, False


class Counts(Response):
    """Poisson or, with the variance mean + dispersion * mean², negative binomial."""

    names = ("poisson", "negative binomial")

    def __init__(self, y: Floats, trials: Floats) -> None:
        super().__init__(y, trials)
        self.anchors, self.log_factorials = np.log(y + 0.5), special().gammaln(y + 1)
        self.centre = rough_quantile(self.anchors)

    def terms(self, dispersion: float, mean: Floats | None) -> Terms:
        y = self.y
        if not dispersion:
            levels = y * self.anchors - self.log_factorials
            return _kernel(core.LOG_LINEAR), self.anchors, y + 0.5, y, levels
        size = 1 / dispersion
        levels = special().gammaln(y + size) - self.log_factorials - lgamma(size)
        return _kernel(core.LOGISTIC), log(size), y + size, y, levels

    def estimate_dispersion(self, mean: Floats, shares: Floats, old: float, spent: int) -> float:
        excess = (self.y - mean) ** 2 / max(1 - spent / shares.sum(), 0.3) - mean
        for _ in range(3):
            weights = shares / (1 + old * mean) ** 2
            old = min(max(float(weights @ excess / (weights @ mean**2 + 1e-300)), 0.0), 100.0)
        return old if old > 1e-7 else 0.0

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return mean * (1 + dispersion * mean)

    def tail(self, mean: Floats, dispersion: float, upper: bool) -> Floats:
        y, functions = self.y, special()
        if not dispersion:
            return (
                functions.gammainc(y + 1e-100, mean) if upper else functions.gammaincc(y + 1, mean)
            )
        size, chance = 1 / dispersion, 1 / (1 + dispersion * mean)
        if upper:
            return functions.betainc(y + 1e-100, size, dispersion * mean * chance)
        return functions.betainc(size, y + 1, chance)

    def quantiles(self, levels: Floats, mean: Floats, trials: Floats, dispersion: float) -> Floats:
        if dispersion:
            return _law("nbinom").ppf(levels, 1 / dispersion, 1 / (1 + dispersion * mean))
        return _law("poisson").ppf(levels, mean)


class Proportions(Response):
    """Binomial or beta-binomial. At the mean number of trials, the variance is 1 + dispersion times
    the binomial's. The pass climbs its quasi-likelihood, with Williams's (1982) weights."""

    names = ("binomial", "overdispersed binomial")
    unbounded = exact = False

    def __init__(self, y: Floats, trials: Floats) -> None:
        super().__init__(y, trials)
        self.anchors = np.log((y + 0.5) / (trials - y + 0.5))
        self.can_disperse = bool(np.mean(trials > 1) > 0.5)
        self.choices = self.best = np.zeros(len(y))
        self.binary, self.pairs = trials.max() == 1, max(float(trials.mean()) - 1, 1e-9)
        if not self.binary:
            gammaln, xlogy = special().gammaln, special().xlogy
            self.choices = gammaln(trials + 1) - gammaln(y + 1) - gammaln(trials - y + 1)
            self.best = xlogy(y, y / trials) + xlogy(trials - y, 1 - y / trials)

    def _beta(self, chance: Floats, dispersion: float) -> tuple[Floats, Floats, Floats]:
        """Return a chance, kept off 0 and 1, and the two shapes of the beta law about it."""
        size, chance = max(self.pairs / dispersion - 1, 0.01), chance.clip(1e-12, 1 - 1e-12)
        return chance, size * chance, size * (1 - chance)

    def _inflation(self, trials: Floats, dispersion: float) -> Floats | float:
        return 1 + dispersion / self.pairs * (trials - 1) if dispersion else 1.0

    def terms(self, dispersion: float, mean: Floats | None) -> Terms:
        """With a `mean`, the levels make the likelihood there the beta-binomial's own."""
        y, trials, kernel = self.y, self.trials, _kernel(core.LOGISTIC)
        if not dispersion:
            return kernel, 0.0, trials, y, self.choices
        share = 1 / self._inflation(trials, dispersion)
        if mean is None:  # Efron's (1986) double binomial
            levels = self.choices + (1 - share) * self.best + np.log(share) / 2
        else:
            betaln = special().betaln
            chance, hits, misses = self._beta(mean / trials, dispersion)
            levels = self.choices + betaln(y + hits, trials - y + misses) - betaln(hits, misses)
            levels -= share * (y * np.log(chance) + (trials - y) * np.log1p(-chance))
        return kernel, 0.0, share * trials, share * y, levels

    def estimate_dispersion(self, mean: Floats, shares: Floats, old: float, spent: int) -> float:
        variance, growth = self.variance(mean, 0.0), (self.trials - 1) / self.pairs
        excess = (self.y - mean) ** 2 / variance / max(1 - spent / shares.sum(), 0.3) - 1
        trust = shares * growth * variance / (variance + 1)  # a rare outcome's residual is erratic
        for _ in range(3 if np.ptp(growth) else 1):
            weights = trust / (1 + old * growth) ** 2
            old = min(max(float(weights @ excess / (weights @ growth + 1e-300)), 0.0), self.pairs)
        return old if old > 1e-7 else 0.0

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return self._inflation(self.trials, dispersion) * mean * (1 - mean / self.trials) + 1e-100

    def tail(self, mean: Floats, dispersion: float, upper: bool) -> Floats:
        trials, beta = self.trials, special().betainc
        hits, misses, chance = self.y, trials - self.y, mean / trials
        if not upper:
            hits, misses, chance = misses, hits, 1 - chance
        if self.binary:
            return np.where(hits, chance, 1)
        fewer = self._inflation(trials, dispersion)
        result = beta(hits / fewer + 1e-100, misses / fewer + 1, chance)
        if not dispersion:
            return result
        # The rate's own tail is the longer one where the trials are many.
        _, own, other = self._beta(chance, dispersion)
        return np.maximum(result, beta(other, own, (misses + 0.5) / (trials + 1)))

    def quantiles(self, levels: Floats, mean: Floats, trials: Floats, dispersion: float) -> Floats:
        fewer = np.ceil(trials / self._inflation(trials, dispersion))
        return np.rint(_law("binom").ppf(levels, fewer, mean / trials) * (trials / fewer))

    @staticmethod
    def rate(eta: Floats) -> Floats:
        return 1 / (1 + np.exp(-eta.clip(-36, 36)))

    def log_outlier_density(self) -> Floats:
        """Spread half evenly, and give half to the two extremes."""
        extreme = (self.y == 0) | (self.y == self.trials)
        return np.log(0.5 / (self.trials + 1) + 0.25 * extreme)

    def classes(self) -> list[Flags]:
        return [self.y > 0, self.y < self.trials]

    def tamed(self) -> Response:
        return self

    def padded(self, extra: float) -> Response:
        return Proportions(self.y + extra, self.trials + 2 * extra)


class Amounts(Response):
    """Gamma, with the variance dispersion * mean²."""

    names, always_dispersed = ("gamma", "gamma"), True

    def __init__(self, y: Floats, trials: Floats) -> None:
        super().__init__(y, trials)
        self.anchors = np.log(y)
        self.centre = rough_quantile(self.anchors)

    def terms(self, dispersion: float, mean: Floats | None) -> Terms:
        shape = 1 / dispersion
        levels = shape * log(shape) - lgamma(shape) - self.anchors
        return _kernel(core.LOG_LINEAR, -1.0), self.anchors, shape, shape, levels

    def estimate_dispersion(self, mean: Floats, shares: Floats, old: float, spent: int) -> float:
        logs = (self.anchors - np.log(mean)).clip(-700, 200)
        gap = shares @ (np.expm1(logs) - logs) / max(shares.sum() - spent, 0.3 * shares.sum())
        # The usual approximation to the root of log(shape) - digamma(shape) = gap, within 1.5%.
        return float(np.clip(12 * gap / (3 - gap + np.sqrt((gap - 3) ** 2 + 24 * gap)), 1e-9, 100))

    def variance(self, mean: Floats, dispersion: float) -> Floats:
        return dispersion * mean**2

    def swamped(self, doubtful: Flags, unused: Flags | bool = False) -> bool:
        return False

    def misfits(self, mean: Floats) -> Floats:
        return np.abs(self.anchors - np.log(mean))

    def tail(self, mean: Floats, dispersion: float, upper: bool) -> Floats:
        function = special().gammaincc if upper else special().gammainc
        return function(1 / dispersion, self.y / mean / dispersion)

    def quantiles(self, levels: Floats, mean: Floats, trials: Floats, dispersion: float) -> Floats:
        return mean * dispersion * special().gammaincinv(1 / dispersion, levels)


def _law(name: str) -> Any:
    from rhofast.families._scipy import generator

    return generator(name)


FAMILIES: dict[str, type[Response]] = {"poisson": Counts, "binomial": Proportions, "gamma": Amounts}
