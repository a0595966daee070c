"""Time rhofast beside its peers in one run, on one thread, with the answer beside the time."""

import command
import numpy as np
import peers
from problems import regressions
from timing import peak_bytes, race

import rhofast


def nets(options):
    rng, loop = np.random.default_rng(options.seed), peers.numba_pairwise()

    def gaussian_net(m, outliers, scales):
        x = rng.normal(size=2000)
        x[:outliers] = 1e8 if not scales else rng.normal(50, 5, outliers)
        scale = np.exp(scales * rng.uniform(-1, 1, (m, 1)))
        return -0.5 * ((x - rng.uniform(-2, 2, (m, 1))) / scale) ** 2 - np.log(scale)

    net = gaussian_net(500, 0, 0)
    times, answers = race(
        {
            "numba": lambda: loop(net),
            "one": lambda: rhofast.pairwise(net),
            "two": lambda: rhofast.pairwise(net, workers=2),
        },
        budget=4,
    )
    print(
        f"pairwise 500 x 2000: {times['one'] * 1e3:.1f} ms, {times['numba'] / times['one']:.2f}x "
        f"Numba; 2 workers {times['one'] / times['two']:.2f}x more; largest difference "
        f"{np.abs(answers['one'] - answers['numba']).max():.1e}"
    )
    for label, outliers, scales in (
        ("clean", 0, 0),
        ("5% at 1e8", 100, 0),
        ("5% at 50, scales too", 100, 0.7),
    ):
        net = gaussian_net(2000, outliers, scales)
        times, answers = race(
            {"numba": lambda net=net: loop(net), "select": lambda net=net: rhofast.select(net)}
        )
        print(
            f"select 2000 x 2000, {label}: {times['select'] * 1e3:.1f} ms, "
            f"{times['numba'] / times['select']:.0f}x Numba; index {answers['select'].index} "
            f"(all pairs {rhofast.pairwise(net).max(axis=1).argmin()}, "
            f"Numba {answers['numba'].max(axis=1).argmin()}); extra memory "
            f"{peak_bytes(lambda net=net: rhofast.select(net)) / net.nbytes:.2f} of the input"
        )


def fit_and_flag(X, y):
    result = rhofast.regress(X, y)
    return result.params, result.outliers


def regress(options):
    rng, law = np.random.default_rng(options.seed), options.law
    print(f"regress, {law} errors, 10% gross outliers: speed-up (RMS coefficient error)")
    print("| n | p | ms (error) | with flags | lmrob.fit | Huber | memory / X |")
    for n in options.n:
        for p in (p for p in options.p if n >= 4 * p):
            X, y, truth = regressions.regression(rng, n, p, law, "gross")
            jobs = {
                "ours": lambda X=X, y=y: rhofast.regress(X, y).params,
                "flags": lambda X=X, y=y: fit_and_flag(X, y)[0],
                "huber": lambda X=X, y=y: peers.sklearn_huber(X, y),
            }
            times, answers = race(jobs)
            fits, spent = peers.lmrob([(X, y)], 3 if n * p <= 100_000 else 1)
            answers["lmrob"], times["lmrob"] = fits[0], spent[0]
            errors = {name: np.sqrt(np.mean((one - truth) ** 2)) for name, one in answers.items()}
            rivals = [
                f"{times[name] / times['ours']:.1f}x ({errors[name]:.2g})"
                for name in ("lmrob", "huber")
            ]
            print(
                f"| {n:,} | {p} | {times['ours'] * 1e3:.3g} ({errors['ours']:.2g}) "
                f"| {times['flags'] * 1e3:.3g} | {' | '.join(rivals)} "
                f"| {peak_bytes(jobs['ours']) / X.nbytes:.2f} |",
                flush=True,
            )


def interfaces(options):
    import pandas as pd
    import polars as pl

    from rhofast.sklearn import RhoRegressor

    rng = np.random.default_rng(options.seed)
    X, y, _ = regressions.regression(rng, 1000, 5, "gaussian", "gross")
    frame = pd.DataFrame(X, columns=list("abcde"))
    polars, series = pl.DataFrame(X, schema=list("abcde")), pd.Series(y)
    labelled = frame.assign(g=rng.choice(["u", "v", "w"], 1000))
    data = frame.assign(y=y)
    times, _ = race(
        {
            "arrays": lambda: rhofast.regress(X, y),
            "pandas": lambda: rhofast.regress(frame, series),
            "polars": lambda: rhofast.regress(polars, y),
            "pandas with a factor": lambda: rhofast.regress(labelled, series),
            "RhoRegressor": lambda: RhoRegressor().fit(X, y),
            "RhoRegressor on pandas": lambda: RhoRegressor().fit(frame, series),
            "formula": lambda: rhofast.regress("y ~ a + b + c + d + e", data),
            "arrays with standard errors": lambda: rhofast.regress(X, y).standard_errors,
        }
    )
    print("n=1,000, p=5, ms:", ", ".join(f"{name} {t * 1e3:.2f}" for name, t in times.items()))


if __name__ == "__main__":
    command.run(
        __doc__,
        (nets, regress, interfaces),
        law={"choices": regressions.LAWS, "default": "gaussian"},
        n={"type": int, "nargs": "+", "default": [200, 1000, 10_000, 100_000, 1_000_000]},
        p={"type": int, "nargs": "+", "default": [2, 20]},
    )
