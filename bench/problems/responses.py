"""Simulated responses for `glm`: counts, shares, amounts and their links."""

import numpy as np
from scipy import special

GLMS = {
    "poisson, mean 5": ("poisson", 1.5, 1), "poisson, mean 0.7": ("poisson", -0.5, 1),
    "binary": ("binomial", 0.2, 1), "binomial of 20": ("binomial", -0.5, 20),
    "gamma, shape 4": ("gamma", 1.0, 4), "gamma, shape 1": ("gamma", 1.0, 1),
}  # fmt: skip


def glm_problem(rng, family, level, size):
    """Return X, y, the truth, and X and y with the first 5% of the rows spoiled."""
    X = rng.normal(size=(500, 4))
    truth = np.array([level, 0.5, -0.4, 0.3, 0.0]) * (
        2 if size == 1 and family == "binomial" else 1
    )
    eta, bad_X = truth[0] + X @ truth[1:], X.copy()
    if family == "binomial":
        y = rng.binomial(size, special.expit(eta))
        if size == 1:  # a label can be grossly wrong only where the model is sure
            bad_X[:25] += 5 * np.sign(truth[1:])
        bad = np.where(truth[0] + bad_X[:25] @ truth[1:] > 0, 0, size)
    else:
        mean = np.exp(eta)
        y = rng.poisson(mean) if family == "poisson" else rng.gamma(size, mean / size)
        bad = np.rint(20 + mean[:25] * rng.uniform(20, 50, 25))
    return X, y, truth, bad_X, np.concatenate([bad, y[25:]])


def tweedie(rng, mean, power=1.6, dispersion=2.0):
    events = rng.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    scale = dispersion * (power - 1) * mean ** (power - 1)
    return rng.gamma(events * (2 - power) / (power - 1), scale)


def inflated(rng, eta, x, dispersion=0.0):
    frailty = rng.gamma(1 / dispersion, dispersion, len(eta)) if dispersion else 1
    return rng.poisson(np.exp(eta) * frailty) * (rng.random(len(eta)) > special.expit(x - 1))


def new_law(name, rng, n, width=3):
    """Return X, y, the true coefficients and the options of a law or a link."""
    X, truth = rng.uniform(-1.7, 1.7, (n, width)), np.zeros(width + 1)
    truth[:3] = 1.0, 0.5, -0.4
    family, _, link = name.partition(" ")
    if family == "binomial":
        truth = {"log": truth / 2 - 1.7 * (truth == 1), "identity": truth * [0.5, 0.2, 0.2, 0]}.get(
            link, truth - 1.3 * (truth == 1)
        )
    elif link == "identity":
        truth = truth * 4 + 6 * (truth == 1)
    eta, options = truth[0] + X @ truth[1:], {"family": family, "link": link or None}
    if family == "binomial":
        inverse = {"probit": special.ndtr, "cloglog": lambda t: -np.expm1(-np.exp(t))}
        chance = (inverse | {"log": np.exp, "identity": np.asarray})[link](eta)
        return X, rng.binomial(1, chance), truth, options
    mean = eta if link == "identity" else np.exp(eta)
    if family == "tweedie":
        y = tweedie(rng, mean)
    elif family == "poisson":
        y = rng.poisson(mean)
    elif family == "gamma":
        y = rng.gamma(4, mean / 4)
    elif family == "inflated":
        y = inflated(rng, eta, X[:, 0], 0.5 * bool(link))
        options = {"family": "poisson", "inflation": True}
    elif family == "rates":
        exposure = rng.uniform(0.2, 3, n)
        y = rng.poisson(mean * exposure) / exposure
        options = {"family": "poisson", "weights": exposure}
    else:
        y = rng.beta(40 * special.expit(eta), 40 * special.expit(-eta))
        options = {"family": "binomial"}
    return X, y, truth, options


NEW_LAWS = (
    "tweedie", "tweedie identity", "inflated", "inflated overdispersed", "rates", "shares",
    "poisson identity", "gamma identity", "binomial probit", "binomial cloglog", "binomial log",
    "binomial identity",
)  # fmt: skip
