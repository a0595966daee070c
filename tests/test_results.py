"""What the results have in common: their names, their tables and their plots."""

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import rhofast


def test_every_result_calls_the_size_of_its_errors_scale(rng):
    x = np.linspace(0, 3, 600)
    y = x + rng.normal(0, 0.5, 600)
    table = rhofast.multi_index(x, y)
    kernels = rhofast.kernels.isotropic(1, [5, 21])
    for result in (table, rhofast.smooth(y), rhofast.select_kernel(y, kernels)):
        assert result.noise == result.scale == pytest.approx(0.5, rel=0.3)
    assert table.estimate is table.fitted
    assert_allclose(table.fitted + table.residuals, y, atol=1e-12)


def test_a_choice_among_families_has_a_ranking(rng):
    result = rhofast.fit(["norm", "gamma", "expon"], rng.gamma(2, size=300))
    fits = (result, *result.alternatives)
    assert [(one.label, one.size, one.upsilon) for one in result.ranking] == [
        (one.family, len(one.params), one.upsilon) for one in fits
    ]
    assert all(isinstance(one, rhofast.Ranked) for one in result.ranking)


@pytest.mark.parametrize("target", [0.2, 0.9])
def test_a_quantile_fit_is_plotted_against_the_normal_law(rng, target):
    x = rng.normal(size=2000)
    figure = rhofast.regress(x, x + rng.normal(size=2000), target=target).plot()
    axis = figure.axes[2]
    expected, found = axis.collections[0].get_offsets()[100:-100].T
    assert axis.get_xlabel() == "quantile of the normal law"
    assert np.abs(expected - found).max() < 0.35
    pyplot.close(figure)


def test_the_table_of_an_inflated_fit_has_both_parts(rng):
    x = rng.normal(size=1000)
    y = rng.poisson(np.exp(1.5 + 0.3 * x)) * (rng.random(1000) > 0.25)
    result = rhofast.glm(x, y, family="poisson", inflation=True)
    table = result.table(0.8)
    assert table["term"] == ["intercept", "x1", "inflation:intercept", "inflation:x1"]
    assert_array_equal(table["estimate"], [*result.params, *result.inflation_params])
    assert_array_equal(table["std_error"][2:], result.inflation_standard_errors)
    assert_allclose((table["high"] - table["low"]) / table["std_error"], 2 * 1.283, rtol=0.05)
    assert_array_equal(table["p_value"] < 0.2, table["low"] * table["high"] > 0)
    assert result.summary(0.8).count("90%") == 2


def test_a_target_is_not_overridden_in_silence(rng):
    arm = np.arange(2000) % 2
    y = rng.exponential(1 + arm)
    for target in ("mean", "median"):
        with pytest.raises(ValueError, match=f"target is '{target}'.*leave target out"):
            rhofast.regress(arm, y, target=target, errors=stats.expon())
    with pytest.warns(UserWarning, match="target is 'mean'.*location") as caught:
        rhofast.regress(arm, y, target="mean", errors="skewed")
    assert caught[0].filename == __file__
