"""Error laws in standard form, with their mode at zero. `_loops/laws.pxd` has their densities."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import exp, inf, lgamma, log, pi, sqrt
from types import ModuleType

import numpy as np
from numpy.typing import ArrayLike

from rhofast._data.validation import Floats, require_between
from rhofast._dispatch import core

Kernel = tuple[int, float, float, float]
"""The fields of the compiled `Law`: kind, shape, smoothing and log mass."""

_NODES = 128


def special() -> ModuleType:
    from scipy import special  # slow to import

    return special


def power_kernel(exponent: float, smoothing: float) -> Kernel:
    """Describe the density ∝ exp(-(z² + smoothing²)^(exponent / 2))."""
    if not smoothing:
        return core.POWER, exponent, 0.0, log(2) + lgamma(1 + 1 / exponent)
    # With z = smoothing sinh(t) the integrand dies doubly exponentially: midpoints are exact.
    step = log(2 + 2 * (50 + 9 / exponent) ** (1 / exponent) / smoothing) / _NODES
    sizes = smoothing * np.cosh((np.arange(_NODES) + 0.5) * step)
    return core.POWER, exponent, smoothing, log(2 * step * (sizes @ np.exp(-(sizes**exponent))))


class ErrorLaw(ABC):
    """A law for the errors of a regression, up to its scale."""

    @property
    @abstractmethod
    def name(self) -> str:
        """The name that a summary prints."""

    @abstractmethod
    def cdf(self, z: ArrayLike) -> Floats:
        """Return the distribution function of the standard form."""

    @abstractmethod
    def ppf(self, probability: ArrayLike) -> Floats:
        """Return the quantiles of the standard form."""

    def kernel(self, n_samples: int) -> Kernel:
        """Internal: describe to the compiled core the smooth density that stands for this law."""
        raise ValueError(f"errors is {self}, which this fit cannot use; name a built-in law.")

    @abstractmethod
    def location_and_width(self) -> tuple[float, float]:
        """Internal: return a rough centre and width, so that one law's fit can start another's."""

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class PowerExponential(ErrorLaw):
    """The density p^β ∝ exp(-|z|^(1/β)): equation (87) of Baraud, Birgé and Sart.

    β = 0 is uniform on [-1, 1], β = 1/2 is Gaussian, β = 1 is Laplace, and β > 1 has a cusp.

    Parameters
    ----------
    beta : float
        From 0 to 20. The larger it is, the heavier are the tails.

    References
    ----------
    Baraud, Birgé and Sart (2017), A new method for estimation and model selection: ρ-estimation.

    Examples
    --------
    >>> from rhofast.families import PowerExponential
    >>> str(PowerExponential(0.5)), str(PowerExponential(3))
    ('gaussian', 'power-exponential(beta=3)')
    """

    beta: float

    def __post_init__(self) -> None:
        beta = require_between(self.beta, "beta", 0, 20, "a number from 0 to 20")
        object.__setattr__(self, "beta", beta)

    @property
    def name(self) -> str:
        known = {0.0: "uniform", 0.5: "gaussian", 1.0: "laplace"}
        return known.get(self.beta, f"power-exponential(beta={self.beta:.3g})")

    def cdf(self, z: ArrayLike) -> Floats:
        z = np.asarray(z, float)
        if self.beta == 0:
            return np.clip(0.5 + 0.5 * z, 0, 1)
        with np.errstate(divide="ignore"):
            tail = 0.5 * _gamma_cdf(self.beta, np.log(np.abs(z)) / self.beta, upper=True)
        return np.where(z < 0, tail, 1 - tail)

    def ppf(self, probability: ArrayLike) -> Floats:
        signed = 2 * np.asarray(probability, float) - 1
        if self.beta == 0:
            return signed
        return np.sign(signed) * np.exp(self.beta * _log_gamma_ppf(self.beta, np.abs(signed)))

    def kernel(self, n_samples: int) -> Kernel:
        # A sample cannot show an edge that is sharper than the gaps between its values, so a law
        # near the uniform is softened to that width.
        beta = max(self.beta, min(1 / 8, 3 / n_samples))
        smoothing = 0.0
        if beta > 0.5:
            # Round off the cusp over enough observations for Newton's method to feel it.
            share = min(0.18, max(0.05, 3 / sqrt(n_samples)))
            smoothing = float(self.ppf(0.5 + share / 2))
        return power_kernel(1 / beta, smoothing)

    def location_and_width(self) -> tuple[float, float]:
        if self.beta > 0.5:
            return 0.0, 1.55 * float(self.ppf(0.75))
        return 0.0, sqrt(exp(lgamma(1 + 3 * self.beta) - lgamma(1 + self.beta)) / 3)


@dataclass(frozen=True)
class Student(ErrorLaw):
    """Student's law, whose tails fall as a power.

    Parameters
    ----------
    df : float
        The degrees of freedom, from 0.2 to 1e6. 1 is Cauchy's law.

    Examples
    --------
    >>> from rhofast.families import Student
    >>> str(Student(1)), float(Student(1).cdf(1).round(9))
    ('cauchy', 0.75)
    """

    df: float

    def __post_init__(self) -> None:
        df = require_between(self.df, "df", 0.2, 1e6, "a number from 0.2 to 1e6")
        object.__setattr__(self, "df", df)

    @property
    def name(self) -> str:
        return "cauchy" if self.df == 1 else f"student(df={self.df:g})"

    def cdf(self, z: ArrayLike) -> Floats:
        return special().stdtr(self.df, z)

    def ppf(self, probability: ArrayLike) -> Floats:
        return special().stdtrit(self.df, probability)

    def kernel(self, n_samples: int) -> Kernel:
        log_mass = 0.5 * log(self.df * pi) + lgamma(self.df / 2) - lgamma(self.df / 2 + 0.5)
        return core.STUDENT, self.df, 0.0, log_mass

    def location_and_width(self) -> tuple[float, float]:
        return 0.0, 1 + 0.65 / self.df


@dataclass(frozen=True)
class LogGamma(ErrorLaw):
    """The skewed density ∝ exp(-z - exp(-skew z) / skew), mirrored when skew is negative.

    Near 0 it is Gaussian, at 1 it is Gumbel's law, and it tends to the exponential as skew grows.

    Parameters
    ----------
    skew : float
        Its size is from 0.01 to 1e7. If it is positive, the long tail is on the right.

    Examples
    --------
    >>> from rhofast.families import LogGamma
    >>> LogGamma(1).ppf([0.05, 0.5, 0.95]).round(2).tolist()
    [-1.1, 0.37, 2.97]
    """

    skew: float

    def __post_init__(self) -> None:
        wanted = "a number whose size is from 0.01 to 1e7"
        skew = require_between(self.skew, "skew", -inf, inf, wanted)
        require_between(abs(skew), "the size of skew", 0.01, 1e7, wanted)
        object.__setattr__(self, "skew", skew)

    @property
    def name(self) -> str:
        return f"log-gamma(skew={self.skew:g})"

    def cdf(self, z: ArrayLike) -> Floats:
        shape = 1 / abs(self.skew)
        return _gamma_cdf(shape, log(shape) - self.skew * np.asarray(z, float), self.skew > 0)

    def ppf(self, probability: ArrayLike) -> Floats:
        shape, below = 1 / abs(self.skew), np.asarray(probability, float)
        logs = _log_gamma_ppf(shape, 1 - below if self.skew > 0 else below)
        return (log(shape) - logs) / self.skew

    def kernel(self, n_samples: int) -> Kernel:
        shape = 1 / abs(self.skew)
        log_mass = shape + (1 - shape) * log(shape) + lgamma(shape)
        return core.LOG_GAMMA, self.skew, 0.0, log_mass

    def location_and_width(self) -> tuple[float, float]:
        shape = 1 / abs(self.skew)
        mean = (log(shape) - float(special().digamma(shape))) / self.skew
        return mean, shape * sqrt(special().polygamma(1, shape))


# A gamma variable with a small shape underflows, so these two work with its logarithm. Under
# exp(-40) its distribution function is x^shape / Γ(1 + shape) to every digit.


def _gamma_cdf(shape: float, log_x: Floats, upper: bool) -> Floats:
    small = np.exp(shape * np.minimum(log_x, -40) - lgamma(1 + shape))
    x = np.exp(np.minimum(log_x, 700))
    if upper:
        return np.where(log_x < -40, 1 - small, special().gammaincc(shape, x))
    return np.where(log_x < -40, small, special().gammainc(shape, x))


def _log_gamma_ppf(shape: float, probability: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        logs = np.array((np.log(probability) + lgamma(1 + shape)) / shape)
        large = logs >= -40
        logs[large] = np.log(special().gammaincinv(shape, np.asarray(probability)[large]))
    return logs


GAUSSIAN = PowerExponential(0.5)
LAPLACE = PowerExponential(1)
NAMED: dict[str, ErrorLaw] = {
    "gaussian": GAUSSIAN,
    "laplace": LAPLACE,
    "student": Student(4),
    "cauchy": Student(1),
    "uniform": PowerExponential(0),
    "norm": GAUSSIAN,  # SciPy's names, as in `fit`
    "t": Student(4),
}
