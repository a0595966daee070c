"""Squared coefficient error of `regress` over the best of four peers, and its efficiency."""

import itertools

import command
import numpy as np
import peers
from problems import regressions

import rhofast

RUNS = {50: 400, 200: 200, 1000: 100, 10_000: 30}


def ours(X, y):
    return rhofast.regress(X, y).params


def mean_errors(task):
    """Return the mean squared error of rhofast, of MM and of some other methods, in one cell."""
    n, p, law, contamination, seed, runs, others = task
    key = [n, list(regressions.LAWS).index(law), regressions.CONTAMINATIONS.index(contamination)]
    draws = [
        regressions.regression(np.random.default_rng([seed + run, *key]), n, p, law, contamination)
        for run in range(runs)
    ]
    tables, truths = [draw[:2] for draw in draws], np.array([draw[2] for draw in draws])
    fits = [[method(*table) for table in tables] for method in (ours, *others)]
    fits.insert(1, peers.lmrob(tables)[0])
    first = int(law == "exponential")  # the peers' intercepts mean other things there
    errors = ((np.array(fits) - truths)[..., first:] ** 2).sum(axis=2)
    return np.nanmean(errors, axis=1)


def cells(options):
    seed = options.seed
    others = (peers.least_squares, peers.statsmodels_huber, peers.least_absolute)
    for n in (50, 200, 1000):
        grid = itertools.product(regressions.LAWS, regressions.CONTAMINATIONS)
        tasks = [(n, 5, law, kind, seed, RUNS[n], others) for law, kind in grid]
        errors = np.array(list(command.spread(mean_errors, tasks)))
        ratios = (errors[:, 0] / errors[:, 1:].min(axis=1)).reshape(len(regressions.LAWS), -1)
        print(f"n={n}: geometric mean {np.exp(np.log(ratios).mean()):.2f}", end=", ")
        print(f"worst {ratios.max():.2f}\n| errors | {' | '.join(regressions.CONTAMINATIONS)} |")
        for law, row in zip(regressions.LAWS, ratios, strict=True):
            print(f"| {law} | {' | '.join(f'{ratio:.2f}' for ratio in row)} |", flush=True)


def efficiency(options):
    seed = options.seed
    sizes = [(50, 5, 2000), (200, 5, 2000), (1000, 5, 600), (100, 20, 500)]
    tasks = [(n, p, "gaussian", "none", seed, runs, (peers.least_squares,)) for n, p, runs in sizes]
    for (n, p, _), (own, mm, best) in zip(sizes, command.spread(mean_errors, tasks), strict=True):
        print(f"Gaussian efficiency, n={n}, p={p}: {best / own:.3f} (MM {best / mm:.3f})")
    tasks = [(n, 5, "uniform", "none", seed, 3 * RUNS[n], ()) for n in (1000, 10_000)]
    for task, (own, mm) in zip(tasks, command.spread(mean_errors, tasks), strict=True):
        print(f"Uniform errors, n={task[0]}: squared error {mm / own:.0f}x below MM")


if __name__ == "__main__":
    command.run(__doc__, (efficiency, cells))
