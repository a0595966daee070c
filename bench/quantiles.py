"""Quantiles and censored responses: speed against QuantReg, coverage, and gross errors' cost."""

import argparse
from functools import partial
from timeit import repeat

import numpy as np
import statsmodels.api as sm
from scipy import stats

import rhofast

LEVELS = (0.1, 0.5, 0.9)
N_ROWS, N_GROSS = 200, 10


def speed(rng: np.random.Generator) -> None:
    X = rng.normal(size=(20_000, 10))
    y = X.sum(axis=1) + rng.normal(size=len(X))
    print("| Quantile | rhofast, ms | QuantReg, ms | Ratio | Gap, standard errors |")
    for level in LEVELS:
        ours = partial(rhofast.regress, X, y, target=level)
        theirs = partial(sm.QuantReg(y, sm.add_constant(X)).fit, level)
        own, other = (1e3 * min(repeat(one, number=1, repeat=5)) for one in (ours, theirs))
        peer = theirs()
        gap = np.abs((ours().params - peer.params) / peer.bse).max()
        print(f"| {level} | {own:.1f} | {other:.0f} | {other / own:.0f} | {gap:.2f} |")


def quantile_case(rng: np.random.Generator, law, level: float) -> tuple:
    """The errors' scale grows with the first column."""
    X = rng.uniform(-2, 2, (N_ROWS, 3))
    y = 1 + X.sum(axis=1) + (1 + 0.3 * X[:, 0]) * law.rvs(N_ROWS, random_state=rng)
    return X, y, {"target": level}, 1 + np.array([1, 0.3, 0, 0]) * law.ppf(level)


def censored_case(rng: np.random.Generator, law, share: float) -> tuple:
    X = rng.normal(size=(N_ROWS, 3))
    y = 1 + X.sum(axis=1) + law.rvs(N_ROWS, random_state=rng)
    limit, truth = np.quantile(y, 1 - share), 1 + np.array([law.median(), 0, 0, 0])
    return X, np.minimum(y, limit), {"censored": y > limit}, truth


def study(name: str, draw, repeats: int) -> None:
    hits, clean, spoiled = [], 0.0, 0.0
    for _ in range(repeats):
        X, y, options, truth = draw()
        fit = rhofast.regress(X, y, **options)
        low, high = fit.confidence_interval().T
        hits.append((low < truth) & (truth < high))
        y[:N_GROSS] += 100
        clean += ((fit.params - truth) ** 2).sum()
        spoiled += ((rhofast.regress(X, y, **options).params - truth) ** 2).sum()
    print(f"| {name} | {100 * np.mean(hits):.1f} | {spoiled / clean:.2f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--repeats", type=int, default=300)
    arguments = parser.parse_args()
    rng = np.random.default_rng(arguments.seed)
    speed(rng)
    print("\n| Case | Coverage, % | Squared error with 5% gross errors, over clean |")
    for law in (stats.norm(), stats.lognorm(1), stats.t(3)):
        for level in LEVELS:
            draw = partial(quantile_case, rng, law, level)
            study(f"{law.dist.name}, quantile {level}", draw, arguments.repeats)
    for law in (stats.norm(), stats.gumbel_l(), stats.t(3)):
        for share in (0.3, 0.7):
            draw = partial(censored_case, rng, law, share)
            study(f"{law.dist.name}, {share:.0%} censored", draw, arguments.repeats)


if __name__ == "__main__":
    main()
