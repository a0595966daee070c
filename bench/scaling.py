"""Every public function from small to large input, through each kind of array, and under Ctrl-C."""

import os
import signal
import tempfile
import threading
import time
from functools import partial
from pathlib import Path

import command
import numpy as np
import pandas as pd
import polars as pl
from timing import peak_bytes, race

import rhofast
from rhofast.sklearn import MultiIndexRegressor, RhoRegressor

FAMILY = rhofast.kernels.anisotropic(2, [1, 3])


def decay(x, a, b):
    return a * np.exp(-b * x)


def spoiled(rng, y):
    y[rng.random(len(y)) < 0.05] += 100
    return y


def linear(rng, n):
    X = rng.uniform(0, 1, (n, 5))
    return X, spoiled(rng, 4 - 3 * X[:, 0] + 0.3 * rng.standard_t(5, n))


def curved(rng, n):
    X = rng.uniform(0, 1, (n, 5))
    return X, spoiled(rng, rng.normal(decay(X[:, 0], 4, 1), 0.3))


def amounts(rng, n):
    X = rng.uniform(0, 1, (n, 5))
    return X, spoiled(rng, rng.gamma(4, decay(X[:, 0], 1, 1)))


def sample(rng, n):
    return (spoiled(rng, rng.gamma(3, size=n)),)


def net(rng, n):
    return (-0.5 * (spoiled(rng, rng.normal(size=n)) - np.linspace(-1, 1, 20)[:, None]) ** 2,)


def image(rng, n):
    x = np.linspace(0, 12, round(n**0.5))
    return (rng.normal(np.sin(0.6 * x[:, None] + 0.8 * x), 0.5),)


# Each job, with its input, its largest n, and what it accepts.
JOBS = {
    "pairwise": (rhofast.pairwise, net, 1e7, "workers"),
    "select": (rhofast.select, net, 1e7, "workers"),
    "regress": (rhofast.regress, linear, 1e7, "workers frames"),
    "regress-summary": (lambda X, y: rhofast.regress(X, y).summary(), linear, 1e7, "frames"),
    "RhoRegressor": (lambda X, y: RhoRegressor().fit(X, y), linear, 1e7, "frames"),
    "glm": (partial(rhofast.glm, family="gamma"), amounts, 1e7, "workers frames"),
    "curve_fit": (lambda X, y: rhofast.curve_fit(decay, X[:, 0], y), curved, 1e7, ""),
    "select_model": (
        lambda X, y, **options: rhofast.select_model([X[:, :1], X], y, **options), linear, 1e7,
        "workers",
    ),
    "select_features": (rhofast.select_features, linear, 1e7, "frames"),
    "fit": (partial(rhofast.fit, "gamma"), sample, 1e7, "frames"),
    "fit-summary": (lambda x: rhofast.fit("gamma", x).summary(), sample, 1e7, "frames"),
    "histogram": (rhofast.histogram, sample, 1e7, "frames"),
    "select_kernel": (partial(rhofast.select_kernel, kernels=FAMILY), image, 1e7, "workers"),
    "smooth": (rhofast.smooth, image, 1e7, ""),
    "multi_index": (rhofast.multi_index, curved, 1e6, "frames"),
    "MultiIndexRegressor": (lambda X, y: MultiIndexRegressor().fit(X, y), curved, 1e6, "frames"),
}  # fmt: skip


def sizes(options):
    counts = [20, 1000, 10_000, 100_000, 1_000_000, 10_000_000]
    print(f"ms (peak bytes a row)\n| function | {' | '.join(f'n={n:,}' for n in counts)} |")
    for name in options.only:
        job, draw, most, _ = JOBS[name]
        cells = []
        for n in (n for n in counts if n <= most):
            call = partial(job, *draw(np.random.default_rng(options.seed), n))
            spent = race({"": call}, 0.3, 2)[0][""]
            cells.append(f"{spent * 1e3:,.{2 * (spent < 0.01)}f} ({peak_bytes(call) / n:.0f})")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def mapped(values, folder):
    path = Path(folder, f"{values.shape}.npy")
    np.save(path, values)
    return np.load(path, "r")


def inputs(options):
    kinds = {
        "float32": lambda values: values.astype("f4"),
        "strided": lambda values: values.repeat(2, 0)[::2],
        "mapped": lambda values: mapped(values, folder),
        "pandas": lambda values: (pd.Series if values.ndim == 1 else pd.DataFrame)(values),
        "polars": lambda values: (pl.Series if values.ndim == 1 else pl.DataFrame)(values),
    }
    print("Time over that on float64 arrays, at a tenth of the largest n")
    print(f"| function | {' | '.join(kinds)} | 2 workers | mapped, bytes a row |")
    for name in options.only:
        job, draw, most, accepts = JOBS[name]
        arrays = draw(np.random.default_rng(options.seed), int(most / 10))
        calls = {"": partial(job, *arrays)}
        with tempfile.TemporaryDirectory() as folder:
            for kind, convert in kinds.items():
                if "frames" in accepts or not kind.startswith("p"):
                    calls[kind] = partial(job, *map(convert, arrays))
            if "workers" in accepts:
                calls["workers"] = partial(job, *arrays, workers=2)
            times, size = race(calls, 0, 2)[0], peak_bytes(calls["mapped"]) / (most / 10)
        cells = (
            f"{times[key] / times['']:.2f}" if key in times else "" for key in (*kinds, "workers")
        )
        print(f"| {name} | {' | '.join(cells)} | {size:.0f} |", flush=True)


def longest_deafness(call):
    """Return the longest stretch of a call in which Python could not handle a signal."""
    stamps, done = [time.perf_counter()], threading.Event()
    signal.signal(signal.SIGINT, lambda *_: stamps.append(time.perf_counter()))

    def knock():
        while not done.wait(0.01):
            os.kill(os.getpid(), signal.SIGINT)

    thread = threading.Thread(target=knock)
    thread.start()
    call()
    done.set()
    thread.join()
    return np.diff([*stamps, time.perf_counter()]).max()


def interrupts(options):
    rng = np.random.default_rng(options.seed)
    for name in options.only:
        job, draw, most, _ = JOBS[name]
        print(
            f"{name}, n={most:.0e}: {longest_deafness(partial(job, *draw(rng, int(most)))):.2f} s"
        )
    for job, shape in (
        (rhofast.regress, (12_000, 1000)),
        (rhofast.select_features, (5000, 10_000)),
    ):
        X = rng.normal(size=shape)
        longest = longest_deafness(partial(job, X, rng.normal(X[:, 0])))
        print(f"{job.__name__}, {shape}: {longest:.2f} s")


if __name__ == "__main__":
    only = {"nargs": "+", "choices": JOBS, "default": list(JOBS)}
    command.run(__doc__, (sizes, inputs, interrupts), only=only)
