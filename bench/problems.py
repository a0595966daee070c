"""Simulated regressions: the laws and kinds of contamination of the accuracy studies."""

import numpy as np

LAWS = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "laplace": lambda rng, n: rng.laplace(size=n),
    "t3": lambda rng, n: rng.standard_t(3, n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "uniform": lambda rng, n: rng.uniform(-(3**0.5), 3**0.5, n),
    "exponential": lambda rng, n: rng.exponential(size=n) - np.log(2),
}
CONTAMINATIONS = ("none", "gross", "near", "leverage10", "leverage30")


def correlated(rng, n, p):
    """Return normal columns, each correlated by 0.7 with the last."""
    X = rng.normal(size=(p, n))
    for j in range(1, p):
        X[j] = 0.7 * X[j - 1] + 0.51**0.5 * X[j]
    return np.ascontiguousarray(X.T)


def generalised(rng, n, p, family):
    """Return correlated X, a clean response of a family, and the true intercept and slopes."""
    X, truth = correlated(rng, n, p), np.append(0.5, rng.normal(size=p) * 0.6 / p**0.5)
    mean = np.exp(truth[0] + X @ truth[1:])
    draws = {
        "poisson": lambda: rng.poisson(mean),
        "gamma": lambda: rng.gamma(3, mean / 3),
        "binomial": lambda: rng.random(n) < mean / (1 + mean),
        "tweedie": lambda: rng.gamma(rng.poisson(mean**0.5), mean**0.5),
    }
    return X, draws[family]().astype(float), truth


def regression(rng, n, p, law="gaussian", contamination="none", heteroscedastic=False):
    """Return X (n by p), y, and the true intercept and slopes. Spoiled rows come first."""
    X = rng.normal(size=(n, p))
    truth = rng.normal(size=p + 1)
    errors = LAWS[law](rng, n)
    if heteroscedastic:
        errors *= np.exp(0.5 * X[:, 0].clip(-2.5, 2.5))
    count = n * (3 if contamination == "leverage30" else 1) // 10
    if contamination == "gross":
        errors[:count] = rng.choice([-1, 1], count) * rng.uniform(20, 100, count)
    elif contamination == "near":
        errors[:count] = rng.uniform(5, 6, count)
    elif contamination.startswith("leverage"):
        X[:count] = 5 + 0.5 * X[:count]
        errors[:count] = rng.normal(-50, 1, count)
    return X, truth[0] + X @ truth[1:] + errors, truth
