"""`glm`'s links, weights and further laws, and the scikit-learn estimators on it."""

import numpy as np
import pandas as pd
import pytest
from checks import check_result
from scipy import integrate, optimize, special, stats
from sklearn.utils.estimator_checks import check_estimator

import rhofast
from rhofast.families import _tweedie
from rhofast.sklearn import RhoClassifier, RhoRegressor

INVERSES = {
    "log": np.exp, "logit": special.expit, "probit": special.ndtr, "identity": np.asarray,
    "cloglog": lambda eta: -np.expm1(-np.exp(eta)),
}  # fmt: skip
UNBOUNDED = ("poisson", "rates", "gamma", "tweedie")
CASES = [
    *(("binomial", link) for link in INVERSES), ("shares", "logit"), ("shares", "probit"),
    *((law, link) for law in UNBOUNDED for link in ("log", "identity")),
]  # fmt: skip
FAMILY = {"shares": "binomial", "rates": "poisson"}


def tweedie(rng, mean, power=1.7, dispersion=1.5):
    events = rng.poisson(mean ** (2 - power) / (dispersion * (2 - power)))
    scale = dispersion * (power - 1) * mean ** (power - 1)
    return rng.gamma(events * (2 - power) / (power - 1), scale)


def draw(law, rng, n=500):
    X = rng.uniform(-1, 1, (n, 2))
    chance = 0.4 + X @ [0.15, -0.1]
    return X, {
        "binomial": rng.binomial(1, chance), "shares": rng.beta(9 * chance, 9 - 9 * chance),
        "poisson": rng.poisson(9 * chance), "rates": rng.poisson(9 * chance) / 7,
        "gamma": rng.gamma(4, chance), "tweedie": tweedie(rng, 3 * chance),
    }[law].astype(float)  # fmt: skip


@pytest.mark.parametrize(("law", "link"), CASES)
def test_each_law_and_link_solves_its_weighted_score_equations(law, link, rng):
    (X, y), family, weights = draw(law, rng), FAMILY.get(law, law), rng.uniform(1, 3, 500)
    fit = rhofast.glm(X, y, family=family, link=link, weights=weights, contamination=None)
    design, inverse = np.column_stack([np.ones(500), X]), INVERSES[link]
    eta = design @ fit.params
    mean, rise = inverse(eta), (inverse(eta + 1e-6) - inverse(eta - 1e-6)) / 2e-6
    power = fit.errors.power or 1 + (family == "gamma")
    pull = weights * rise / (mean**power * (1 - mean * (family == "binomial")))
    step = np.linalg.solve(design.T * pull * rise @ design, design.T @ (pull * (y - mean)))
    assert (np.abs(step) < 0.05 * fit.standard_errors).all()
    np.testing.assert_allclose([fit.predict(X), fit.fitted], [mean, mean])
    response = fit._response
    scores, curvatures = response.derivatives(response.link(mean / fit._unit))
    np.testing.assert_allclose(
        scores / curvatures * fit._estimate.design.spreads[-1], (y - mean) / rise, 1e-5, 1e-8
    )
    low, high = fit.prediction_interval(X, 0.9).T
    assert np.mean((low <= y) & (y <= high)) > 0.8 and "std error" in fit.summary()


@pytest.mark.parametrize("link", ["log", "identity"])
@pytest.mark.parametrize("law", ["rates", "gamma", "tweedie"])
def test_gross_errors_units_and_order_do_not_move_a_fit(law, link, rng):
    (X, y), options = draw(law, rng), {"family": FAMILY.get(law, law), "link": link}
    clean, y[:25] = rhofast.glm(X[25:], y[25:], **options), 1e4
    fit, other = rhofast.glm(X, y, **options), rhofast.glm(X[::-1], y[::-1] / 1234, **options)
    assert (np.abs(fit.params - clean.params) < clean.standard_errors).all()
    np.testing.assert_allclose(1234 * other.predict(X), fit.predict(X), 2e-3)


def test_a_maximum_on_the_edge_of_the_range_is_found(rng):
    x = rng.uniform(0, 1, 400)
    y = rng.random(400) < special.expit(12 * x - 5)
    fit = rhofast.glm(x, y, family="binomial", link="log")
    top = x - x.max() - 1e-9  # the chance is 1 at the largest x
    best = optimize.minimize_scalar(
        lambda b: -stats.bernoulli.logpmf(y, np.exp(b * top)).sum(), bounds=(0.1, 9)
    )
    assert fit.params[1] == pytest.approx(best.x, rel=0.01) and "edge" in fit.summary()


@pytest.mark.parametrize(("power", "dispersion"), [(1.2, 1.0), (1.5, 0.02), (1.7, 3.0)])
def test_the_tweedie_density_integrates_to_its_distribution_function(power, dispersion):
    y, law = (
        np.linspace(0.5, 2.2, 401),
        _tweedie.CompoundPoisson(np.full(1, 2.0), dispersion, power),
    )
    density = np.exp(_tweedie.likelihood(y, 2 + 0 * y, dispersion + 0 * y, power)[0])
    assert integrate.simpson(density, x=y) == pytest.approx(np.ptp(law.cdf(y)), rel=1e-4)
    np.testing.assert_allclose(law.cdf(law.ppf(np.array([0.6, 0.99]))), [0.6, 0.99], 1e-6)


@pytest.mark.parametrize("power", [1.2, 1.8])
def test_the_tweedie_power_is_estimated(power, rng):
    x = rng.normal(size=2000)
    fit = rhofast.glm(x, tweedie(rng, np.exp(2 + 0.5 * x), power, 3.0), family="tweedie")
    assert fit.errors.power == pytest.approx(power, abs=0.04)
    assert fit.errors.dispersion == pytest.approx(3, rel=0.15)
    check_result(fit, x[:9])


@pytest.mark.parametrize("dispersion", [0.0, 0.5])
def test_inflation_is_maximum_likelihood_on_the_sound_rows(dispersion, rng):
    x = rng.normal(size=1500)
    frailty = rng.gamma(2, 0.5, 1500) if dispersion else 1
    y = rng.poisson(np.exp(1.5 + 0.4 * x) * frailty) * (rng.random(1500) > special.expit(x - 1))
    y[:50] = 9999
    fit = rhofast.glm(x, y, family="poisson", inflation=True)
    kept, found = ~fit.outliers, fit.errors.dispersion

    def loss(b):
        mean, chance = np.exp(b[0] + b[1] * x), special.expit(b[2] + b[3] * x)
        law = stats.nbinom(1 / found, 1 / (1 + found * mean)) if found else stats.poisson(mean)
        return -np.log((chance * (y == 0) + (1 - chance) * law.pmf(y))[kept]).sum()

    both = np.append(fit.params, fit.inflation_params)
    errors = np.append(fit.standard_errors, fit.inflation_standard_errors)
    assert (np.abs(optimize.minimize(loss, both).x - both) < 0.05 * errors).all()
    assert (np.abs(both - [1.5, 0.4, -1, 1]) < 4.5 * errors).all()
    assert found == pytest.approx(dispersion, abs=0.17) and fit.outliers[:50].all()
    np.testing.assert_allclose(fit.predict(x), fit.fitted)
    check_result(fit, x[:9])


def test_inflation_without_excess_zeros_keeps_the_counts(rng):
    X, y = draw("poisson", rng)
    y[0] = 0
    plain, fit = (rhofast.glm(X, y, family="poisson", inflation=one) for one in (False, True))
    assert (np.abs(fit.params - plain.params) < 2 * plain.standard_errors).all()


def test_new_rows_take_the_offset_that_the_fit_named(rng):
    frame = pd.DataFrame({"x": rng.normal(size=200), "t": rng.normal(size=200)})
    frame["y"], frame["w"] = rng.poisson(np.exp(1 + frame.t)), rng.uniform(1, 2, 200)
    fit = rhofast.glm("y ~ x", frame, family="poisson", offset="t", weights="w")
    np.testing.assert_allclose(fit.predict(frame), fit.fitted)
    np.testing.assert_array_equal(fit.mean_interval(frame), fit.mean_interval(frame, offset="t"))
    np.testing.assert_allclose(fit.predict(frame[["x"]], offset=0), fit.fitted / np.exp(frame.t))
    with pytest.raises(ValueError, match="offset=0"):
        fit.predict(frame[["x"]])


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, 0, -1, 2], {"family": "tweedie"}, "negative"),
        ([0, 0, 0, 0], {"family": "tweedie"}, "positive amounts"),
        ([1, 0, 1, 2], {"family": "gamma"}, "tweedie"),
        ([1, 0, 0.5, 1.5], {"family": "binomial"}, "too large"),
        ([1, 0, 0.5, 0.2], {"family": "binomial", "trials": 10}, "proportions with weights"),
        ([1, 0, 1, 2], {"family": "poisson", "link": "probit"}, "link"),
        ([1, 0, 1, 2], {"family": "poisson", "weights": [1, 1, -1, 1]}, "weights"),
        ([1, 0, 1.5, 2], {"family": "poisson", "inflation": True}, "whole counts"),
        ([1, 3, 1, 2], {"family": "poisson", "inflation": True}, "zeros"),
    ],
)
def test_what_a_law_cannot_fit_is_refused(y, options, message):
    with pytest.raises(ValueError, match=message):
        rhofast.glm([1, 2, 3, 4], y, **options)


@pytest.mark.parametrize(
    "estimator",
    [RhoClassifier(), *(RhoRegressor(family=one) for one in ("poisson", "gamma", "tweedie"))],
    ids=repr,
)
def test_scikit_learn_checks(estimator):
    check_estimator(estimator, on_skip=None)


def test_the_classifier_reads_frames_and_resists_codes(rng):
    X = pd.DataFrame({"x": rng.normal(size=600), "site": rng.choice(["a", "b"], 600)})
    y = np.where(rng.random(600) < special.expit(2 * X.x), "yes", "no")
    X.loc[:19, "x"] = 999
    model = RhoClassifier().fit(X, y)
    assert model.outliers_[:20].all() and model.score(X[20:], y[20:]) > 0.68


def test_a_level_with_no_costs_is_named_as_separation(rng):
    X, y = draw("tweedie", rng)
    X[:, 1], y[:60] = np.arange(500) < 60, 0
    with pytest.warns(UserWarning, match="separation: x2"):
        rhofast.glm(X, y, family="tweedie")
