"""`curve_fit`, `select_model` and `select_features`."""

import itertools

import numpy as np
import pandas as pd
import pytest
from checks import check_result
from scipy import optimize

import rhofast
from rhofast._engine.selection.stepwise import Subsets
from rhofast._engine.selection.terms import Terms


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def test_curve_fit(rng):
    x = np.linspace(0, 4, 200)
    y, bad = rng.normal(decay(x, 5, 1.3, 1), 0.1), rng.random(200) < 0.15
    y[bad] += rng.uniform(2, 9, bad.sum())
    result = rhofast.curve_fit(decay, x, y, [1, 1, 0])
    expected, covariance = optimize.curve_fit(decay, x[~bad], y[~bad], [5, 1, 1])
    errors = np.sqrt(covariance.diagonal())
    params, own = result
    assert (np.abs(params - expected) < errors).all() and result.outliers[bad].all()
    np.testing.assert_allclose(np.sqrt(own.diagonal()), errors, 0.7)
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
    assert (result.n_samples, len(result.outliers)) == (110, 120)
    assert result.ranking[-1].label == "y ~ 1"


def test_select_features(rng):
    X = rng.normal(size=(200, 600))
    y = 2 * X[:, [3, 77, 500]].sum(axis=1) + rng.normal(size=200)
    X[:10] += 6
    y[10:20] = 1e6
    lines = []
    result = rhofast.select_features(X, y, progress=lines.append)
    assert {3, 77, 500} <= set(result.selected) and len(result.selected) <= 4 and lines
    check_result(result, X[:9])
    empty = rhofast.select_features(X, rng.standard_t(3, 200), prior="paper")
    assert len(empty.selected) <= 1 and empty.predict(X).shape == (200,)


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
    near, _ = Subsets(X, y, np.ones(60), 60, Terms(8, [], lambda _, size: 2 * size, 8)).search(())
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
    np.testing.assert_allclose(result.params, [100, 50, 5, 0], 0.12, 0.35)
    assert result.outliers[::25].all() and result.outliers.sum() < 11
    quiet, busy = np.diff(result.prediction_interval([1.0, 50.0])).ravel()
    assert busy > 2.5 * quiet


def test_a_narrow_exact_peak_and_a_large_offset(rng):
    x = np.linspace(0, 100, 200)
    exact = rhofast.curve_fit(peak, x, peak(x, 10, 50, 1, 1), [8, 49.5, 1.2, 0])
    np.testing.assert_allclose(exact.params, [10, 50, 1, 1])
    y = rng.normal(peak(x, 10, 50, 5, 1), 0.1)
    near, far = (rhofast.curve_fit(peak, x + t, y, [8, 48 + t, 4, 0]).params for t in (0, 1.7e9))
    np.testing.assert_allclose(far - [0, 1.7e9, 0, 0], near, 1e-3)


def test_a_strong_effect_is_no_outlier(rng):
    X = (rng.random((200, 10)) < 0.1) * 1.0
    selected = rhofast.select_features(X, rng.normal(50 * X[:, 2])).selected
    assert 2 in selected and len(selected) <= 2
    slope = rhofast.glm(X[:, 2], rng.poisson(np.exp(5 * X[:, 2])), family="poisson").params[1]
    assert slope == pytest.approx(5, abs=0.4)


def test_features_of_a_response_that_is_mostly_zero(rng):
    X = rng.normal(size=(300, 5))
    y = rng.poisson(np.exp(X[:, 0] - 1))
    assert 0 in rhofast.select_features(X, y).selected
    assert 0 in rhofast.select_features(X, y, links=["exp"]).selected


def test_curve_fit_keeps_its_arguments_when_the_noise_is_uneven(rng):
    x = np.linspace(0, 100, 400)
    y = rng.poisson(peak(x, 400, 50, 4, 2))
    result = rhofast.curve_fit(peak, x, y, [300, 48, 5, 0], np.full(400, 2.0), errors="laplace")
    assert "it varies with" in result.summary() and str(result.errors) == "laplace"
    assert result[0][1] == pytest.approx(50, abs=0.7)
    for weights, message in ((None, "weights is missing"), (-1, "must be positive")):
        with pytest.raises(ValueError, match=message):
            result.prediction_interval(x[:3], weights=weights)


def test_curve_fit_omits_the_rows_of_a_frame_that_f_cannot_use(rng):
    frame = pd.DataFrame({"t": np.linspace(0, 4, 200), "unused": np.nan})
    y = rng.normal(decay(frame.t, 5, 1.3, 1), 0.1)
    frame.loc[7, "t"] = np.nan
    result = rhofast.curve_fit(lambda f, *b: decay(f.t, *b), frame, y, [1, 1, 0], nan_policy="omit")
    assert np.flatnonzero(np.isnan(result.residuals)).tolist() == [7]
    with pytest.raises(ValueError, match="different indexes"):
        rhofast.curve_fit(decay, frame.t[::-1], pd.Series(y))


def test_select_model_does_not_depend_on_the_workers(rng):
    x = rng.uniform(-2, 2, 200)
    designs, y = [np.vander(x, k) for k in range(1, 6)], x**2 + rng.standard_t(3, 200)
    one, two = (rhofast.select_model(designs, y, workers=workers) for workers in (1, 2))
    assert one.ranking == two.ranking


@pytest.mark.parametrize("kind", ["amounts", "rare amounts", "rare events"])
def test_selections_on_a_response_that_is_mostly_zero(kind, rng):
    X = rng.normal(size=(3000, 6))
    latent = X[:, 1] - X[:, 2] + rng.normal(size=3000)
    y = latent > 3 if kind == "rare events" else np.maximum(latent - 2 * ("rare" in kind), 0)
    assert rhofast.select_features(X, y).selected.tolist() == [1, 2]
    assert rhofast.select_model([X[:, :1], X[:, 1:3], X[:, :4]], y).index == 1


@pytest.mark.parametrize("rate", [3, 10])
def test_a_curve_that_is_mostly_one_reading(rate, rng):
    x = np.linspace(0, 10, 2000)
    y = rng.normal(decay(x, 10, rate, 20), 0.2).round()
    expected = optimize.curve_fit(decay, x, y, [10, rate, 20])[0]
    np.testing.assert_allclose(rhofast.curve_fit(decay, x, y, [8, rate, 20]).params, expected, 0.03)


def test_a_skewed_leader_meets_rivals_that_cannot_take_its_law(rng):
    x = rng.uniform(0, 1, 300)
    y = 1 + 0.3 * x + 0.2 * rng.exponential(size=300)
    result = rhofast.select_features(x, y, links=["identity", "exp", "softplus"])
    assert result.selected.tolist() == [0]
    designs = [np.column_stack([np.ones(300), x]), np.column_stack([1 - x, x])]
    assert (
        len(rhofast.select_model(designs, 5 + x + rng.gumbel(size=300), intercept=False).ranking)
        == 2
    )
