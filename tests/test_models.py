"""`glm`, `curve_fit`, `select_model` and `select_features`."""

import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import optimize, special, stats

import rhofast
from rhofast._models.stepwise import Subsets

TRUTH = np.array([1.0, 0.5, -0.4])
LAWS = {
    "poisson": lambda eta: stats.poisson(np.exp(eta)),
    "binomial": lambda eta: stats.binom(30, special.expit(eta)),
    "gamma": lambda eta: stats.gamma(5, scale=np.exp(eta) / 5),
}


def glm_data(family, rng, n=600):
    X = rng.normal(size=(n, 2))
    y = LAWS[family](TRUTH[0] + X @ TRUTH[1:]).rvs(random_state=rng)
    return X, y, {"family": family, "trials": 30 if family == "binomial" else None}


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def check_result(result, X):
    copy = pickle.loads(pickle.dumps(result))
    np.testing.assert_array_equal(copy.predict(X), result.predict(X))
    low, high = copy.mean_interval(X).T
    assert (low < copy.predict(X)).all() and (copy.predict(X) < high).all()
    assert copy.prediction_interval(X).shape == (len(X), 2) and "std error" in copy.summary()
    pyplot.close(copy.plot())


@pytest.mark.parametrize("family", LAWS)
def test_glm_is_maximum_likelihood_on_clean_data(family, rng):
    X, y, options = glm_data(family, rng)
    result = rhofast.glm(X, y, **options)

    def loss(b):
        law = LAWS[family](b[0] + X @ b[1:])
        return -(law.logpdf(y) if family == "gamma" else law.logpmf(y)).sum()

    likeliest = optimize.minimize(loss, TRUTH)
    np.testing.assert_allclose(result.params, likeliest.x, atol=2e-3)
    design = np.column_stack([np.ones(len(X)), X])
    weights = 5 if family == "gamma" else LAWS[family](design @ likeliest.x).var()
    covariance = np.linalg.inv(design.T * weights @ design)
    np.testing.assert_allclose(result.standard_errors, np.sqrt(covariance.diagonal()), 0.15)
    assert result.outliers.sum() <= 1
    assert result.scale == pytest.approx(5**-0.5 if family == "gamma" else 1, rel=0.1)
    check_result(result, X[:9])


@pytest.mark.parametrize("family", LAWS)
def test_glm_resists_bad_responses_and_leverage(family, rng):
    X, y, options = glm_data(family, rng)
    clean = rhofast.glm(X[60:], y[60:], **options)
    X[:30], y[:30] = X[:30] + np.array([8, -8]), family == "gamma"
    y[30:60] = 0 if family == "binomial" else 1e12
    result = rhofast.glm(X, y, **options)
    assert (np.abs(result.params - clean.params) < 0.6 * clean.standard_errors).all()
    assert result.outliers[:60].mean() > 0.9


def test_overdispersed_counts_are_fitted_as_such(rng):
    x, exposure = rng.normal(size=500), rng.uniform(1, 9, 500)
    y = rng.poisson(exposure * np.exp(1 + 0.5 * x) * rng.gamma(2, 0.5, 500))
    frame = pd.DataFrame({"x": x, "y": y, "time": np.log(exposure)})
    result = rhofast.glm("y ~ x", frame, family="poisson", offset="time")
    assert result.errors.name == "negative binomial" and 0.38 < result.errors.dispersion < 0.65
    assert (np.abs(result.params - [1, 0.5]) < 3.5 * result.standard_errors).all()
    assert result.outliers.sum() <= 2
    np.testing.assert_allclose(result.predict(frame, offset="time"), y - result.residuals)


def test_separation_is_named(rng):
    X = pd.DataFrame(rng.normal(size=(80, 2)), columns=["dose", "age"])
    with pytest.warns(UserWarning, match="separation: dose"):
        result = rhofast.glm(X, X.dose > 0, family="binomial")
    assert 2 < result.params[1] < 30 and "separation" in result.summary()


def test_curve_fit(rng):
    x = np.linspace(0, 4, 200)
    y, bad = rng.normal(decay(x, 5, 1.3, 1), 0.1), rng.random(200) < 0.15
    y[bad] += rng.uniform(2, 9, bad.sum())
    result = rhofast.curve_fit(decay, x, y, [1, 1, 0])
    expected, covariance = optimize.curve_fit(decay, x[~bad], y[~bad], [5, 1, 1])
    errors = np.sqrt(covariance.diagonal())
    params, own = result
    assert (np.abs(params - expected) < errors).all() and result.outliers[bad].all()
    np.testing.assert_allclose(np.sqrt(own.diagonal()), errors, 0.4)
    check_result(result, x[:9])

    def jacobian(x, a, b, c):
        return np.column_stack([np.exp(-b * x), -a * x * np.exp(-b * x), np.ones(len(x))])

    scaled = rhofast.curve_fit(decay, 1e5 * x, 1e-9 * y, [1e-9, 1e-5, 0], jac=jacobian)
    assert (np.abs(scaled.params / [1e-9, 1e-5, 1e-9] - params) < 0.2 * errors).all()


def test_curve_fit_with_bounds_and_without_noise():
    x = np.linspace(0, 4, 50)
    np.testing.assert_allclose(rhofast.curve_fit(decay, x, decay(x, 5, 1.3, 1)).params, [5, 1.3, 1])
    y = decay(x, 5, 1.3, -0.3) + np.random.default_rng(0).normal(0, 0.1, 50)
    result = rhofast.curve_fit(decay, x, y, [1, 1, 1], bounds=(0, np.inf))
    assert result.params[2] == 0 and "At a bound: c" in result.summary()


@pytest.mark.parametrize("noise", ["standard_normal", "random"])
def test_select_model_finds_the_degree(noise, rng):
    x = rng.uniform(-2, 2, 250)
    y = 1 + x - x**3 + getattr(rng, noise)(250)
    y[:20] += 60
    designs = {degree: np.vander(x, degree + 1)[:, :-1] for degree in range(7)}
    result = rhofast.select_model(designs, y)
    assert (result.index, result.label, result.ranking[0].size) == (3, "3", 4)
    np.testing.assert_array_equal(result.params, rhofast.regress(designs[3], y).params)
    assert rhofast.select_model(designs, y, prior="paper").index == 3
    assert rhofast.select_model(designs, y, penalty=[0, 0, 0, 1e4, 1, 9, 9]).index == 4
    check_result(result, designs[3][:9])


def test_formulas_compete_on_the_same_rows(rng):
    frame = pd.DataFrame(rng.normal(size=(120, 3)), columns=["y", "a", "b"])
    frame["y"] += 2 * frame.a
    frame.loc[:9, "b"] = np.nan
    result = rhofast.select_model(["y ~ 1", "y ~ a", "y ~ a + b"], frame, nan_policy="omit")
    assert (result.label, result.n_samples, len(result.outliers)) == ("y ~ a", 110, 120)


def test_select_features(rng):
    X = rng.normal(size=(200, 600))
    y = 2 * X[:, [3, 77, 500]].sum(axis=1) + rng.normal(size=200)
    X[:10] += 6
    y[10:20] = 1e6
    lines = []
    result = rhofast.select_features(X, y, progress=lines.append)
    assert result.selected.tolist() == [3, 77, 500] and lines
    check_result(result, X[:9])
    empty = rhofast.select_features(X, rng.standard_t(3, 200), prior="paper")
    assert not len(empty.selected) and empty.predict(X).shape == (200,)


def test_links(rng):
    X = rng.normal(5, 2, (200, 40))
    y = np.exp(0.3 * X[:, 4] - 0.3 * X[:, 9] + 1) + rng.normal(0, 0.3, 200)
    y[:15] = -90
    result = rhofast.select_features(X, y, links=["identity", np.exp])
    assert (result.link, result.selected.tolist()) == ("exp", [4, 9])
    np.testing.assert_allclose(result.params, [1, 0.3, -0.3], atol=0.1)
    check_result(result, X[:9])


def test_the_subset_search_is_exhaustive_when_small(rng):
    X = rng.normal(size=(8, 60)) + 2 * rng.normal(size=60)
    y = X[1] - X[2] + 0.4 * X[5] + rng.normal(size=60)

    def score(subset):
        design = np.vstack([np.ones(60), X[list(subset)]]).T
        return 30 * np.log(np.linalg.lstsq(design, y, rcond=None)[1][0]) + 2 * len(subset)

    every = [one for size in range(9) for one in itertools.combinations(range(8), size)]
    near, _ = Subsets(X, y, np.ones(60), 60, lambda size: 2 * size, 8).search(())
    assert near[0] == min(every, key=score)


x, y = np.arange(8.0), np.array([1, 0, 3, 2, 5, 4, 9, 7.0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rhofast.glm(x, -y, family="poisson"), "negative"),
        (lambda: rhofast.glm(x, y / 9, family="binomial"), "fractional"),
        (lambda: rhofast.glm(x, y, family="binomial", trials=5), "exceed trials"),
        (lambda: rhofast.glm(x, y, family="gamma"), "nonpositive value, at row 1"),
        (lambda: rhofast.glm(x, y, family="poisson", offset=[1, 2]), "offset has 2"),
        (lambda: rhofast.curve_fit(lambda x, a: a, x, y), "f returned shape"),
        (lambda: rhofast.curve_fit(lambda x, a: np.log(x - a), x, y), "NaN"),
        (lambda: rhofast.curve_fit(decay, x, y, [1, 1, 1], bounds=(2, 3)), "within bounds"),
        (lambda: rhofast.select_model([x, x[1:]], y), r"designs\[1\]: X has 7 rows"),
        (lambda: rhofast.select_model([x, x**2], y, prior=[0, 0]), r"\(75\)"),
        (lambda: rhofast.select_features(x, y, links=[np.sin]), "not monotone"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def peak(x, a, centre, width, base):
    return a * np.exp(-0.5 * ((x - centre) / width) ** 2) + base


def test_counts_that_are_mostly_zero_keep_their_peak(rng):
    x = np.linspace(0, 100, 200)
    y = rng.poisson(peak(x, 100, 50, 5, 0))
    y[::25] += 300
    result = rhofast.curve_fit(peak, x, y, [80, 48, 7, 0])
    np.testing.assert_allclose(result.params, [100, 50, 5, 0], 0.08, 0.1)
    assert result.outliers[::25].all() and result.outliers.sum() < 11
    quiet, busy = np.diff(result.prediction_interval([1.0, 50.0])).ravel()
    assert busy > 5 * quiet


def test_a_narrow_exact_peak_and_a_large_offset(rng):
    x = np.linspace(0, 100, 200)
    exact = rhofast.curve_fit(peak, x, peak(x, 10, 50, 1, 1), [8, 49.5, 1.2, 0])
    np.testing.assert_allclose(exact.params, [10, 50, 1, 1])
    y = rng.normal(peak(x, 10, 50, 5, 1), 0.1)
    near, far = (rhofast.curve_fit(peak, x + t, y, [8, 48 + t, 4, 0]).params for t in (0, 1.7e9))
    np.testing.assert_allclose(far - [0, 1.7e9, 0, 0], near, 1e-3)


def test_a_strong_effect_is_no_outlier(rng):
    X = (rng.random((200, 10)) < 0.1) * 1.0
    assert rhofast.select_features(X, rng.normal(50 * X[:, 2])).selected.tolist() == [2]
    slope = rhofast.glm(X[:, 2], rng.poisson(np.exp(5 * X[:, 2])), family="poisson").params[1]
    assert slope == pytest.approx(5, abs=0.3)


def test_features_of_a_response_that_is_mostly_zero(rng):
    X = rng.normal(size=(300, 5))
    y = rng.poisson(np.exp(X[:, 0] - 1))
    assert 0 in rhofast.select_features(X, y).selected
    assert 0 in rhofast.select_features(X, y, links=["exp"]).selected


@pytest.mark.parametrize("value", [30, 9999])
def test_glm_resists_a_large_cluster(value, rng):
    x = rng.normal(size=300)
    y = np.where(np.arange(300) < 90, value, rng.poisson(np.exp(1 + 0.5 * x)))
    np.testing.assert_allclose(rhofast.glm(x, y, family="poisson").params, [1, 0.5], atol=0.15)


def test_glm_resists_a_leverage_cluster_that_is_only_unusual(rng):
    X = rng.normal(size=(500, 3))
    y = rng.binomial(1, special.expit(0.5 + X @ [0.5, -0.5, 0.3]))
    X[:25, 0], y[:25] = 8, 0
    assert rhofast.glm(X, y, family="binomial").params[1] == pytest.approx(0.5, abs=0.3)


def test_remote_labels_that_are_barely_possible_are_set_aside(rng):
    X = rng.normal(size=(500, 3))
    y = rng.binomial(1, special.expit(X @ [1, -0.8, 0.6]))
    clean = rhofast.glm(X[3:], y[3:], family="binomial")
    X[:3], y[:3] = [6, -1, 1], 0
    result = rhofast.glm(X, y, family="binomial")
    np.testing.assert_allclose(result.params, clean.params, atol=0.01)
