"""Every public function from small to large input, through each kind of array, and under Ctrl-C."""

import argparse
import os
import signal
import threading
import time
import warnings

import numpy as np
import pandas as pd
import polars as pl
from speed import peak_bytes, race
from threadpoolctl import threadpool_limits

import rhofast
from rhofast.sklearn import MultiIndexRegressor, RhoRegressor


def decay(x, a, b):
    return a * np.exp(-b * x)


def square(y):
    side = int(len(y) ** 0.5)
    return y[: side * side].reshape(side, side)


def centred(y):
    return -0.5 * (y - np.linspace(0, 5, 20, dtype=y.dtype)[:, None]) ** 2


FAMILY = rhofast.kernels.anisotropic(2, [1, 3])
# Each job takes a table, a response and options. Then come its largest n, and what it accepts.
JOBS = {
    "pairwise": (lambda X, y, **kw: rhofast.pairwise(centred(y), **kw), 1e7, "workers"),
    "select": (lambda X, y, **kw: rhofast.select(centred(y), **kw), 1e7, "workers"),
    "regress": (rhofast.regress, 1e7, "workers frames"),
    "RhoRegressor": (lambda X, y: RhoRegressor().fit(X, y), 1e7, "frames"),
    "glm": (lambda X, y, **kw: rhofast.glm(X, y, family="gamma", **kw), 1e7, "workers frames"),
    "curve_fit": (lambda X, y: rhofast.curve_fit(decay, X[:, 0], y), 1e6, ""),
    "select_model": (lambda X, y, **kw: rhofast.select_model([X[:, :1], X], y, **kw), 1e6,
                     "workers"),
    "select_features": (rhofast.select_features, 1e6, "frames"),
    "fit": (lambda X, y: rhofast.fit("gamma", y), 1e7, ""),
    "histogram": (lambda X, y: rhofast.histogram(y), 1e7, ""),
    "smooth": (lambda X, y: rhofast.smooth(square(y)), 1e7, ""),
    "select_kernel": (lambda X, y, **kw: rhofast.select_kernel(square(y), FAMILY, **kw), 1e7,
                      "workers"),
    "multi_index": (rhofast.multi_index, 1e6, "frames"),
    "MultiIndexRegressor": (lambda X, y: MultiIndexRegressor().fit(X, y), 1e5, "frames"),
}  # fmt: skip


def table(seed, n):
    rng = np.random.default_rng(seed)
    X = rng.uniform(0, 1, (n, 5))
    y = np.abs(rng.normal(4 * np.exp(-X[:, 0]), 0.3))
    y[::20] += 40
    return X, y


def sizes(options):
    counts = [20, 1000, 10_000, 100_000, 1_000_000, 10_000_000]
    print(f"ms (peak bytes a row)\n| function | {' | '.join(f'n={n:,}' for n in counts)} |")
    for name in options.only:
        job, most, _ = JOBS[name]
        cells = []
        for n in (n for n in counts if n <= most):
            X, y = table(options.seed, n)
            call = {"": lambda job=job, X=X, y=y: job(X, y)}
            spent = race(call, 0.1, 1)[0][""]
            cells.append(f"{spent * 1e3:,.{2 * (spent < 0.01)}f} ({peak_bytes(call['']) / n:.0f})")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def inputs(options):
    X, y = table(options.seed, 200_000)
    kinds = {
        "float32": (X.astype("f4"), y.astype("f4")),
        "strided": (X.repeat(2, 0)[::2], y.repeat(2)[::2]),
        "pandas": (pd.DataFrame(X), pd.Series(y)),
        "polars": (pl.DataFrame(X), pl.Series(y)),
    }
    print(f"Time over that on float64 arrays\n| function | {' | '.join(kinds)} | 2 workers |")
    for name in options.only:
        job, _, accepts = JOBS[name]
        calls = {"": lambda job=job: job(X, y)}
        for kind, data in kinds.items():
            if "frames" in accepts or not kind.startswith("p"):
                calls[kind] = lambda job=job, data=data: job(*data)
        if "workers" in accepts:
            calls["workers"] = lambda job=job: job(X, y, workers=2)
        times = race(calls, 0, 2)[0]
        cells = (
            f"{times[key] / times['']:.2f}" if key in times else "" for key in (*kinds, "workers")
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def interrupts(options):
    """Report the longest stretch of a large call in which Python could not handle a signal."""
    for name in options.only:
        job, most, _ = JOBS[name]
        X, y = table(options.seed, int(most))
        stamps, done = [time.perf_counter()], threading.Event()
        signal.signal(signal.SIGINT, lambda *_, stamps=stamps: stamps.append(time.perf_counter()))

        def knock(done=done):
            while not done.wait(0.01):
                os.kill(os.getpid(), signal.SIGINT)

        thread = threading.Thread(target=knock)
        thread.start()
        job(X, y)
        done.set()
        thread.join()
        print(
            f"{name}, n={most:.0e}: {np.diff([*stamps, time.perf_counter()]).max():.2f} s",
            flush=True,
        )


def main():
    jobs = {job.__name__: job for job in (sizes, inputs, interrupts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=jobs)
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seed", type=int, default=1_000_000)
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        for job in options.jobs:
            jobs[job](options)


if __name__ == "__main__":
    main()
