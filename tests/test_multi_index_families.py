"""What `multi_index` estimates: the mean of the sound rows, under any family."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy.special import expit

from rhofast import multi_index

DRAWS = {
    "poisson": lambda rng, mean: rng.poisson(mean),
    "gamma": lambda rng, mean: rng.gamma(4, mean / 4),
    "tweedie": lambda rng, mean: rng.gamma(2 * rng.poisson(mean), 0.5),
}


def curve(X):
    return np.sin(2 * X[:, 0]) + 0.5 * X[:, 1]


def covered(band, truth):
    return np.mean((band[:, 0] <= truth) & (truth <= band[:, 1]))


@pytest.mark.parametrize("family", DRAWS)
def test_families_with_an_offset_and_codes_in_y(family, rng):
    X, offset = rng.uniform(-2, 2, (1500, 3)), rng.uniform(0, 2, 1500)
    y = DRAWS[family](rng, np.exp(curve(X) + offset))
    y[:45] = 9999
    frame = pd.DataFrame(X, columns=list("abc")).assign(y=y, exposure=offset)
    fit = multi_index("y ~ a + b + c", frame, family=family, offset="exposure")
    assert fit.outliers[:45].all() and fit.outliers.sum() < 52
    assert np.sqrt(np.mean((np.log(fit.predict(frame, offset=0)) - curve(X)) ** 2)) < 0.13
    np.testing.assert_allclose(pickle.loads(pickle.dumps(fit)).predict(frame), fit.estimate)
    assert covered(fit.mean_interval(frame, 0.99, offset=0), np.exp(curve(X))) > 0.75


def test_a_binary_response_gets_chances_and_bands(rng):
    X = rng.uniform(-2, 2, (2000, 3))
    chance = expit(2 * curve(X))
    fit = multi_index(X, rng.random(2000) < chance)
    band = fit.mean_interval(X, 0.99)
    assert fit.family == "binomial" and 0 < band.min() < band.max() < 1
    assert np.sqrt(np.mean((fit.estimate - chance) ** 2)) < 0.06 and covered(band, chance) > 0.75
    pyplot.close(fit.plot())


def test_separated_classes_get_finite_chances(rng):
    X = rng.normal(size=(300, 2))
    fit = multi_index(X, X[:, 0] > 0)
    assert np.mean((fit.estimate > 0.5) == (X[:, 0] > 0)) > 0.95
    assert 0 < fit.predict([[-1e9, 0]])[0] < 0.05


def test_a_skewed_response_is_fitted_by_its_mean(rng):
    X = rng.normal(size=(2000, 3))
    y = X[:, 0] + rng.lognormal(size=2000)
    fit = multi_index(X, y)
    assert fit.outliers.mean() < 0.005
    assert abs(fit.residuals[~fit.outliers].mean()) < 0.1  # the median is 0.65 lower


@pytest.mark.parametrize("family", ["gaussian", "poisson"])
def test_the_order_of_the_rows_does_not_matter(family, rng):
    X = rng.uniform(-2, 2, (400, 3)).round(1)
    y, order = rng.poisson(np.exp(curve(X))), rng.permutation(400)
    one, other = (multi_index(X[k], y[k], family=family) for k in (np.arange(400), order))
    np.testing.assert_allclose(one.estimate[order], other.estimate, rtol=1e-9)


def test_groups_widen_the_band(rng):
    groups, x = np.arange(40).repeat(25), rng.normal(size=1000)
    y = x + rng.normal(size=40)[groups] + rng.normal(size=1000)
    plain, grouped = (
        np.ptp(multi_index(x, y, groups=g).mean_interval([0])) for g in (None, groups)
    )
    assert 2 < grouped / plain < 6


def test_a_response_outside_its_family_is_refused():
    x = np.arange(20.0)
    with pytest.raises(ValueError, match="negative"):
        multi_index(x, x - 5, family="poisson")
    with pytest.raises(ValueError, match="'gaussian'"):
        multi_index(x, x, family="normal")


def test_a_crowd_on_another_scale_is_no_set_of_outliers(rng):
    large = rng.random(600) < 0.45
    x = np.where(large, rng.lognormal(15, 1, 600), rng.normal(size=600))
    y = x * rng.normal(1.2, 0.05, 600) + rng.normal(size=600)
    fit = multi_index(np.column_stack([x, large]), y)
    assert fit.outliers.mean() < 0.05 and np.std(fit.residuals) < 0.7 * np.std(y)
