import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.interpolate import BSpline
from sklearn.utils.estimator_checks import parametrize_with_checks

import rhofast
from rhofast._dispatch import core
from rhofast._smoothers.scattered.growth import NAMES
from rhofast.sklearn import MultiIndexClassifier, MultiIndexRegressor

E, F = np.array([[1, 2, -2, 0, 0], [0, 2, 2, 0, 1]]) / 3
TRUTHS = {
    "constant": lambda X: 0 * X[:, 0],
    "linear": lambda X: X @ E,
    "single index": lambda X: np.cos(3 * X @ E),
    "additive": lambda X: X[:, 0] ** 2 + np.sin(2 * X[:, 3]),
    "projection pursuit": lambda X: np.tanh(3 * X @ E) + np.sin(2 * X @ F),
    "multi-index": lambda X: 4 * np.exp(-((X @ E) ** 2) - (X @ F) ** 2),
    "mixed": lambda X: 4 * np.exp(-(X[:, 0] ** 2) - X[:, 1] ** 2) + np.sin(2 * X[:, 4]),
}


def table(rng, name, n=1000):
    X = rng.normal(size=(n, 5))
    return X, rng.normal(TRUTHS[name](X), 0.2)


@pytest.mark.parametrize("n", [1, 7, 64, 65, 200])
def test_the_loops_match_scipys_splines(n, rng):
    u, sizes = rng.normal(size=(3, n)), [7, 5, 6]
    warps = np.array([[0.1, 0.5, -1.0, (size - 3) / 2] for size in sizes])
    places = ((np.arcsinh((u - 0.1) / 2) + 1) * warps[:, 3:]).clip(0, np.c_[sizes] - 3)
    a, b, c = (
        BSpline.design_matrix(t, np.arange(-3.0, size + 1), 3).toarray()
        for t, size in zip(places, sizes, strict=True)
    )
    basis = np.hstack([a, (b[:, :, None] * c[:, None]).reshape(n, -1)])
    terms, weights, wide = core.Terms([1, 2], sizes, warps, u), rng.random(n), rng.random((37, 3))
    gram, products = terms.normal_equations(weights, u[0])
    np.testing.assert_allclose(gram, basis.T * weights @ basis, atol=1e-9)
    np.testing.assert_allclose(products, weights * u[0] @ basis, atol=1e-9)
    np.testing.assert_allclose(terms.expand(wide), basis @ wide, atol=1e-9)
    np.testing.assert_allclose(terms.project(u.T.copy()), basis.T @ u.T, atol=1e-9)
    moved, own = core.Terms([1], [7], warps[:1], u[:1] + 1e-6), wide[:7, 0].copy()
    slopes = (moved.evaluate(own) - a @ own) / 1e-6
    np.testing.assert_allclose(moved.evaluate(own, 0), slopes, atol=1e-4)


@pytest.mark.parametrize("name", TRUTHS)
def test_it_finds_the_structure_among_outliers(name, rng):
    X, y = table(rng, name)
    y[:50] = rng.choice([-1, 1], 50) * 10 ** rng.uniform(1, 300, 50)
    fit, new = rhofast.multi_index(X, y), rng.uniform(-1.5, 1.5, (500, 5))
    truth = TRUTHS[name](new)
    assert fit.structure == name or (name == "constant" and np.ptp(fit.estimate) < 0.2)
    assert np.sqrt(np.mean((fit.predict(new) - truth) ** 2)) < 0.085
    assert fit.outliers[:50].all() and fit.outliers.sum() < 58 and 0.18 < fit.noise < 0.22
    low, high = fit.mean_interval(new, 0.9999 if name == "constant" else 0.99).T  # all or nothing
    assert np.mean((low < truth) & (truth < high)) > 0.85
    parts = sum(fit.components) + fit.remainder + fit.estimate.mean()
    np.testing.assert_allclose(parts, fit.estimate, atol=1e-9)


@pytest.mark.parametrize("name", NAMES)
def test_structure_restricts_the_choice(name):
    X, y = table(np.random.default_rng(0), "projection pursuit", 400)
    fit = rhofast.multi_index(X, y, structure=name)
    assert fit.structure == name
    assert len(fit.partition) <= {"constant": 0, "single index": 1, "multi-index": 1}.get(name, 9)


@pytest.mark.parametrize("p", [1, np.inf])
def test_other_norms(p, rng):
    X, y = table(rng, "single index")
    assert abs(rhofast.multi_index(X, y, p=p).directions[0] @ E) > 0.999


def test_units_repeats_and_constant_columns(rng):
    X, y = table(rng, "single index", 600)
    fit, units = rhofast.multi_index(X, y), np.array([1e-9, 1, 1e9, 3, 7])
    other = rhofast.multi_index(np.column_stack([(X + 100) * units, np.ones(600)]), 1e50 * y)
    np.testing.assert_allclose(other.estimate / 1e50, fit.estimate, atol=0.01)
    direction = other.directions[0, :5] * units
    assert abs(direction @ fit.directions[0]) > 0.9999 * np.linalg.norm(direction)
    repeated = rhofast.multi_index(
        X[:200].repeat(3, 0), rng.normal(TRUTHS["single index"](X[:200]).repeat(3), 0.2)
    )
    assert abs(repeated.directions[0] @ E) > 0.999


def test_one_column_whose_noise_varies(rng):
    x = rng.uniform(0, 6, 400)
    fit = rhofast.multi_index(x, np.sin(2 * x) + rng.normal(size=400) * np.where(x < 2, 0.03, 0.5))
    assert "varies" in fit.summary() and fit.outliers.sum() <= 4
    assert np.abs(fit.estimate - np.sin(2 * x))[x < 1.5].max() < 0.05
    assert fit.predict([1e6]) == fit.predict([1e300]) and abs(fit.predict([1e6])[0]) < 5


def test_frames_weights_missing_rows_and_pickles(rng):
    frame = pd.DataFrame({"x": rng.normal(size=400), "g": rng.choice(["a", "b"], 400)})
    weights = rng.choice([1, 100], 400)
    truth = frame.x**2 + (frame.g == "b")
    y = truth + rng.normal(size=400) / np.sqrt(weights)
    frame.loc[3, "x"] = np.nan
    fit = pickle.loads(
        pickle.dumps(rhofast.multi_index(frame, y, weights=weights, nan_policy="omit"))
    )
    assert fit.names == ("x", "g[b]") and 0.85 < fit.noise < 1.15
    np.testing.assert_allclose(fit.predict(frame[["g", "x"]]), fit.estimate)
    assert np.isnan(fit.estimate[3]) and np.nanmean((fit.estimate - truth) ** 2) < 0.07**2
    pyplot.close(fit.plot())


@pytest.mark.parametrize(
    ("shape", "options", "message"),
    [
        ((5, 2), {}, "too few rows"),
        ((99, 201), {}, "1 to 200"),
        ((50, 2), {"structure": "a"}, "'linear'"),
    ],
)
def test_refusals(shape, options, message):
    with pytest.raises(ValueError, match=message):
        rhofast.multi_index(np.ones(shape), np.ones(shape[0]), **options)


@parametrize_with_checks([MultiIndexRegressor(), MultiIndexClassifier()])
def test_scikit_learn(estimator, check):
    check(estimator)


@pytest.mark.parametrize(
    "truth", [lambda x: np.sin(100 * x), lambda x: 10.0 * (x > 0.9)], ids=["wave", "step"]
)
def test_fine_and_tall_features_are_no_noise(truth, rng):
    x = rng.random(1000)
    fit = rhofast.multi_index(x, rng.normal(truth(x), 0.1))
    assert np.quantile(np.abs(fit.estimate - truth(x)), 0.93) < 0.25


def test_copies_a_far_row_and_many_outliers(rng):
    X, y = table(rng, "single index")
    assert not rhofast.multi_index(X[:100].repeat(2, 0), rng.normal(size=100).repeat(2)).partition
    X[-1, 0], y[:300] = 1e300, 9999
    fit = rhofast.multi_index(X, y)
    assert abs(fit.directions[0] @ E) > 0.999 and fit.outliers[:300].all()


def test_counts_on_a_few_levels_are_not_taken_for_copies(rng):
    X = rng.integers(0, 5, (20_000, 2))
    mean = 1 + 0.5 * X[:, 0]
    assert np.abs(rhofast.multi_index(X, rng.poisson(mean)).estimate - mean).max() < 0.15


def test_a_line_holds_along_the_tail_of_a_skewed_column(rng):
    x = rng.lognormal(0, 1.5, 20_000)
    assert np.abs(rhofast.multi_index(x, rng.normal(x)).estimate - x).max() < 3


def test_many_cycles_are_followed_or_reported(rng):
    hours = np.arange(24 * 365)
    truth = 10 * np.sin(2 * np.pi * hours / 24)
    y = rng.normal(truth)
    assert np.std(rhofast.multi_index(hours[:1200], y[:1200]).estimate - truth[:1200]) < 0.5
    with pytest.warns(UserWarning, match="correlated along x1"):
        rhofast.multi_index(hours, y)


def test_small_counts_are_fitted_by_their_mean_with_or_without_copies(rng):
    X = rng.normal(size=(1500, 3))
    mean = np.exp(0.5 * X[:, 0] - 0.5)
    y = rng.poisson(mean)
    for rows in (np.arange(1500), rng.integers(0, 1500, 3000)):
        fitted = rhofast.multi_index(X[rows], y[rows]).predict(X)
        assert np.sqrt(np.mean((fitted - mean) ** 2)) < 0.15
