"""Each regression estimates the quantity that it names, with honest intervals, on awkward
tables."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy import optimize, special

from rhofast import glm, regress


def coin(rng, n):
    return rng.integers(0, 2, n)


def is_near(result, truth, position=slice(None)):
    return (np.abs(result.params[position] - truth) < 4 * result.standard_errors[position]).all()


@pytest.mark.parametrize("kind", ["omitted interaction", "floor", "steep count"])
def test_a_misspecified_logistic_model_gets_maximum_likelihood(kind, rng):
    X = np.column_stack(
        [rng.normal(size=5000), coin(rng, 5000), rng.negative_binomial(0.3, 0.4, 5000)]
    )
    chance = {
        "omitted interaction": special.expit(3 * X[:, 0] * X[:, 1] - 2.6 * X[:, 1] + 1),
        "floor": 0.03 + 0.97 * special.expit(3 * X[:, 0] - 5),
        "steep count": 0.01 + 0.9 * special.expit(2 - 2.5 * X[:, 2]),
    }[kind]
    result = glm(X, rng.random(5000) < chance, family="binomial")
    assert not result.outliers.any()
    assert_allclose(result.residuals @ np.column_stack([np.ones(5000), X]), 0, atol=1e-4)
    assert "fitted over observed, 1.000" in result.summary()


def test_the_mean_of_heavy_tailed_costs(rng):
    covered = []
    for _ in range(40):
        costs = rng.lognormal(4, 1.5, 4000)
        low, high = np.exp(glm(np.empty((4000, 0)), costs, family="gamma").confidence_interval()[0])
        covered.append(low < costs.mean() < high)
    assert np.mean(covered) > 0.9


def test_excess_zeros_make_no_effect_and_no_cliff(rng):
    X = np.column_stack([coin(rng, 5000), rng.normal(size=5000)])
    counts = rng.poisson(np.exp(1.5 + 0.3 * X[:, 1]))
    result = glm(X, counts * (rng.random(5000) > 0.8), family="poisson")
    assert is_near(result, [0, 0.3], slice(1, 3)) and not result.outliers.any()
    fits = [
        glm(X[:1000], counts[:1000] * (np.arange(1000) >= zeros), family="poisson")
        for zeros in range(350, 550, 5)
    ]
    assert np.abs(np.diff([one.params[0] for one in fits])).max() < 0.1
    assert not any(one.outliers.any() for one in fits) and "zeros, where" in fits[0].summary()


def test_the_dispersion_is_the_likeliest(rng):
    x = rng.normal(size=5000)
    y = rng.poisson(np.exp(1 + 0.3 * x) * rng.lognormal(-0.8, 1.25, 5000))
    result = glm(x, y, family="poisson", contamination=None)

    def loss(size):
        terms = special.gammaln(y + size) - special.gammaln(size) + size * np.log(size)
        return -(terms - (y + size) * np.log(size + result.fitted)).sum()

    size = optimize.minimize_scalar(loss, bounds=(0.1, 10)).x
    assert result.errors.dispersion == pytest.approx(1 / size, rel=0.01)


def effect_tables(kind, rng):
    """Return t, y and the effect of t on the median."""
    if kind == "proportional":
        t = coin(rng, 300)
        return t, rng.exponential(1 + 0.2 * t), 0.2 * np.log(2)
    if kind == "two clusters":
        return coin(rng, 100), rng.normal(20 * coin(rng, 100)), 0
    t = np.arange(200) < 20
    return t, rng.normal(0, 1 + 2 * t), 0


@pytest.mark.parametrize("kind", ["proportional", "two clusters", "noisy arm"])
def test_intervals_cover_the_effect_on_the_median(kind, rng):
    misses = []
    for _ in range(200):
        t, y, effect = effect_tables(kind, rng)
        low, high = regress(t, y).confidence_interval()[1]
        misses.append(not low < effect < high)
    assert np.mean(misses) < 0.125


def test_mostly_zero_amounts_get_their_mean_under_that_name(rng):
    t, y = coin(rng, 2000), rng.lognormal(4, 0.5, 2000) * (rng.random(2000) < 0.1)
    result = regress(t, y)
    assert result.target == "mean" and result.summary().startswith("Regression of the mean of y")
    assert_allclose(result.params, np.polyfit(t, y, 1)[::-1])
    assert is_near(result, 0, 1) and not result.outliers.any()
    median = regress(t, y, target="median")
    assert median.params.tolist() == [0, 0] and median.p_values.tolist() == [1, 1]


def test_a_third_of_zeros_leaves_either_target(rng):
    t = coin(rng, 3000)
    y = rng.exponential(6000 + 2000 * t) * (rng.random(3000) > 0.3)
    result = regress(t, y)
    assert result.target == "median" and "of the median of y" in result.summary()
    assert is_near(result, 2000 * np.log(0.7 / 0.5), 1) and is_near(
        regress(t, y, target="mean"), 1400, 1
    )


def test_weekly_zeros_do_not_meet_a_stride(rng):
    x = rng.normal(size=3500)
    y = np.exp(3 + 0.5 * x + 0.7 * rng.normal(size=3500)) * (np.arange(3500) % 7 > 0)
    whole, rest = regress(x, y), regress(x[1:], y[1:])
    assert abs(whole.params[1] - rest.params[1]) < 0.5 * whole.standard_errors[1]


def test_a_bent_relation_has_one_answer(rng):
    x = rng.normal(size=100_000)
    y, order = np.exp(x) + 0.1 * rng.normal(size=100_000), rng.permutation(100_000)
    result = regress(x, y)
    assert_allclose(regress(x[order], y[order]).params, result.params, 1e-6)
    signs = np.sign(result.residuals)
    assert abs(signs.mean()) < 0.01 and abs(signs @ x) < 1000  # the median regression's equations


def test_least_squares_has_the_standard_errors_of_hc3(rng):
    design = np.column_stack([np.ones(72), rng.normal(size=72), np.arange(72) < 17])
    y = rng.normal(0, 1 + 0.3 * design[:, 2])
    result, inverse = regress(design[:, 1:], y, target="mean"), np.linalg.pinv(design)
    scaled = (y - design @ inverse @ y) / (1 - (design * inverse.T).sum(axis=1))
    assert_allclose(result.standard_errors, np.linalg.norm(inverse * scaled, axis=1), 0.03)


def test_the_quantile_plot_of_a_true_logistic_model_is_straight(rng):
    x = rng.normal(size=4000)
    figure = glm(x, rng.random(4000) < special.expit(2.7 * x - 6), family="binomial").plot()
    expected, found = figure.axes[2].collections[0].get_offsets()[10:-10].T
    assert np.abs(found - expected).max() < 0.45 and found[0] < -2.4 and found[-1] > 2.4
    pyplot.close(figure)


def test_rounding_dust_is_not_significant(rng):
    X = rng.normal(3, 1, (200, 3))
    result = regress(X, 0.1 * X[:, 0])
    assert result.params[[0, 2, 3]].tolist() == [0, 0, 0]
    assert result.p_values.tolist() == [1, 0, 1, 1]


def test_skewed_laws_set_the_slopes_only_on_request(rng):
    x = rng.uniform(0, 2, 2000)
    y = x + rng.exponential(size=2000)
    default, edge = regress(x, y), regress(x, y, errors="skewed")
    assert not default.errors.name.startswith("log-gamma") and edge.errors.name.startswith(
        "log-gamma"
    )
    assert edge.standard_errors[1] < 0.2 * default.standard_errors[1]
    assert is_near(default, [np.log(2), 1]) and abs(edge.params[1] - 1) < 0.015


def test_rows_on_a_plane_are_a_heap_for_the_mean(rng):
    before, arm = rng.normal(100, 15, 400).round(1), rng.integers(0, 2, 400)
    after = before + (rng.random(400) < 0.2 + 0.3 * arm) * rng.normal(10, 3, 400)
    X = np.column_stack([np.ones(400), arm, before])
    fit = regress(X[:, 1:], after, target="mean")
    np.testing.assert_allclose(fit.params, np.linalg.lstsq(X, after, rcond=None)[0], atol=1e-6)


def test_a_named_law_does_not_sit_on_a_heap(rng):
    arm = rng.integers(0, 2, 2000)
    y = rng.lognormal(4, 0.5, 2000) * (rng.random(2000) < 0.1 + 0.1 * arm)
    assert np.array_equal(regress(arm, y, errors="t").params, regress(arm, y).params)


def test_an_edge_that_is_off_the_target_does_not_take_its_name(rng):
    arm = rng.integers(0, 2, 3000)
    assert regress(arm, rng.exponential(1 + arm), errors="skewed").target == "location"


def test_dust_is_not_significant_in_a_glm(rng):
    X = rng.normal(size=(300, 2))
    assert glm(X, np.full(300, 3), family="poisson").p_values[1:].min() > 0.9
    assert glm(X, np.exp(X[:, 0]), family="gamma").p_values[2] > 0.5
