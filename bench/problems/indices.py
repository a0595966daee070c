"""Simulated tables whose mean is a sum of functions of a few linear indices."""

import numpy as np

LINKS = (
    lambda u: u**2 / 1.4, lambda u: 1.4 * np.sin(1.5 * u), lambda u: 1.3 * np.tanh(2 * u),
    lambda u: 1.4 * np.cos(3 * u), lambda u: 1.6 * np.abs(u), lambda u: 3 * np.exp(-u * u),
    lambda u: np.logaddexp(0, 2 * u), lambda u: 1.4 * np.sin(2.5 * u),
)  # fmt: skip
BLOCKS = (
    lambda u, v: 2 * np.sin(u * v), lambda u, v: 3 * np.exp(-(u * u + v * v) / 2),
    lambda u, v: 2 * u / (1 + v * v),
)  # fmt: skip
KINDS = {"single": 1, "additive": 3, "two terms": 2, "three terms": 3, "block": 3, "mixed": 4}
DESIGNS = ("gaussian", "uniform", "correlated", "mixed types")


def problem(seed, n, d, kind):
    """Return X, y, new rows, the truth there, and the noise, all drawn from the seed."""
    rng = np.random.default_rng([seed, n, d, list(KINDS).index(kind)])
    X, design = rng.normal(size=(n + 4000, d)), rng.choice(DESIGNS)
    if design == "uniform":
        X = rng.uniform(-1, 1, X.shape)
    elif design == "correlated":
        X += rng.normal(size=(len(X), 1))
    elif design == "mixed types":
        X[:, 0], X[:, -1] = rng.gamma(2, size=len(X)), rng.integers(0, 6, len(X))
    Z, sparse = (X - X.mean(axis=0)) / X.std(axis=0), rng.random() < 0.5
    directions = rng.normal(size=(3, d))
    if sparse:
        directions[:, 5:] = 0
    if kind == "additive":
        directions = np.eye(d)[rng.permutation(d)[:3]]
    indices = directions @ Z.T
    indices /= indices.std(axis=1, keepdims=True)
    links = [LINKS[k] for k in rng.permutation(len(LINKS))]
    parts = [link(u) for link, u in zip(links, indices[: KINDS[kind]], strict=False)]
    if kind in ("block", "mixed"):
        parts = [BLOCKS[rng.integers(3)](*indices[:2]), *parts[2:] * (kind == "mixed")]
    truth, noise = sum(parts), rng.choice([0.1, 0.3, 0.6])
    return X[:n], rng.normal(truth[:n], noise), X[n:], truth[n:], noise
