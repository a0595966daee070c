import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from rhofast import regress
from rhofast._engine import tuning
from rhofast._estimators.regression_arguments import read_options
from rhofast.families import LogGamma, PowerExponential, Student

ERRORS = {
    "gaussian": lambda rng, n: rng.normal(size=n),
    "cauchy": lambda rng, n: rng.standard_cauchy(n),
    "uniform": lambda rng, n: rng.uniform(-1, 1, n),
    "exponential": lambda rng, n: rng.exponential(size=n) - np.log(2),
}


def simulate(rng, n=300, p=3, law="gaussian", outliers=0):
    """Every coefficient is 1."""
    X = rng.normal(size=(n, p))
    y = 1 + X.sum(axis=1) + ERRORS[law](rng, n)
    y[:outliers] += 300
    return X, y


def least_squares(X, y):
    return np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y, rcond=None)[0]


def test_stars():
    path = Path(__file__).parents[1] / "examples" / "data" / "starsCYG.csv"
    x, y = np.loadtxt(path, delimiter=",", skiprows=1, unpack=True)
    fit = regress(x, y)
    assert least_squares(x, y)[1] < 0 < 2 < fit.params[1]
    assert_array_equal(np.flatnonzero(fit.outliers) + 1, [11, 20, 30, 34])


@pytest.mark.parametrize(
    ("law", "name", "error"),
    [
        ("gaussian", "gaussian", 0.08),
        ("cauchy", "cauchy", 0.12),
        ("uniform", "power", 0.006),
        ("exponential", "log-gamma", 0.006),
    ],
)
def test_finds_the_law_and_its_rate(rng, law, name, error):
    X, y = simulate(rng, 2000, law=law, outliers=0 if law == "cauchy" else 200)
    fit = regress(X, y, errors="skewed" if law == "exponential" else "auto")
    assert fit.errors.name.startswith(name)
    assert np.abs(fit.params[1:] - 1).max() < error
    assert abs(fit.params[0] - 1) < 0.1
    assert fit.outliers[200:].mean() <= 0.01
    assert fit.outliers[:200].all() or law == "cauchy"


def test_clean_gaussian_data_get_least_squares():
    X, y = simulate(np.random.default_rng(0), 60)
    assert_allclose(regress(X, y).params, least_squares(X, y), 1e-7)


@pytest.mark.parametrize("law", ERRORS)
def test_units_offsets_and_signs(rng, law):
    X, y = simulate(rng, law=law, outliers=30)
    units, offsets = np.array([1e-150, -3.0, 1e120]), np.array([0, 1e5, -1e122])
    fit, moved = regress(X, y), regress(X * units + offsets, 7e50 * y + 1e53)
    assert moved.errors == fit.errors
    assert_array_equal(moved.outliers, fit.outliers)
    assert_allclose(moved.params[1:] * units / 7e50, fit.params[1:], 1e-3)
    assert moved.scale / 7e50 == pytest.approx(fit.scale, rel=1e-2)


@pytest.mark.parametrize("law", ["gaussian", "uniform"])
def test_workers_and_repeats_change_no_bit(law):
    X, y = simulate(np.random.default_rng(0), 100_000, law=law, outliers=5000)
    before = X.copy(), y.copy()
    assert_array_equal(regress(X, y).params, regress(X, y, workers=3).params)
    assert_array_equal(X, before[0])
    assert_array_equal(y, before[1])


def test_results_are_frozen_pickle_and_own_their_data(rng):
    X, y = simulate(rng, outliers=10)
    fit = regress(X, y)
    copy, expected = pickle.loads(pickle.dumps(fit)), regress(X, y).summary()
    X[:], y[:] = 0, 0
    assert fit.summary() == copy.summary() == expected
    with pytest.raises(AttributeError):
        fit.params = None
    with pytest.raises(ValueError, match="read-only"):
        fit.params[0] = 0


@pytest.mark.parametrize("contamination", ["auto", None])
@pytest.mark.parametrize(
    "errors",
    [
        "gaussian", "laplace", "student", "cauchy", "uniform", Student(7), LogGamma(1),
        PowerExponential(0.1), PowerExponential(3), ["gaussian", "cauchy"],
    ],
    ids=str,
)  # fmt: skip
def test_named_laws(errors, contamination):
    X, y = simulate(np.random.default_rng(0), law="uniform", outliers=6)
    fit = regress(X, y, errors=errors, contamination=contamination)
    assert_allclose(fit.params, 1, atol=0.3)
    assert fit.errors in fit.net and set(fit.net) <= set(read_options(errors).laws)
    assert fit.upsilon >= 0


def test_plain_estimator(rng):
    X, y = simulate(rng)
    clean = regress(X, y, errors="gaussian", contamination=None)
    assert_allclose(clean.params, least_squares(X, y), 1e-9)
    assert clean.upsilon == 0
    y[:15] += 1e6
    spoiled = regress(X, y, errors="gaussian", contamination=None)
    # Each far row casts one vote, and no more, for any step toward it.
    assert 5 < spoiled.upsilon <= 15.5
    assert_allclose(spoiled.params, 1, atol=0.8)


@pytest.mark.parametrize("p", [2, 10, 20])
@pytest.mark.parametrize("correlated", [False, True])
def test_a_leverage_cluster_does_not_move_it(rng, p, correlated):
    X, y = rng.normal(size=(300, p)), rng.normal(size=300)
    X[:60, 0] += 10
    y[:60] += 60
    if correlated:
        X = 0.1 * X + X[:, -1:] * (np.arange(p) < p - 1)
    fit = regress(X, y)
    assert fit.outliers[:60].all()
    assert np.sqrt(np.mean(fit.predict(X[60:]) ** 2)) < 0.6


def test_outliers_up_to_the_largest_double(rng):
    X, y = simulate(rng, 100)
    y[:20], X[20:25], X[25:28, 1] = rng.choice([-1.79e308, 1.79e308], 20), 1e308, -1e200
    fit = regress(X, y)
    assert fit.outliers[:28].all()
    assert_allclose(fit.params, 1, atol=0.5)
    assert fit.standard_errors.max() < 1  # in a refit, y can vouch for one remote row by chance


def test_unix_times(rng):
    hours = np.arange(50)
    y = 0.5 * hours + 0.2 * rng.normal(size=50)
    x = 1.7e12 + 3.6e6 * hours
    fit, centred = regress(x, y), regress(hours, y)
    assert fit.params[1] == pytest.approx(centred.params[1] / 3.6e6, rel=1e-9)
    assert_allclose(fit.predict(x), centred.predict(hours), atol=1e-9)


def test_an_ill_conditioned_polynomial_keeps_its_ends(rng):
    x = rng.uniform(-9, -3, 82)
    X = x[:, None] ** np.arange(1, 11)
    fit = regress(X, np.sin(x) + 0.01 * rng.normal(size=82))
    assert np.std(fit.predict(X) - np.sin(x)) < 0.01


def test_tiny_sample():
    fit = regress(np.empty((5, 0)), [12.1, 13.0, 12.9, 11.2, 61.0])
    assert 12 < fit.params[0] < 13
    assert 0.6 < fit.scale < 1.4
    assert fit.outliers.tolist() == [False] * 4 + [True]


@pytest.mark.parametrize("slope", [0, -0.5, 1e-3])
@pytest.mark.parametrize("n", [20, 5000])
def test_exact_and_constant_fits(rng, n, slope):
    x = rng.normal(1000, 1, n)
    y = 3 + slope * x
    y[[4, 19]] = 40, 250
    fit = regress(x, y)
    assert_allclose(fit.params, [3, slope], atol=1e-8)
    assert fit.scale == 0
    assert_array_equal(np.flatnonzero(fit.outliers), [4, 19])
    assert_array_equal(fit.standard_errors, 0)
    assert "exact" in fit.summary()


@pytest.mark.parametrize("kind", ["rounded", "counts", "binary", "ratings", "censored", "sharp"])
def test_a_response_on_few_levels_keeps_its_trend(rng, kind):
    x, noise = rng.normal(size=(2, 400))
    y = {
        "rounded": np.round(0.3 * x + 0.45 * noise),
        "counts": rng.poisson(np.exp(0.4 * x - 0.7)),
        "binary": x + noise > 1.1,
        "ratings": np.clip(np.round(3 + 0.4 * x + 1.5 * noise), 1, 5),
        "censored": np.maximum(x + noise - 0.3, 0),
        "sharp": np.round(0.15 * x + 0.25 * noise),
    }[kind]
    fit = regress(x, y)
    assert 0.55 < fit.params[1] / least_squares(x, y)[1] < 1.5
    assert fit.outliers.mean() < 0.05


def test_a_bounded_response_does_not_get_the_slope_of_its_bounds(rng):
    x = rng.uniform(-1, 1, 2000)
    y = rng.random(2000) ** np.exp(-0.5 * x)
    assert regress(x, y).params[1] > 0.08


@pytest.mark.parametrize("spoiled", [0, 6])
def test_many_small_groups(rng, spoiled):
    group, x = np.repeat(np.arange(30), 3), rng.normal(size=90)
    y = 2 * x + 5 * rng.normal(size=30)[group] + rng.normal(size=90)
    bad = 3 * np.sort(rng.choice(30, spoiled, replace=False))
    y[bad] += 50
    fit = regress(np.column_stack([x, np.eye(30)[group][:, 1:]]), y)
    assert abs(fit.params[1] - 2) < 0.45
    assert 0.75 < fit.scale < 1.3
    assert_array_equal(np.flatnonzero(fit.outliers), bad)


def test_rare_levels_in_a_long_table(rng):
    X = np.column_stack([rng.normal(size=30_000), np.zeros((30_000, 2))])
    rows = rng.choice(30_000, 6, replace=False)
    X[rows[:1], 1] = X[rows[1:], 2] = 1
    y = X @ [1, 50, 50] + rng.normal(size=30_000)
    y[rows[-1]] += 300
    fit = regress(X, y)
    assert_allclose(fit.params[2:], 50, atol=3.5)
    assert fit.outliers[rows].tolist() == [False] * 5 + [True]
    assert fit.standard_errors[2] == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("extra", ["zero", "repeat", "constant", "combination"])
def test_aliased_columns_are_named(rng, extra):
    X, y = simulate(rng, 60, outliers=5)
    column = {"zero": 0 * y, "repeat": X[:, 0], "constant": 0 * y + 3}.get(extra, X @ [1, 2, 3] + 9)
    wide = np.column_stack([X, column])
    with pytest.warns(UserWarning, match="not estimable: x4"):
        fit = regress(wide, y)
    assert fit.not_estimable == ("x4",)
    assert np.isnan([fit.params[4], fit.standard_errors[4]]).all()
    assert_allclose(fit.predict(wide), regress(X, y).predict(X), atol=0.02)
    assert "not estimable" in fit.summary()


def test_without_an_intercept(rng):
    X, y = simulate(rng, outliers=20)
    assert_allclose(regress(X, y - 1, intercept=False).params, [1, 1, 1], atol=0.25)
    own = regress(np.column_stack([X, np.full(len(y), 2.0)]), y, intercept=False)
    fit, order, units = regress(X, y), [1, 2, 3, 0], [1, 1, 1, 2]
    assert_allclose(own.params * units, fit.params[order], 0, 0.3 * fit.standard_errors.min())
    assert_allclose(own.standard_errors * units, fit.standard_errors[order], 0.2)


def test_weights_with_a_missing_row(rng):
    counts, x = rng.choice([1, 100], 40), rng.normal(size=40)
    y = 1 + 2 * x + rng.normal(size=40) / np.sqrt(counts)
    x[3], y[30] = np.nan, 99
    fit = regress(x, y, weights=counts, nan_policy="omit")
    clean = ~np.isin(np.arange(40), [3, 30])
    weighted = np.polyfit(x[clean], y[clean], 1, w=np.sqrt(counts[clean]))[::-1]
    assert_allclose(fit.params, weighted, atol=0.02)
    assert_array_equal(np.flatnonzero(fit.outliers), [30])
    assert_allclose(fit.residuals, y - fit.predict(x), atol=1e-9)
    assert 0.6 < fit.scale < 1.4


def test_equal_and_zero_weights(rng):
    X, y = simulate(rng)
    fit, plain = regress(X, y, weights=4.0 * (np.arange(300) > 9)), regress(X[10:], y[10:])
    assert_array_equal(fit.params, plain.params)
    assert fit.scale == pytest.approx(2 * plain.scale)


@pytest.mark.parametrize("errors", ["auto", "gaussian", "laplace"])
def test_the_intercept_is_the_median_under_any_law(rng, errors):
    fit = regress(*simulate(rng, 3000, law="exponential", outliers=300), errors=errors)
    assert abs(np.median(fit.residuals[~fit.outliers])) < 0.05
    assert abs(fit.params[0] - 1) < 0.15


def test_skewed_errors_of_varying_scale_do_not_get_the_slope_of_their_edge(rng):
    x = rng.uniform(0, 2, 3000)
    y = (1 + x) * ERRORS["exponential"](rng, 3000)
    assert abs(regress(x, y).params[1]) < 0.3  # the edge's is -0.69


@pytest.mark.parametrize(
    ("X", "y", "options", "message"),
    [
        ([1, 2, 3, 4], [1, np.nan, 3, np.nan], {}, "y has 2 NaN values, the first at row 1.*omit"),
        ([1, np.inf, 3, 4], [1, 2, 3, 4], {"nan_policy": "omit"}, "X has 1 infinite"),
        ([1, 2, 3, 4], [1j, 2, 3, 4], {}, "y is complex"),
        ([1, 2, 3, 4], [1, 2, 3], {}, "X has 4 rows but y has 3"),
        ([1, 2], [1, 2], {}, "too few rows"),
        ([], [], {}, "too few rows"),
        (np.ones((4, 1, 1)), [1, 2, 3, 4], {}, "X has shape"),
        ([1, 2, 3, 4], np.ones((4, 2)), {}, "one response"),
        (list("abcd"), [1, 2, 3, 4], {}, "too few rows"),
        ([1, 2, 3, 4], [1, 2, 3, 5], {"errors": "normal"}, "errors is 'normal'"),
        ([1, 2, 3, 4], [1, 2, 3, 5], {"errors": []}, "errors is"),
        ([1, 2, 3, 4], [1, 2, 3, 5], {"errors": LogGamma(1), "intercept": False}, "skewed"),
        ([1, 2, 3, 4], [1, 2, 3, 5], {"contamination": 0.1}, "contamination is 0.1"),
        ([1, 2, 3, 4], [1, 2, 3, 5], {"weights": [1, 1, -1, 1]}, "weights has 1 negative"),
        ([1, 2, 3, 4], [1, 2, 3, 5], {"nan_policy": "drop"}, "nan_policy is"),
        ([1, 2, 3, 4], [1, 2, 3, 5], {"intercept": "no"}, "intercept is"),
    ],
)
def test_bad_input(X, y, options, message):
    with pytest.raises(ValueError, match=message):
        regress(X, y, **options)


def test_rare_events_counts_and_rounded_lines_are_not_exact_fits(rng):
    x = np.arange(5000) % 2
    for y in (rng.random(5000) < 0.05 + 0.1 * x, rng.poisson(0.3 + 0.8 * x)):
        assert regress(x, y).params[1] == pytest.approx(least_squares(x, y)[1], rel=0.02)
    x = rng.integers(0, 30, 30)
    assert regress(x, np.round(0.97 * x + 0.35 * rng.normal(size=30))).scale > 0.2


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng, shift: rng.laplace(shift, 2).round(),
        lambda rng, shift: rng.uniform(shift - 30, shift + 30).round(),
        lambda rng, shift: (shift + rng.exponential(50, len(shift))).round(),
        lambda rng, shift: rng.poisson(3 + shift),
    ],
    ids=["laplace", "uniform", "exponential", "poisson"],
)
def test_slopes_do_not_snap_to_the_step_of_a_rounded_response(draw, rng):
    group = rng.integers(0, 2, 50_000)
    result = regress(group, draw(rng, 1.4 * group))
    assert abs(result.params[1] - 1.4) < 4 * result.standard_errors[1] < 3


def test_a_rare_event_is_no_outlier(rng):
    group, events = rng.integers(0, 2, 5000), rng.random(5000) < 0.03
    result = regress(group, events)
    assert result.params[0] == pytest.approx(events[group == 0].mean(), rel=1e-3)
    assert not result.outliers.any()


@pytest.mark.parametrize("law", ERRORS)
def test_trying_the_laws_on_a_sample_first_changes_next_to_nothing(law, monkeypatch):
    X, y = simulate(np.random.default_rng(0), 40_000, 2, law, 2000)
    scouted = regress(X, y)
    monkeypatch.setattr(tuning, "LAW_ROWS", 1e9)
    whole = regress(X, y)
    assert (np.abs(scouted.params - whole.params) < whole.standard_errors).all()
    assert (np.abs(scouted.params - 1) < 4 * scouted.standard_errors).all()
    assert np.mean(scouted.outliers != whole.outliers) < 1e-3


def test_the_tail_of_rounded_durations_is_not_flagged(rng):
    x = rng.normal(size=3000)
    result = regress(x, (2 * x + rng.exponential(10, 3000)).round())
    assert (np.abs(result.params - [10 * np.log(2), 2]) < 3.5 * result.standard_errors).all()
    assert result.outliers.sum() < 10


def test_a_wide_exact_fit_is_found(rng):
    X, truth = rng.normal(size=(600, 45)), rng.normal(size=45)
    y = X @ truth
    y[:60] += 30
    fit = regress(X, y)
    np.testing.assert_allclose(fit.params[1:], truth, atol=1e-9)
    assert np.flatnonzero(fit.outliers).tolist() == list(range(60))
