"""The links of `glm`, between the mean of one trial and the linear predictor."""

from math import pi, sqrt

import numpy as np

from rhofast._data.validation import Floats
from rhofast.families._laws import special


class Link:
    """The identity, and what every link offers."""

    name = "identity"

    def __call__(self, rate: Floats) -> Floats:
        return rate

    def inverse(self, eta: Floats) -> Floats:
        return eta

    def slope(self, eta: Floats) -> Floats:
        """Return the derivative of `inverse`."""
        return np.ones_like(eta)


class Log(Link):
    name = "log"

    def __call__(self, rate: Floats) -> Floats:
        return np.log(rate)

    def inverse(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, 700))

    def slope(self, eta: Floats) -> Floats:
        return self.inverse(eta)


class Logit(Link):
    name = "logit"

    def __call__(self, rate: Floats) -> Floats:
        return np.log(rate / (1 - rate))

    def inverse(self, eta: Floats) -> Floats:
        return 1 / (1 + np.exp(-eta.clip(-36, 36)))

    def slope(self, eta: Floats) -> Floats:
        return self.inverse(eta) * self.inverse(-eta)


class Probit(Link):
    name = "probit"

    def __call__(self, rate: Floats) -> Floats:
        return special().ndtri(rate)

    def inverse(self, eta: Floats) -> Floats:
        return special().ndtr(eta)

    def slope(self, eta: Floats) -> Floats:
        return np.exp(-(eta.clip(-8, 8) ** 2) / 2) / sqrt(2 * pi)


class ComplementaryLogLog(Link):
    name = "cloglog"

    def __call__(self, rate: Floats) -> Floats:
        return np.log(-np.log1p(-rate))

    def inverse(self, eta: Floats) -> Floats:
        return -np.expm1(-LOG.inverse(eta))

    def slope(self, eta: Floats) -> Floats:
        eta = eta.clip(-36, 3.6)
        return np.exp(eta - np.exp(eta))


LINKS = {one.name: one for one in (Log(), Logit(), Probit(), ComplementaryLogLog(), Link())}
LOG, LOGIT = LINKS["log"], LINKS["logit"]
