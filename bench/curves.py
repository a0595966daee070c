"""`curve_fit` beside SciPy's: with no start, on NIST's problems, with outliers, and for speed."""

import itertools
import time
import warnings
from pathlib import Path

import command
import numpy as np
from problems import nist
from problems.curves import CURVES, SHAPES, problem
from scipy import optimize
from timing import race

import rhofast


def attempt(fitter, *arguments):
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        warnings.simplefilter("ignore")
        try:
            return fitter(*arguments)[0]
        except RuntimeError, ValueError:
            return None


def unstarted(options):
    """Solved means within half the noise of the true curve. SciPy gets the sound rows alone."""
    print("| curve | solved | SciPy | median ms | slowest |")
    for name in SHAPES:
        solved, times = [], []
        for run in range(options.runs):
            f, x, y, truth, noise, sound = problem(np.random.default_rng([options.seed, run]), name)
            before = time.process_time()
            own = attempt(lambda *a: [rhofast.curve_fit(*a).params], f, x, y)
            times.append(1e3 * (time.process_time() - before))
            with np.errstate(all="ignore"):
                solved.append([
                    one is not None and np.mean((f(x, *one) - f(x, *truth)) ** 2) < noise**2 / 4
                    for one in (own, attempt(optimize.curve_fit, f, x[sound], y[sound]))
                ])  # fmt: skip
        own, theirs = np.mean(solved, axis=0)
        print(f"| {name} | {own:.0%} | {theirs:.0%} | {np.median(times):.0f} | {max(times):.0f} |")


def certified(options):
    print("Largest distance from NIST's values, in its standard errors: ours (SciPy's)")
    print("| problem | rows | start 1 | start 2 | no start | a tenth spoilt, no start: under 2 |")
    for name, f in nist.MODELS.items():
        x, y, first, second, values, errors = nist.read(options.nist / f"{name}.dat")

        def distance(fitter, y, start, f=f, x=x, values=values, errors=errors):
            found = attempt(fitter, f, x, y, start)
            return np.inf if found is None else np.abs((found - values) / errors).max()

        spoilt = 0
        for run in range(10):
            rng, bad = np.random.default_rng(options.seed + run), y.copy()
            rows = rng.choice(len(y), max(len(y) // 10, 1), replace=False)
            bad[rows] += np.ptp(y) * rng.uniform(1, 3, len(rows))
            spoilt += distance(rhofast.curve_fit, bad, None) < 2
        cells = (
            f"{distance(rhofast.curve_fit, y, one):.2f} "
            f"({distance(optimize.curve_fit, y, one):.2g})"
            for one in (first, second, None)
        )
        print(f"| {name} | {len(y)} | {' | '.join(cells)} | {spoilt} of 10 |", flush=True)


LOSSES = ("linear", "soft_l1", "huber", "cauchy", "arctan")


def outliers(options):
    x = np.linspace(0, 4, 200)
    print("| curve | outliers | error / clean least squares | / best loss= | time / cauchy's |")
    for (name, (f, truth, start, noise)), share in itertools.product(CURVES.items(), (0.1, 0.2)):

        def solve(y, loss, rows=slice(None), f=f, start=start):
            return optimize.least_squares(lambda p: f(x[rows], *p) - y[rows], start, loss=loss).x

        errors, ratios = [], []
        for run in range(options.runs):
            rng = np.random.default_rng(options.seed + run)
            y, bad = rng.normal(f(x, *truth), noise), rng.permutation(200) < 200 * share
            y[bad] += noise * rng.uniform(10, 50, bad.sum())
            jobs = {
                "ours": lambda y=y, f=f, start=start: rhofast.curve_fit(f, x, y, start).params,
                "cauchy": lambda y=y: solve(y, "cauchy"),
            }
            times, answers = race(jobs, 0, 1)
            fits = [answers["ours"], solve(y, "linear", ~bad), *(solve(y, one) for one in LOSSES)]
            errors.append([np.mean((f(x, *one) - f(x, *truth)) ** 2) for one in fits])
            ratios.append(times["ours"] / times["cauchy"])
        own, clean, *others = np.mean(errors, axis=0)
        cells = (own / clean, own / min(others), np.median(ratios))
        print(f"| {name} | {share:.0%} | {' | '.join(f'{one:.2f}' for one in cells)} |", flush=True)


def speed(options):
    print("| curve | rows | outliers | ms | speed over SciPy's soft_l1 | error over its |")
    for (name, (f, truth, start, noise)), n_rows, share in itertools.product(
        CURVES.items(), (30, 1000, 100_000), (0, 0.05)
    ):
        rng, x = np.random.default_rng(options.seed), np.linspace(0, 4, n_rows)
        y = rng.normal(f(x, *truth), noise) + 30 * noise * (rng.random(n_rows) < share)
        call = (f, x, y, start)
        times, answers = race({
            "ours": lambda call=call: rhofast.curve_fit(*call).params,
            "theirs": lambda call=call, noise=noise: optimize.curve_fit(
                *call, method="trf", loss="soft_l1", f_scale=noise)[0],
        }, 0.3)  # fmt: skip
        own, theirs = (np.mean((f(x, *one) - f(x, *truth)) ** 2) for one in answers.values())
        cells = (1e3 * times["ours"], times["theirs"] / times["ours"], own / theirs)
        print(f"| {name} | {n_rows} | {share:.0%} | {' | '.join(f'{one:.2f}' for one in cells)} |")


if __name__ == "__main__":
    command.run(
        __doc__,
        (unstarted, certified, outliers, speed),
        runs={"type": int, "default": 100},
        nist={"type": Path, "default": ".", "help": "the folder of NIST's .dat files"},
    )
