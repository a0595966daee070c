"""One adapter for each rival. `bench/README.md` says how to install them."""

import os
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np


def run_r(script, arrays, *arguments):
    """Pass arrays to an R script on one thread, and return the numbers that it writes."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "in"), Path(folder, "out")
        with source.open("wb") as file:
            for array in arrays:
                array.tofile(file)
        command = [
            "Rscript",
            Path(__file__).with_name(script),
            source,
            target,
            *map(str, arguments),
        ]
        subprocess.run(command, check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1"})
        return np.fromfile(target)


def in_other_python(job, X, y):
    """Return the answer of glum or abess and its least time, from the Python in $PEER_PYTHON."""
    python = os.environ.get("PEER_PYTHON", sys.executable)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "table.npz")
        np.savez(path, X, y)
        subprocess.run(
            [python, Path(__file__).with_name("other_python.py"), job, path],
            check=True, env=os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"},
        )  # fmt: skip
        answer, seconds = np.load(path).values()
    return answer, float(seconds)


def with_ones(X):
    return np.column_stack([np.ones(len(X)), X])


def least_squares(X, y):
    return np.linalg.lstsq(with_ones(X), y, rcond=None)[0]


def sklearn_huber(X, y):
    from sklearn.linear_model import HuberRegressor

    with warnings.catch_warnings(action="ignore"):
        model = HuberRegressor().fit(X, y)
    return np.append(model.intercept_, model.coef_)


def sklearn_glm(X, y, family, solver):
    from sklearn.linear_model import GammaRegressor, LogisticRegression, PoissonRegressor

    if family == "binomial":
        model = LogisticRegression(C=np.inf, solver=solver)
    else:
        model = {"poisson": PoissonRegressor, "gamma": GammaRegressor}[family](
            alpha=0, solver=solver
        )
    model.fit(X, y)
    return np.append(model.intercept_, model.coef_)


def statsmodels_huber(X, y):
    from statsmodels.robust.robust_linear_model import RLM

    return RLM(y, with_ones(X)).fit().params


def least_absolute(X, y):
    from statsmodels.regression.quantile_regression import QuantReg

    with warnings.catch_warnings(action="ignore"):
        return QuantReg(y, with_ones(X)).fit(max_iter=200, p_tol=1e-4).params


def lmrob(tables, repeats=1):
    """Run robustbase's lmrob.fit on (X, y) pairs of one shape.

    Return the coefficients (NaN where it stops with an error) and the least time of each, as
    measured inside R.
    """
    n, p = tables[0][0].shape
    columns = (np.column_stack([X, y]).T for X, y in tables)
    out = run_r("lmrob.R", columns, len(tables), n, p, repeats).reshape(len(tables), p + 2)
    return out[:, :-1], out[:, -1]


def glmrob(X, y, trials, family):
    """Return robustbase's coefficients, and its least time as measured inside R."""
    out = run_r("glmrob.R", [np.column_stack([X, y, trials]).T], *X.shape, family)
    return out[:-1], out[-1]


def robustbase(tables, family):
    """Return the coefficients of lmrob or, for a family, of glmrob. They are NaN where it fails."""
    parts = (
        part for X, y in tables for part in (np.array(X.shape, float), np.column_stack([X, y]).T)
    )
    out = run_r("robust.R", parts, len(tables), family)
    return np.split(out, np.cumsum([X.shape[1] + 1 for X, _ in tables])[:-1])


def r_surface(y, terms):
    """Return R's fits of an array, and its time: ppr with each smoother, or te for 0 terms."""
    columns = np.vstack([y.ravel(), np.indices(y.shape).reshape(y.ndim, -1) / len(y)])
    out = run_r("surface.R", [columns], y.size, len(columns), terms)
    return out[1:].reshape(-1, *y.shape), out[0]


def r_table(X, y, new, terms):
    """Return the predictions of mgcv's additive model and of ppr's smoothers, and mgcv's time."""
    table = np.column_stack([np.append(y, np.zeros(len(new))), np.vstack([X, new])])
    out = run_r("table.R", [table.T], len(y), len(table), X.shape[1], terms)
    return out[1:].reshape(4, -1), out[0]


def r_additive(X, y, new, family):
    """Return the linear predictor of mgcv's generalised additive model, and its time."""
    table = np.column_stack([np.append(y, np.zeros(len(new))), np.vstack([X, new])])
    out = run_r("additive.R", [table.T], len(y), len(table), X.shape[1], family)
    return out[1:], out[0]


def numba_pairwise():
    """Compile the plain loop over half the pairs, with fastmath."""
    import numba

    @numba.njit(fastmath=True, error_model="numpy")
    def from_roots(roots):
        m, n = roots.shape
        result = np.zeros((m, m))
        for j in range(m):
            for k in range(j):
                total = 0.0
                for i in range(n):
                    a, b = roots[j, i], roots[k, i]
                    total += (b - a) / np.sqrt(a * a + b * b + 1e-300)
                result[j, k] = total / np.sqrt(2.0)
                result[k, j] = -result[j, k]
        return result

    return lambda log_density: from_roots(np.exp(0.5 * log_density))
