"""How often `regress` and R's lmrob break down as outliers grow, and their times, up to p=200."""

import argparse
import itertools
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import peers
from threadpoolctl import threadpool_limits

import rhofast

KINDS = ("vertical", "one column", "all columns", "hidden")
SHARES = (0.1, 0.2, 0.3, 0.4)


def spoil(rng, n, p, kind, share):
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


def cell(task):
    n, p, kind, share, seed, runs = task
    draws = [
        spoil(np.random.default_rng([seed + run, p]), n, p, kind, share) for run in range(runs)
    ]
    with threadpool_limits(1):
        rhofast.regress(*draws[0][:2]).summary()  # imports what it needs
        start = time.perf_counter()
        own = [rhofast.regress(X, y).params for X, y, _ in draws]
        spent = time.perf_counter() - start
    theirs, times = peers.lmrob([draw[:2] for draw in draws])

    def broken(fits):
        errors = [
            np.sqrt(np.mean((fit[0] + X[-len(mean) :] @ fit[1:] - mean) ** 2))
            for fit, (X, _, mean) in zip(fits, draws, strict=True)
        ]
        return sum(not error < 1.5 for error in errors)

    return broken(own), broken(theirs), spent, times.sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--p", type=int, nargs="+", default=[5, 10, 20, 50, 200])
    parser.add_argument("--seed", type=int, default=1_000_000)
    options = parser.parse_args()
    print(f"Runs broken, rhofast/lmrob, with {SHARES} of the rows bad")
    with ProcessPoolExecutor() as pool:
        for p in options.p:
            n, runs = max(200, 8 * p), 20 if p <= 20 else 5 if p <= 50 else 1
            tasks = [(n, p, *pair, options.seed, runs) for pair in itertools.product(KINDS, SHARES)]
            out = np.array(list(pool.map(cell, tasks))).reshape(len(KINDS), len(SHARES), 4)
            speed = out[..., 3].sum() / out[..., 2].sum()
            counts = [" ".join(f"{a:.0f}/{b:.0f}" for a, b in row[:, :2]) for row in out]
            print(f"| {n} | {p} | {runs} | {' | '.join(counts)} | {speed:.0f}x |", flush=True)


if __name__ == "__main__":
    main()
