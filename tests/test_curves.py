"""`curve_fit`."""

import contextlib
import pickle

import numpy as np
import pandas as pd
import pytest
from checks import check_result
from scipy import optimize, special

import rhofast
from rhofast._dispatch import core


def decay(x, a, b, c):
    return a * np.exp(-b * x) + c


def peak(x, a, centre, width, base):
    return a * np.exp(-0.5 * ((x - centre) / width) ** 2) + base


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


@pytest.mark.parametrize("rate", [3, 10])
def test_a_curve_that_is_mostly_one_reading(rate, rng):
    x = np.linspace(0, 10, 2000)
    y = rng.normal(decay(x, 10, rate, 20), 0.2).round()
    expected = optimize.curve_fit(decay, x, y, [10, rate, 20])[0]
    np.testing.assert_allclose(rhofast.curve_fit(decay, x, y, [8, rate, 20]).params, expected, 0.03)


# On an x from o to o + r, with a y of size h.
SHAPES = {
    "decay": (decay, lambda o, r, h: (h, 5 / r, 0.2 * h)),
    "peak": (peak, lambda o, r, h: (h, o + 0.7 * r, 0.03 * r, 2 * h)),
    "sigmoid": (
        lambda x, a, mid, k: a * special.expit(k * (x - mid)),
        lambda o, r, h: (h, o + 0.4 * r, 20 / r),
    ),
    "wave": (lambda x, a, w, phase: a * np.sin(w * x + phase), lambda o, r, h: (h, 70 / r, 1)),
    "power": (lambda x, a, b: a * x**b, lambda o, r, h: (h / r**1.7, 1.7)),
    "dose": (lambda x, top, k, n: top / (1 + (x / k) ** n), lambda o, r, h: (h, 0.2 * r, 2.5)),
}


@pytest.mark.parametrize("name", SHAPES)
def test_no_start_is_needed_in_any_units(name, rng):
    (f, parameters), solved = SHAPES[name], 0
    for _ in range(4):
        extent, height = 10 ** rng.uniform(-6, 6, 2)
        offset = 300 * extent * (name in ("peak", "sigmoid", "wave"))
        x = offset + rng.permutation(np.linspace(0.01, 1, 300)) * extent
        truth = f(x, *parameters(offset, extent, height))
        y = rng.normal(truth, 0.03 * height) + 3 * height * (rng.random(300) < 0.1)
        with contextlib.suppress(RuntimeError):
            solved += np.std(rhofast.curve_fit(f, x, y).fitted - truth) < 0.015 * height
    assert solved >= 3


def test_the_search_prefers_plain_signs_and_no_alias(rng):
    x = np.arange(60.0)
    y = rng.normal(2 * np.sin(0.9 * x - 1), 0.05)
    found = rhofast.curve_fit(SHAPES["wave"][0], x, y).params
    np.testing.assert_allclose(found, [2, 0.9, -1], atol=0.06)


def test_few_rows_get_least_squares():
    """The treated cells of Treloar's puromycin experiment, from Bates and Watts (1988)."""
    x = np.repeat([0.02, 0.06, 0.11, 0.22, 0.56, 1.1], 2)
    y = np.array([76, 47, 97, 107, 123, 139, 159, 152, 191, 201, 207, 200.0])
    result = rhofast.curve_fit(lambda x, v, k: v * x / (k + x), x, y)
    np.testing.assert_allclose(result.params, [212.68, 0.06412], 1e-3)
    y[7] = 1520
    spoilt = rhofast.curve_fit(lambda x, v, k: v * x / (k + x), x, y)
    assert np.flatnonzero(spoilt.outliers).tolist() == [7]
    np.testing.assert_allclose(spoilt.params, result.params, 0.03)


def test_few_clean_rows_seldom_lose_one(rng):
    x, flagged = np.linspace(0, 4, 8), 0
    for _ in range(40):
        y = rng.normal(decay(x, 5, 1.3, 1), 0.05)
        flagged += rhofast.curve_fit(decay, x, y, [4, 1, 1]).outliers.any()
    assert flagged <= 5


def test_a_misfit_is_no_set_of_outliers_but_a_burst_is(rng):
    x = np.linspace(0, 100, 1000)
    truth = peak(x, 70, 50, 2, 5) + 30 / (1 + ((x - 50) / 2.4) ** 2)
    y = rng.normal(truth, 0.1)
    result = rhofast.curve_fit(peak, x, y, [90, 50.5, 2.5, 4])
    expected = optimize.curve_fit(peak, x, y, [90, 50.5, 2.5, 4])[0]
    np.testing.assert_allclose(result.params, expected, 1e-3)
    assert not result.outliers.any() and "Lack of fit" in result.summary()
    y = rng.normal(peak(x, 70, 50, 2, 5), 0.1)
    y[100:160] = 40
    result = rhofast.curve_fit(peak, x, y, [90, 50.5, 2.5, 4])
    np.testing.assert_allclose(result.params, [70, 50, 2, 5], 0.01)
    assert result.outliers[100:160].all()


@pytest.mark.parametrize("n_rows", [200, 5000])
def test_a_start_that_misses_the_peak_is_left(n_rows, rng):
    x = np.linspace(0, 100, n_rows)
    y = rng.normal(peak(x, 10, 80, 1.5, 1), 0.1)
    found = rhofast.curve_fit(peak, x, y, [5, 20, 2, 0]).params
    np.testing.assert_allclose(found, [10, 80, 1.5, 1], 0.05)


X = np.linspace(0, 4, 30)
GRID = np.meshgrid(X[:6], X[:5])
CORRELATED = 0.01 * 0.6 ** np.abs(np.subtract.outer(range(30), range(30)))


def slopes(x, a, b, c):
    return np.array([np.exp(-b * x), -a * x * np.exp(-b * x), np.ones(len(x))])


@pytest.mark.parametrize(
    ("f", "x", "options"),
    [
        (decay, X, {"sigma": 0.1, "absolute_sigma": True}),
        (decay, X, {"sigma": 0.1 + X / 9, "absolute_sigma": True, "check_finite": False}),
        (decay, X, {"sigma": CORRELATED, "absolute_sigma": True}),
        (decay, X[::14], {"sigma": [0.1, 0.2, 0.1], "absolute_sigma": True}),
        (decay, X, {"jac": "3-point", "method": "trf", "max_nfev": 900, "x_scale": "jac"}),
        (decay, X, {"jac": slopes, "col_deriv": True, "maxfev": 5000, "ftol": 1e-10}),
        (decay, X.tolist(), {"bounds": optimize.Bounds([-9] * 3, [9] * 3), "nan_policy": None}),
        (lambda x, *b: decay(x[0] + x[1], *b).ravel(), GRID, {}),
        (lambda x, *b: decay(x["t"] * x["unit"], *b), {"t": X, "unit": 1}, {}),
        (lambda x, *b: decay(x.values, *b), pd.Series(X), {}),
        (lambda _, *b: decay(X, *b), None, {}),
        (lambda x, *b: np.diff(decay(x, *b[:2], 0)) + b[2], X, {}),
    ],
)
def test_scipys_calls(f, x, options):
    y = f(np.array(x) if isinstance(x, list | tuple) else x, 5, 1.3, 1)
    y = y + 0.02 * np.sin(np.arange(len(y)) ** 2)
    call = {"xdata": x, "ydata": y, "p0": [4, 1, 0.5], "full_output": True} | options
    own, theirs = rhofast.curve_fit(f, **call), optimize.curve_fit(f, **call)
    np.testing.assert_allclose(own[0], theirs[0], 1e-4)
    np.testing.assert_allclose(own[2]["fvec"], theirs[2]["fvec"], atol=1e-3)
    if options.get("absolute_sigma"):
        np.testing.assert_allclose(own[1], theirs[1], 1e-3)


def test_the_smallest_problems():
    assert rhofast.curve_fit(lambda x, a: a, x=X, y=X).params == pytest.approx(2)
    with pytest.warns(optimize.OptimizeWarning, match="covariance is unknown"):
        params, covariance = rhofast.curve_fit(lambda x, a, b: a + b * x, [1, 2], [3, 5])
    assert params == pytest.approx([1, 2]) and np.isinf(covariance).all()


def test_a_result_can_be_pickled():
    result = rhofast.curve_fit(decay, X, decay(X, 5, 1.3, 1) + 0.02 * np.sin(X**3))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(result)).predict(X), result.predict(X))


@pytest.mark.parametrize(
    ("f", "options", "error", "message"),
    [
        (lambda x, a: a * x[1:], {}, ValueError, "f returned shape"),
        (lambda x, a: np.log(x - a), {"p0": [1]}, ValueError, "NaN"),
        (lambda x, a: np.log(-1 - a * a * x), {}, ValueError, "wherever it was tried"),
        (decay, {"p0": [1, 1, 1], "bounds": (2, 3)}, ValueError, "within bounds"),
        (decay, {"sigma": -np.eye(30)}, ValueError, "variances"),
        (decay, {"maxfevs": 9}, TypeError, "maxfevs"),
        (lambda x, k: np.exp(-(k**2) * x), {}, RuntimeError, "no better than a constant"),
    ],
)
def test_refusals(f, options, error, message):
    with pytest.raises(error, match=message):
        rhofast.curve_fit(f, X, 5 + X, **options)


@pytest.mark.parametrize("n", range(5, 20))
def test_the_running_median_is_the_plain_one(n, rng):
    values = rng.integers(0, 9, n) * 1.0
    windows = np.lib.stride_tricks.sliding_window_view(values, 5)
    expected = np.pad(np.median(windows, axis=1), 2, "edge")
    np.testing.assert_array_equal(core.running_median(values), expected)


def test_noise_that_grows_with_the_mean_is_not_flagged(rng):
    x, flagged = np.geomspace(1, 1e4, 40), 0
    for _ in range(10):
        y = 2 * x**1.5 * rng.lognormal(0, 0.1, 40)
        flagged += rhofast.curve_fit(SHAPES["power"][0], x, y).outliers.any()
    assert flagged <= 3


def test_a_peak_on_three_rows_has_ordinary_standard_errors(rng):
    x, truth = np.linspace(0, 100, 200), [100, 30.1, 0.4, 0]
    result = rhofast.curve_fit(peak, x, rng.normal(peak(x, *truth)), truth)
    assert 0.3 < result.standard_errors[0] < 5


def test_a_search_does_not_pass_noise_off_as_a_peak(rng):
    x, found = np.linspace(0, 100, 100), 0
    for _ in range(4):
        with contextlib.suppress(RuntimeError):
            found += len(rhofast.curve_fit(peak, x, rng.normal(size=100)).params) > 0
    assert found <= 2


def test_a_fifth_of_the_rows_spread_over_one_side(rng):
    x = np.linspace(0, 4, 200)
    y, bad = rng.normal(decay(x, 5, 1.3, 1), 0.1), rng.permutation(200) < 40
    y[bad] += rng.uniform(1, 5, 40)
    result = rhofast.curve_fit(decay, x, y, [1, 1, 0])
    assert np.abs(result.fitted - decay(x, 5, 1.3, 1)).mean() < 0.15  # least squares has 0.6
