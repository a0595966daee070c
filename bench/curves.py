"""`curve_fit` beside SciPy's: with no start, on NIST's problems, with outliers, and for speed."""

import itertools
import time
import warnings
from pathlib import Path

import command
import nist
import numpy as np
from scipy import optimize, special
from speed import race

import rhofast


def gaussian(x, a, centre, width):
    return a * np.exp(-0.5 * ((x - centre) / width) ** 2)


# Each has its function, whether x may have an offset, and its parameters. They are drawn by `u`
# (uniform) for an x that runs from `o` over a range `r`, and a y of size `h`.
SHAPES = {
    "decay": (
        lambda x, a, k, c: a * np.exp(-k * x) + c, False,
        lambda u, o, r, h: (h, u(2, 12) / r, h * u(-2, 5))),
    "decay from a time": (
        lambda x, a, life, c: a * np.exp(-(x - x.min()) / life) + c, True,
        lambda u, o, r, h: (-h, r / u(2, 12), h * u(-2, 5))),
    "two decays": (
        lambda x, a, j, b, k: a * np.exp(-j * x) + b * np.exp(-k * x), False,
        lambda u, o, r, h: (h, u(15, 40) / r, h * u(0.5, 1), u(1, 3) / r)),
    "sigmoid": (
        lambda x, a, mid, k, c: a * special.expit(k * (x - mid)) + c, True,
        lambda u, o, r, h: (h, o + r * u(0.25, 0.75), u(8, 50) / r, h * u(-2, 5))),
    "Gompertz": (
        lambda x, a, b, k: a * np.exp(-b * np.exp(-k * x)), False,
        lambda u, o, r, h: (h, u(3, 30), u(5, 12) / r)),
    "peak on a line": (
        lambda x, a, m, s, c, d: gaussian(x, a, m, s) + c + d * x, True,
        lambda u, o, r, h: (h, o + r * u(0.15, 0.85), r * u(0.01, 0.1), h * u(0, 3), h / r / 3)),
    "Lorentzian dip": (
        lambda x, a, m, s, c: c - a / (1 + ((x - m) / s) ** 2), True,
        lambda u, o, r, h: (h, o + r * u(0.15, 0.85), r * u(0.01, 0.1), h * u(1, 9))),
    "two peaks": (
        lambda x, a, m, s, b, n, t, c: gaussian(x, a, m, s) + gaussian(x, b, n, t) + c, True,
        lambda u, o, r, h: (h, o + r * u(0.15, 0.4), r * u(0.02, 0.07), h * u(0.4, 1),
                            o + r * u(0.55, 0.85), r * u(0.02, 0.07), h * u(0, 2))),
    "sinusoid": (
        lambda x, a, w, phase, c: a * np.sin(w * x + phase) + c, True,
        lambda u, o, r, h: (h, u(8, 200) / r, u(-3, 3), h * u(-2, 5))),
    "damped wave": (
        lambda x, a, life, hz, phase: a * np.exp(-x / life) * np.cos(2 * np.pi * hz * x + phase),
        False, lambda u, o, r, h: (h, r * u(0.2, 1), u(2, 25) / r, u(-3, 3))),
    "power law": (
        lambda x, a, b, c: a * x**b + c, False,
        lambda u, o, r, h: (h / r ** (b := u(0.3, 3)), b, h * u(0, 2))),
    "saturation": (
        lambda x, v, k: v * x / (k + x), False, lambda u, o, r, h: (h, r * u(0.02, 0.4))),
    "dose-response": (
        lambda x, low, top, ed50, n: low + (top - low) / (1 + (x / ed50) ** n), False,
        lambda u, o, r, h: (h * u(0, 0.3), 1.3 * h, r * u(0.03, 0.4), u(1, 4))),
}  # fmt: skip


def problem(rng, name, n_rows=500, share=0.1):
    """Return f, x, a spoilt y, the true parameters, the noise and the rows that are sound."""
    f, shifted, draw = SHAPES[name]
    extent, height = 10 ** rng.uniform(-6, 6, 2)
    offset = shifted * extent * rng.choice([0, 3, 100, 10_000])
    steps = np.linspace(0.002, 1, n_rows) if rng.random() < 0.5 else rng.uniform(0.002, 1, n_rows)
    x, truth = offset + extent * steps, np.array(draw(rng.uniform, offset, extent, height))
    noise, bad = height * rng.uniform(0.005, 0.06), rng.random(n_rows) < share
    y = rng.normal(f(x, *truth), noise)
    signs = rng.choice([1, rng.choice([-1, 1])], bad.sum())
    y[bad] += signs * height * rng.uniform(0.5, 5, bad.sum())
    return f, x, y, truth, noise, ~bad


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


CURVES = {
    "decay": (lambda x, a, b, c: a * np.exp(-b * x) + c, [5, 1.3, 1], [1, 1, 0], 0.2),
    "peak": (lambda x, a, b, c: a * np.exp(-(((x - b) / c) ** 2)), [4, 2, 0.7], [3, 1.7, 1], 0.1),
    "sigmoid": (lambda x, a, b, c: a / (1 + np.exp(b * (c - x))), [100, 3, 2], [80, 1, 1], 3),
    "wave": (lambda x, a, b, c: a * np.sin(b * x) * np.exp(-c * x), [2, 5, 0.3], [1, 4.7, 0], 0.1),
}  # fmt: skip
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
