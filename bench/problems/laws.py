"""The laws of the distribution studies, ways to spoil their samples, and the Hellinger loss."""

import numpy as np
from scipy import stats

# Each is a family, its parameters, and whether its likelihood is unbounded near them.
SETTINGS = [
    ("norm", (3, 2), False), ("laplace", (-1, 0.5), False), ("logistic", (10, 3), False),
    ("cauchy", (0, 1), False), ("t", (3, 1, 2), False), ("t", (8, 0, 1), False),
    ("uniform", (2, 5), False), ("gennorm", (1.3, 0, 1), False), ("gennorm", (6, 0, 1), False),
    ("gennorm", (0.5, 0, 1), False), ("expon", (1, 2), False), ("gamma", (2.5, 1, 2), False),
    ("gamma", (12, 0, 1), False), ("gamma", (0.4, 0, 2), True), ("weibull_min", (1.8, 0, 3), False),
    ("weibull_min", (0.6, 5, 1), True), ("lognorm", (0.5, 0, 2), False),
    ("lognorm", (1.5, 3, 1), False), ("pareto", (2.6, 0, 1), False),
    ("genpareto", (0.3, 0, 1), False), ("genpareto", (-0.3, 1, 2), False),
    ("gumbel_r", (5, 2), False), ("genextreme", (-0.2, 0, 1), False),
    ("genextreme", (0.3, 10, 2), False), ("beta", (2, 5, 0, 1), False),
    ("beta", (0.6, 0.8, -1, 3), True), ("poisson", (4.0,), False), ("binom", (20, 0.4), False),
    ("nbinom", (3, 0.3), False),
]  # fmt: skip
SPOILS = ("none", "spread", "cluster", "far")


def draw(rng, law, n, spoil="none", share=0.05):
    """Draw from a frozen law, and replace the first rows by gross outliers."""
    x, count = law.rvs(n, random_state=rng).astype(float), int(share * n)
    centre, width = law.median(), law.ppf(0.75) - law.ppf(0.25)
    if spoil == "spread":
        x[:count] = centre + width * rng.choice([-1, 1], count) * rng.uniform(20, 100, count)
    elif spoil == "cluster":
        x[:count] = centre + width * rng.normal(30, 1, count)
    elif spoil == "far":
        x[:count] = centre + width * 10 ** rng.uniform(2, 6, count)
    return np.rint(x) if hasattr(law, "pmf") else x


def scipy_fit(name, x):
    """Return SciPy's parameters: from the family's own `fit`, or `stats.fit` if it is discrete."""
    family = getattr(stats, name)
    if hasattr(family, "fit"):
        return family.fit(x)
    x = np.maximum(x, 0)
    bounds = {"mu": (0, x.max())} if name == "poisson" else {"n": (1, 3 * x.max()), "p": (0, 1)}
    return stats.fit(family, x, bounds).params


def hellinger(first, second):
    """Return the squared Hellinger distance, over cells cut at both laws' quantiles."""
    if hasattr(first, "pmf"):
        k = np.arange(first.ppf(1e-12), first.ppf(1 - 1e-12) + 1)
        return 1 - np.sqrt(first.pmf(k) * np.nan_to_num(second.pmf(k))).sum()
    levels = 1 / (1 + np.exp(-np.linspace(-14, 14, 600)))
    edges = np.concatenate([first.ppf(levels), second.ppf(levels)])
    edges = np.concatenate([[-np.inf], np.unique(edges[np.isfinite(edges)]), [np.inf]])
    masses = [np.nan_to_num(np.diff(law.cdf(edges))).clip(0) for law in (first, second)]
    return 1 - np.sqrt(masses[0] * masses[1]).sum()
