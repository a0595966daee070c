"""How fast the slope's error falls under irregular laws, and how often its interval covers.

python bench/rates.py [--laws spike p4] [--sizes 200 800 3200] [--runs 100] [--seed 0]
"""

import argparse
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import stats

import rhofast
from rhofast.families import PowerExponential

Draw = Callable[[np.random.Generator, int], Any]


def spike(z: Any) -> Any:
    """Return the log of the density |z|^(-1/2) / 4 on [-1, 1]."""
    return np.where(np.abs(z) <= 1, -np.log(16 * np.abs(z)) / 2, -np.inf)


def draw_spike(rng: np.random.Generator, n: int) -> Any:
    return rng.choice([-1, 1], n) * rng.random(n) ** 2


def draw_p4(rng: np.random.Generator, n: int) -> Any:
    return rng.choice([-1, 1], n) * rng.gamma(4, size=n) ** 4


def of_scipy(law: Any) -> tuple[Any, Draw]:
    return law, lambda rng, n: law.rvs(n, random_state=rng)


LAWS: dict[str, tuple[Any, Draw]] = {
    "spike": (spike, draw_spike),
    "spike-auto": ("auto", draw_spike),
    "p4": (PowerExponential(4), draw_p4),
    "p4-given": (lambda z: -(np.abs(z) ** 0.25), draw_p4),
    "p4-auto": ("auto", draw_p4),
    "uniform": of_scipy(stats.uniform(-1, 2)),
    "exponential": of_scipy(stats.expon()),
    "gamma(1/2)": of_scipy(stats.gamma(0.5)),
    "gumbel": of_scipy(stats.gumbel_r()),
    "logistic": of_scipy(stats.logistic()),
}


def measure(name: str, n: int, runs: int, seed: int) -> tuple[float, str]:
    errors, draw = LAWS[name]
    rng, truth, found = np.random.default_rng([seed, n]), np.array([1.0, 2.0]), []
    for _ in range(runs):
        x = rng.uniform(-1, 1, n)
        y = truth[0] + truth[1] * x + draw(rng, n)
        fit = rhofast.regress(x, y, errors=errors)
        low, high = np.asarray(fit.confidence_interval()).T
        y[: n // 20] += 1e3 * y.std()
        spoilt = rhofast.regress(x, y, errors=errors).params[1] - truth[1]
        found.append([fit.params[1] - truth[1], spoilt, *(low <= truth) & (truth <= high)])
    clean, gross, intercept, slope = (np.array(found) ** 2).mean(axis=0)
    return clean**0.5, (
        f"error {clean**0.5:.3g}, squared error with 5% gross ×{gross / clean:.2f}, "
        f"coverage {intercept:.0%} and {slope:.0%}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--laws", nargs="+", default=list(LAWS), choices=list(LAWS))
    parser.add_argument("--sizes", nargs="+", type=int, default=[200, 800, 3200])
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.laws:
        errors = []
        for n in options.sizes:
            error, line = measure(name, n, options.runs, options.seed)
            errors.append(error)
            print(f"{name:12} n={n:<6} {line}", flush=True)
        if len(errors) > 1:
            print(f"{name:12} rate n^{np.polyfit(np.log(options.sizes), np.log(errors), 1)[0]:.2f}")


if __name__ == "__main__":
    main()
