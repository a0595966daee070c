"""`glm`."""

import numpy as np
import pandas as pd
import pytest
from checks import check_result
from scipy import optimize, special, stats

import rhofast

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
    assert 2 < result.params[1] < 100 and "separation" in result.summary()


@pytest.mark.parametrize("value", [999, 1e12])
def test_glm_resists_a_large_cluster(value, rng):
    x = rng.normal(size=300)
    y = np.where(np.arange(300) < 90, value, rng.poisson(np.exp(1 + 0.5 * x)))
    np.testing.assert_allclose(rhofast.glm(x, y, family="poisson").params, [1, 0.5], atol=0.15)


def test_glm_resists_a_leverage_cluster_that_is_only_unusual(rng):
    X = rng.normal(size=(500, 3))
    y = rng.binomial(1, special.expit(0.5 + X @ [0.5, -0.5, 0.3]))
    X[:25, 0], y[:25] = 8, 0
    assert rhofast.glm(X, y, family="binomial").params[1] == pytest.approx(0.5, abs=0.3)


def likeliest(x, y, family):
    """Return the maximum likelihood of a model with one slope, and its standard errors."""
    design, unit = np.column_stack([np.ones(len(x)), x / x.max()]), np.array([1, x.max()])

    def loss(b):
        eta = design @ b
        return (np.logaddexp(0, eta) if family == "binomial" else np.exp(eta)).sum() - y @ eta

    best = optimize.minimize(loss, [np.log(y.mean()), 0], method="BFGS").x
    mean = (special.expit if family == "binomial" else np.exp)(design @ best)
    variances = mean * (1 - mean * (family == "binomial"))
    return best / unit, np.sqrt(np.linalg.inv(design.T * variances @ design).diagonal()) / unit


@pytest.mark.parametrize("spoiled", [False, True])
@pytest.mark.parametrize(
    ("family", "n", "level"), [("binomial", 30_000, -5), ("binomial", 1000, 0), ("poisson", 500, 1)]
)
def test_the_long_tail_of_a_skewed_column_is_kept(family, n, level, spoiled, rng):
    x = rng.lognormal(0, 1.5, n)
    eta = level + x * (0.1 if family == "binomial" else 3 / x.max())
    y = rng.binomial(1, special.expit(eta)) if family == "binomial" else rng.poisson(np.exp(eta))
    best, errors = likeliest(x, y, family)
    count = spoiled * n // 20
    x, y = np.append(x, np.full(count, 5 * x.max())), np.append(y, np.zeros(count))
    result = rhofast.glm(x, y, family=family)
    assert (np.abs(result.params - best) < 0.5 * errors).all()
    assert result.outliers[:n].sum() <= 2 and result.outliers[n:].all()


@pytest.mark.parametrize(("level", "zeros"), [(1, 0.9), (2, 0.7), (3, 0.6), (5, 0.7)])
def test_counts_that_are_mostly_zero_are_fitted_by_their_mean(level, zeros, rng):
    x = rng.normal(size=3000)
    y = rng.poisson(np.exp(level + 0.5 * x)) * (rng.random(3000) > zeros)
    mean, y[:30] = y[30:].mean(), 999_999
    result = rhofast.glm(x, y, family="poisson")
    assert result.predict(x[30:]).mean() == pytest.approx(mean, rel=0.1)
    assert result.outliers[:30].all() and result.outliers[30:].mean() < 0.01


def test_rare_counts_resist_outliers_that_outnumber_them(rng):
    x = rng.normal(size=3000)
    y = rng.poisson(np.exp(-4 + 0.3 * x))
    clean, y[:150] = rhofast.glm(x[150:], y[150:], family="poisson"), 80
    np.testing.assert_allclose(rhofast.glm(x, y, family="poisson").params, clean.params, atol=0.15)


@pytest.mark.parametrize("family", LAWS)
def test_a_long_table_is_fitted_on_all_its_rows_whatever_the_workers(family):
    X, y, options = glm_data(family, np.random.default_rng(0), 300_000)
    y[::20] = 0 if family == "binomial" else 1e6
    one, two = (rhofast.glm(X, y, **options, workers=workers) for workers in (1, 2))
    np.testing.assert_array_equal(one.params, two.params)
    assert (np.abs(one.params - TRUTH) < 4 * one.standard_errors).all()
    assert one.standard_errors.max() < 1.5e-3


def test_misaligned_series_are_refused():
    y = pd.Series([1, 0, 3, 2, 5, 4])
    with pytest.raises(ValueError, match="different indexes"):
        rhofast.glm(np.arange(6), y, family="poisson", offset=y[::-1])


def test_rare_overdispersed_events_with_unequal_trials(rng):
    x, trials = rng.normal(size=2000), np.ceil(rng.lognormal(3, 1.5, 2000)).astype(int)
    chance = special.expit(-4 + 0.5 * x)
    y = rng.binomial(trials, rng.beta(20 * chance, 20 * (1 - chance)))
    result = rhofast.glm(x, y, family="binomial", trials=trials)
    assert (np.abs(result.params - [-4, 0.5]) < 3.5 * result.standard_errors).all()
    assert result.errors.dispersion == pytest.approx((trials.mean() - 1) / 21, rel=0.35)
    assert result.outliers.mean() < 0.005
    check_result(result, x[:9])


def test_a_code_far_past_a_column_does_not_set_its_slope(rng):
    x = rng.normal(size=1000)
    y = rng.random(1000) < special.expit(-3 + 0.5 * x)
    clean, x[0], y[0] = rhofast.glm(x[1:], y[1:], family="binomial"), 999, False
    np.testing.assert_allclose(rhofast.glm(x, y, family="binomial").params, clean.params, 1e-3)


def test_many_long_tails_are_kept_and_a_cluster_beyond_them_is_not(rng):
    X = rng.standard_t(3, (20_000, 12))
    y = rng.poisson(np.exp(1 + X @ (1 / np.abs(X).max(axis=0))))
    X[:200, 0], y[:200] = 3 * np.abs(X[:, 0]).max(), 0
    result = rhofast.glm(X, y, family="poisson")
    assert result.outliers[:200].all() and result.outliers[200:].mean() < 0.005


@pytest.mark.parametrize("family", ["poisson", "binomial", "gamma"])
def test_a_long_table_solves_the_likelihood_equations(family, rng):
    X = np.column_stack([rng.lognormal(size=(20_000, 3)), rng.random(20_000) < 0.05])
    mean = np.exp(X @ [0.1, -0.3, 0, 1]).clip(0, 50)
    draws = {"poisson": rng.poisson(mean), "binomial": rng.poisson(mean) > 0}
    y = draws.get(family, rng.gamma(2, mean))
    result = rhofast.glm(X, y, family=family, contamination=None)
    parts = np.c_[np.ones(len(X)), X].T * result.residuals
    parts /= result.fitted if family == "gamma" else 1
    assert (np.abs(parts.sum(axis=1)) < 1e-5 * np.linalg.norm(parts, axis=1)).all()
