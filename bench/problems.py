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
