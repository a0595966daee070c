"""Coverage of the 95% intervals of `regress`, and the share of clean rows that it flags."""

import itertools

import command
import numpy as np
from problems import regressions

import rhofast

SETTINGS = {"clean": ("none", False), "10% gross": ("gross", False), "unequal": ("none", True)}


def cell(task):
    n, p, law, setting, seeds = task
    contamination, heteroscedastic = SETTINGS[setting]
    scores = []
    for seed in seeds:
        rng = np.random.default_rng([seed, n, list(SETTINGS).index(setting)])
        X, y, truth = regressions.regression(rng, n, p, law, contamination, heteroscedastic)
        fit = rhofast.regress(X, y)
        new, observed, other = regressions.regression(rng, 50, p, law, "none", heteroscedastic)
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


def coverage(options):
    seeds = range(options.seed, options.seed + options.runs)
    tasks = list(itertools.product(options.n, [options.p], options.laws, SETTINGS, [seeds]))
    print("| n | errors | setting | coefficients | mean | new row | flagged | intercept | x1 |")
    for (n, _, law, setting, _), row in zip(tasks, command.spread(cell, tasks), strict=True):
        cells = " | ".join(f"{value:.1f}" for value in row)
        print(f"| {n} | {law} | {setting} | {cells} |", flush=True)


if __name__ == "__main__":
    command.run(
        __doc__,
        (coverage,),
        n={"type": int, "nargs": "+", "default": [50, 200, 1000]},
        p={"type": int, "default": 5},
        laws={"nargs": "+", "choices": regressions.LAWS, "default": list(regressions.LAWS)},
        runs={"type": int, "default": 400},
    )
