"""How often `regress` and R's lmrob break down as outliers grow, and their times, up to p=200."""

import itertools
import time

import command
import numpy as np
import peers
from problems.regressions import BREAKDOWNS, breakdown_problem

import rhofast

SHARES = (0.1, 0.2, 0.3, 0.4)


def cell(task):
    n, p, kind, share, seed, runs = task
    draws = [
        breakdown_problem(np.random.default_rng([seed + run, p]), n, p, kind, share)
        for run in range(runs)
    ]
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


def broken_runs(options):
    print(f"Runs broken, rhofast/lmrob, with {SHARES} of the rows bad")
    for p in options.p:
        n, runs = max(200, 8 * p), 20 if p <= 20 else 5 if p <= 50 else 1
        tasks = [
            (n, p, *pair, options.seed, runs) for pair in itertools.product(BREAKDOWNS, SHARES)
        ]
        out = np.array(list(command.spread(cell, tasks))).reshape(len(BREAKDOWNS), len(SHARES), 4)
        speed = out[..., 3].sum() / out[..., 2].sum()
        counts = [" ".join(f"{a:.0f}/{b:.0f}" for a, b in row[:, :2]) for row in out]
        print(f"| {n} | {p} | {runs} | {' | '.join(counts)} | {speed:.0f}x |", flush=True)


if __name__ == "__main__":
    command.run(
        __doc__, (broken_runs,), p={"type": int, "nargs": "+", "default": [5, 10, 20, 50, 200]}
    )
