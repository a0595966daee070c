"""The laws on which kernel densities are scored."""

import numpy as np
from scipy import stats


def mixture(weights, means, deviations):
    parts = [stats.Normal(mu=m, sigma=s) for m, s in zip(means, deviations, strict=True)]
    return stats.Mixture(parts, weights=np.divide(weights, np.sum(weights)))


K = np.arange(8.0)
MIXTURES = {  # from Marron and Wand (1992)
    "gaussian": ([1], [0], [1]),
    "skewed": ([1, 1, 3], [0, 1 / 2, 13 / 12], [1, 2 / 3, 5 / 9]),
    "strongly skewed": (np.ones(8), 3 * ((2 / 3) ** K - 1), (2 / 3) ** K),
    "kurtotic": ([2, 1], [0, 0], [1, 0.1]),
    "outlier": ([1, 9], [0, 0], [1, 0.1]),
    "bimodal": ([1, 1], [-1, 1], [2 / 3, 2 / 3]),
    "separated": ([1, 1], [-1.5, 1.5], [0.5, 0.5]),
    "skewed bimodal": ([3, 1], [0, 1.5], [1, 1 / 3]),
    "trimodal": ([9, 9, 2], [-1.2, 1.2, 0], [0.6, 0.6, 0.25]),
    "claw": ([5, 1, 1, 1, 1, 1], [0, -1, -0.5, 0, 0.5, 1], [1] + [0.1] * 5),
    "smooth comb": (2 ** (5 - K[:6]), (65 - 96 / 2 ** K[:6]) / 21, 32 / 63 / 2 ** K[:6]),
}
OTHERS = {
    "exponential": stats.expon(), "lognormal": stats.lognorm(1), "gamma(0.5)": stats.gamma(0.5),
    "gamma(2)": stats.gamma(2), "uniform": stats.uniform(), "beta(2, 5)": stats.beta(2, 5),
    "pareto(2)": stats.pareto(2), "t(3)": stats.t(3), "cauchy": stats.cauchy(),
}  # fmt: skip


def laws():
    """Yield each law's name, a sampler, its density and its quantile function."""
    for name, parts in MIXTURES.items():
        law = mixture(*parts)
        yield name, lambda n, rng, law=law: law.sample(n, rng=rng), law.pdf, law.icdf
    for name, law in OTHERS.items():
        yield name, law.rvs, law.pdf, law.ppf
