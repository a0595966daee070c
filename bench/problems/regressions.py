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


BREAKDOWNS = ("vertical", "one column", "all columns", "hidden")


def breakdown_problem(rng, n, p, kind, share):
    """Return a table whose true coefficients are all 0, with a share of bad rows."""
    X, y, count = rng.normal(size=(n, p)), rng.normal(size=n), int(share * n)
    y[:count] += 60
    if kind == "one column":
        X[:count, 0] += 10
    elif kind == "all columns":
        X[:count] += 10 / np.sqrt(p)
    elif kind == "hidden":  # the bad rows break the correlation, but no column's range
        X[:count, 0] += 10
        X = 0.1 * X + X[:, -1:] * (np.arange(p) < p - 1)
    truth = rng.normal(size=p)
    return X, y + X @ truth, X[count:] @ truth


def sparse_problem(rng, spoil, correlation=0.0, size=5):
    X = rng.normal(size=(200, 1000))
    for j in range(1, 1000 * bool(correlation)):
        X[:, j] = correlation * X[:, j - 1] + np.sqrt(1 - correlation**2) * X[:, j]
    support = np.sort(rng.choice(1000, size, replace=False))
    y = X[:, support] @ rng.choice([-1.5, 1.5], size) + rng.normal(size=200)
    if spoil == "gross":
        y[:20] += rng.choice([-1, 1], 20) * rng.uniform(20, 100, 20)
    elif spoil == "near":
        y[:20] += 8
    elif spoil == "leverage":
        X[:20], y[:20] = X[:20] + 5, y[:20] + 6
    elif spoil == "few columns":
        X[np.ix_(range(20), support)] = rng.normal(8, 1, (20, size))
    return X, y, support


def quantile_case(rng: np.random.Generator, law, level: float, n: int = 200) -> tuple:
    """The errors' scale grows with the first column."""
    X = rng.uniform(-2, 2, (n, 3))
    y = 1 + X.sum(axis=1) + (1 + 0.3 * X[:, 0]) * law.rvs(n, random_state=rng)
    return X, y, {"target": level}, 1 + np.array([1, 0.3, 0, 0]) * law.ppf(level)


def censored_case(rng: np.random.Generator, law, share: float, n: int = 200) -> tuple:
    X = rng.normal(size=(n, 3))
    y = 1 + X.sum(axis=1) + law.rvs(n, random_state=rng)
    limit, truth = np.quantile(y, 1 - share), 1 + np.array([law.median(), 0, 0, 0])
    return X, np.minimum(y, limit), {"censored": y > limit}, truth
