"""Coverage of the 95% intervals of `regress`, and the share of clean rows that it flags."""

import argparse
import itertools
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import problems
from threadpoolctl import threadpool_limits

import rhofast

SETTINGS = {"clean": ("none", False), "10% gross": ("gross", False), "unequal": ("none", True)}


def cell(task):
    n, p, law, setting, seeds = task
    contamination, heteroscedastic = SETTINGS[setting]
    scores = []
    with threadpool_limits(1):
        for seed in seeds:
            rng = np.random.default_rng([seed, n, list(SETTINGS).index(setting)])
            X, y, truth = problems.regression(rng, n, p, law, contamination, heteroscedastic)
            fit = rhofast.regress(X, y)
            new, observed, other = problems.regression(rng, 50, p, law, "none", heteroscedastic)
            mean = truth[0] + new @ truth[1:]
            observed += mean - other[0] - new @ other[1:]
            covered = [
                (limits[:, 0] <= value) & (value <= limits[:, 1])
                for limits, value in (
                    (fit.confidence_interval(), truth),
                    (fit.mean_interval(new), mean),
                    (fit.prediction_interval(new), observed),
                )
            ]
            flagged = fit.outliers[n // 10 :].mean()
            scores.append([*(part.mean() for part in covered), flagged, *covered[0][:2]])
    return 100 * np.mean(scores, axis=0)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--n", type=int, nargs="+", default=[50, 200, 1000])
    parser.add_argument("--p", type=int, default=5)
    parser.add_argument("--laws", nargs="+", choices=problems.LAWS, default=list(problems.LAWS))
    parser.add_argument("--runs", type=int, default=400)
    parser.add_argument("--seed", type=int, default=1_000_000)
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.runs)
    tasks = list(itertools.product(options.n, [options.p], options.laws, SETTINGS, [seeds]))
    print("| n | errors | setting | coefficients | mean | new row | flagged | intercept | x1 |")
    with ProcessPoolExecutor() as pool:
        for (n, _, law, setting, _), row in zip(tasks, pool.map(cell, tasks), strict=True):
            cells = " | ".join(f"{value:.1f}" for value in row)
            print(f"| {n} | {law} | {setting} | {cells} |", flush=True)


if __name__ == "__main__":
    main()
