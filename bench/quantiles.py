"""Quantiles and censored responses: speed against QuantReg, coverage, and gross errors' cost."""

from functools import partial

import command
import numpy as np
import statsmodels.api as sm
from problems.regressions import censored_case, quantile_case
from scipy import stats
from timing import race

import rhofast

LEVELS = (0.1, 0.5, 0.9)
N_GROSS = 10


def speed(options) -> None:
    rng = np.random.default_rng(options.seed)
    X = rng.normal(size=(20_000, 10))
    y = X.sum(axis=1) + rng.normal(size=len(X))
    print("| Quantile | rhofast, ms | QuantReg, ms | Ratio | Gap, standard errors |")
    for level in LEVELS:
        ours = partial(rhofast.regress, X, y, target=level)
        theirs = partial(sm.QuantReg(y, sm.add_constant(X)).fit, level)
        times, fits = race({"ours": ours, "peer": theirs})
        own, other, peer = 1e3 * times["ours"], 1e3 * times["peer"], fits["peer"]
        gap = np.abs((fits["ours"].params - peer.params) / peer.bse).max()
        print(f"| {level} | {own:.1f} | {other:.0f} | {other / own:.0f} | {gap:.2f} |")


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


def coverage(options) -> None:
    rng = np.random.default_rng(options.seed)
    print("| Case | Coverage, % | Squared error with 5% gross errors, over clean |")
    for law in (stats.norm(), stats.lognorm(1), stats.t(3)):
        for level in LEVELS:
            draw = partial(quantile_case, rng, law, level)
            study(f"{law.dist.name}, quantile {level}", draw, options.repeats)
    for law in (stats.norm(), stats.gumbel_l(), stats.t(3)):
        for share in (0.3, 0.7):
            draw = partial(censored_case, rng, law, share)
            study(f"{law.dist.name}, {share:.0%} censored", draw, options.repeats)


if __name__ == "__main__":
    command.run(__doc__, (speed, coverage), repeats={"type": int, "default": 300})
