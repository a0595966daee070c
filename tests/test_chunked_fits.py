"""`regress`, `glm` and `fit` on Dask collections, against the same fits in memory."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

import rhofast
from rhofast._data import validation
from rhofast._engine.chunked import sampling

N = 70_000


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def split(values, count=3):
    return da.from_array(values, (len(values) // count + 1, 2)[: values.ndim], name=False)


def assert_same(parts, whole):
    assert parts.names == whole.names
    assert (np.abs(parts.params - whole.params) <= 0.1 * whole.standard_errors).all()
    assert isinstance(parts.outliers, da.Array)
    assert np.count_nonzero(parts.outliers.compute() != whole.outliers) <= 3
    assert parts.n_samples == pytest.approx(whole.n_samples)


def spoilt(rng, values, code):
    return np.where(rng.random(len(values)) < 0.02, code, values)


ERRORS = {
    "heavy": lambda rng, X: rng.standard_t(3, N),
    "edged": lambda rng, X: spoilt(rng, rng.random(N), 99),
    "skewed": lambda rng, X: rng.exponential(size=N),
    "uneven": lambda rng, X: spoilt(rng, rng.normal(size=N) * np.exp(X[:, 0] / 2), 999),
    "bump": lambda rng, X: rng.normal(size=N) + 5.5 * (rng.random(N) < 0.08),
}


@pytest.mark.parametrize("errors", ERRORS)
def test_regress(rng, errors):
    X = rng.normal(size=(N, 3))
    y = X[:, 0] + ERRORS[errors](rng, X)
    parts, whole = rhofast.regress(split(X), split(y, 4)), rhofast.regress(X, y)
    assert_same(parts, whole)
    assert parts.errors == whole.errors


def test_rows_that_the_sample_may_miss(rng):
    X = rng.normal(size=(N, 4))
    X[:, 3] = np.arange(N) < 2
    y = rng.normal(X.sum(axis=1))
    y[10], X[11, 0] = 1e9, 1e7
    parts = rhofast.regress(split(X), y, target="mean")
    whole = rhofast.regress(X, y, target="mean")
    assert_same(parts, whole)
    assert parts.outliers[10:12].compute().all()
    np.testing.assert_allclose(parts.standard_errors, whole.standard_errors, rtol=0.1)


def test_the_chunks_and_the_order_change_nothing(rng, monkeypatch):
    X = rng.integers(0, 9, (N, 2)).astype(float)  # so that most rows have many copies
    y, order = np.rint(X[:, 0] + 3 * rng.standard_t(3, N)), np.argsort(X[:, 0])
    first = rhofast.regress(split(X, 2), split(y, 2))
    monkeypatch.setattr(sampling, "_KEYS_AT_ONCE", 20_000)
    second = rhofast.regress(split(X[order], 5), split(y[order], 5))
    np.testing.assert_allclose(first.params, second.params, atol=1e-3 * first.standard_errors.min())


@pytest.mark.parametrize("family", ["poisson", "binomial", "gamma"])
def test_glm(rng, family):
    X, offset = rng.normal(size=(N, 2)), rng.random(N)
    mean = np.exp(X[:, 0] / 2 + offset)
    y = {
        "poisson": spoilt(rng, rng.poisson(mean), 999),
        "binomial": rng.random(N) < mean / (1 + mean),
        "gamma": spoilt(rng, rng.gamma(3, mean), 1e6),
    }[family]
    X[:300, 0] = 999
    parts = rhofast.glm(split(X), split(y), family=family, offset=split(offset, 2))
    whole = rhofast.glm(X, y, family=family, offset=offset)
    assert_same(parts, whole)
    np.testing.assert_allclose(parts.standard_errors, whole.standard_errors, rtol=0.05)
    predicted = parts.predict(split(X[300:]), offset=offset[300:])
    np.testing.assert_allclose(predicted.compute(), parts.fitted[300:].compute())


@pytest.fixture
def frame(rng):
    """Sorted by a factor, so that no partition has all its levels."""
    site = np.sort(rng.choice(["north", "east", "south"], N))
    x, w = rng.normal(size=N), rng.integers(0, 4, N)
    y = spoilt(rng, x + (site == "south") + rng.normal(size=N) / np.sqrt(w + 1e-3), np.nan)
    order = pd.CategoricalDtype(["low", "high"])
    dose = pd.Series(np.where(np.arange(N) < 9000, "high", "low")).astype(order)
    return pd.DataFrame(
        {"x": x, "site": site, "dose": dose, "k": np.arange(N) // 25_000, "y": y, "w": w}
    )


def test_frames_and_formulas(frame):
    table, columns = dd.from_pandas(frame, 4), ["x", "site", "dose"]
    options = {"nan_policy": "omit", "target": "mean"}
    whole = rhofast.regress(frame[columns], frame.y, weights=frame.w, **options)
    assert_same(rhofast.regress(table[columns], table.y, weights=table.w, **options), whole)
    options["weights"], formula = "w", "y ~ np.exp(x / 9) * site + C(k)"
    parts = rhofast.regress(formula, table, **options)
    whole = rhofast.regress(formula, frame, **options)
    assert_same(parts, whole)
    np.testing.assert_allclose(parts.residuals.compute(), whole.residuals, atol=1e-3)
    assert parts.mean_interval(table).shape == (N, 2)
    assert parts.test("site").p_value < 1e-6
    assert f"on {whole.n_samples} rows in 4 chunks" in parts.summary()
    np.testing.assert_allclose(parts.predict(frame[:5]), whole.predict(frame[:5]), atol=1e-3)


def test_series_and_pickles(frame):
    frame = frame[frame.w > 0].dropna()
    table = dd.from_pandas(frame, 2)
    parts = rhofast.regress(table[["x"]], table.y)
    assert_same(pickle.loads(pickle.dumps(parts)), rhofast.regress(frame[["x"]], frame.y))
    parts = rhofast.glm(table.x, table.w, family="poisson")
    assert_same(parts, rhofast.glm(frame.x, frame.w, family="poisson"))
    assert_same(rhofast.fit("norm", table.x), rhofast.fit("norm", frame.x))


def test_what_needs_all_rows_is_gathered_within_the_limit(frame, monkeypatch):
    frame = frame.dropna().reset_index(drop=True)
    table = dd.from_pandas(frame, 3)
    for formula in ("y ~ center(k)", "y ~ I(x > x.median())"):
        parts, whole = (rhofast.regress(formula, one) for one in (table, frame))
        np.testing.assert_array_equal(parts.params, whole.params)
    monkeypatch.setattr(validation, "MEMORY_LIMIT", 2**20)
    with pytest.raises(MemoryError, match="groups cannot be fitted in chunks"):
        rhofast.regress("y ~ x", table, groups="site")


def test_an_error_names_its_chunk(rng):
    y = rng.poisson(3, N).astype(float)
    y[-1] = -1
    with pytest.raises(ValueError, match="chunk that starts at row 46668, y has 1 negative"):
        rhofast.glm(split(rng.random(N)), split(y), family="poisson")


@pytest.mark.parametrize("family", ["gamma", "uniform", "poisson"])
def test_fit(rng, family):
    n = 250_000
    draws = {"gamma": rng.gamma(3, size=n), "uniform": rng.random(n), "poisson": rng.poisson(4, n)}
    x = spoilt(rng, draws[family], rng.integers(60, 900, n))
    parts, whole = rhofast.fit(family, split(x, 2)), rhofast.fit(family, x)
    assert_same(parts, whole)
    assert f"Outliers:  {whole.outliers.sum()}" in parts.summary()
