"""The hot loops alone, as cases of `rhofast bench`. Each answer is its error against NumPy."""

import timeit
from typing import Any

import numpy as np

from rhofast._cli.cases import Case, Job, check_size
from rhofast._data.validation import Floats
from rhofast._dispatch import core
from rhofast.families._catalogue import COMPILED
from rhofast.families._laws import GAUSSIAN


def limits() -> dict[str, float]:
    """Measure how fast one core does multiply-adds, and reads from memory."""
    n_rounds, values = 2_000_000, np.ones(2**25)
    adding = min(timeit.repeat(lambda: core.multiply_adds(n_rounds, 0.5), number=1, repeat=3))
    reading = min(timeit.repeat(lambda: core.read_all(values), number=1, repeat=3))
    return {
        "operations_per_second": core.multiply_adds(1, 0.5)[0] * n_rounds / adding,
        "bytes_per_second": values.nbytes / reading,
    }


def _against(expected: Any) -> Any:
    return lambda found: {"error": float(np.abs(found - expected).max() / np.abs(expected).max())}


def _newton_pass(rng: np.random.Generator, workers: int, n: int, p: int) -> Job:
    """One pass for a likelihood's value, gradient and Hessian, which here is least squares."""
    check_size(2 * n * p)
    rows, kernel = core.Rows(p, n, 0), GAUSSIAN.kernel(n)
    rows.data[:], rows.response[:] = rng.normal(size=(p, n)), rng.normal(size=n)
    rows.workers = workers

    def step() -> Floats:
        theta = np.append(np.zeros(p), [1.0, 0.0])
        rows.climb(kernel, core.PLAIN, theta, (0, 1, 1, 0.5), np.inf)
        return theta[:p]

    X, y = rows.data, rows.response
    return step, _against(np.linalg.lstsq(X @ X.T, X @ y, rcond=None)[0])


def _density(rng: np.random.Generator, workers: int, n: int) -> Job:
    check_size(4 * n)
    z = rng.gamma(3, size=n)
    return lambda: COMPILED["gamma"].log_density(z, [3]), _against(2 * np.log(z) - z - np.log(2))


def _splines(rng: np.random.Generator, workers: int, n: int) -> Job:
    """The normal equations of three ridges. Their splines sum to 1, which gives the check."""
    check_size(5 * n)
    u, weights = rng.normal(size=(3, n)), rng.random(n)
    terms = core.Terms([1] * 3, [20] * 3, np.tile([0, 0.3, -1, 8.5], (3, 1)), u)
    return lambda: terms.normal_equations(weights, u[0])[0].sum(), _against(9 * weights.sum())


def _spectra(rng: np.random.Generator, workers: int, m: int, n: int) -> Job:
    check_size(m * n)
    stored, weights = rng.random((m, 1, n), np.float32), rng.random((1, n), np.float32)

    def sums() -> Floats:
        out = np.empty((m, 1))
        core.spectral_sums(stored, np.arange(m, dtype=np.intp), 0.0, weights, True, out)
        return out

    return sums, _against(stored[:, 0] ** 2 @ weights.T.astype(float))


LOOPS = {
    "loop-newton": Case(
        _newton_pass,
        {"n": 100_000, "p": 20},
        lambda n, p: (n * (p + 4) * (p + 6) / 2, 8 * n * (p + 1)),
        threaded=True,
    ),
    "loop-density": Case(_density, {"n": 10_000}, lambda n: (25 * n, 0)),
    "loop-splines": Case(_splines, {"n": 100_000}, lambda n: (250 * n, 40 * n)),
    "loop-spectra": Case(_spectra, {"m": 1000, "n": 16_384}, lambda m, n: (m * n, 4 * m * n)),
}
