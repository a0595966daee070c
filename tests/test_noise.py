"""`smooth` under noise that is not white and Gaussian."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage

from rhofast import smooth
from rhofast._smoothers.noise.growth import NoiseGrowth
from rhofast._smoothers.noise.level import estimate_noise
from rhofast._smoothers.noise.tiles import lapped_powers

A, B = np.ogrid[0:1:96j, 0:1:96j]
SCENE = 0.02 + 0.6 * (np.hypot(A - 0.4, B - 0.45) < 0.25) + 0.4 * (B > 0.75) * A
LAWS = {
    "white": lambda rng: rng.normal(SCENE, 0.1),
    "counts": lambda rng: rng.poisson(10 * SCENE) / 10,
    "growing": lambda rng: SCENE * rng.gamma(10, 0.1, SCENE.shape),
    "heavy-tailed": lambda rng: SCENE + 0.05 * rng.standard_t(3, SCENE.shape),
}


def rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


@pytest.mark.parametrize("model", LAWS)
def test_each_law_is_recognised_in_any_units(rng, model):
    y = LAWS[model](rng)
    fit, moved = smooth(y), smooth(1e6 - 37 * y)
    assert fit.noise_model == moved.noise_model == model
    assert rmse((1e6 - moved.estimate) / 37, fit.estimate) < 2e-3
    assert fit.estimate.mean() == pytest.approx(y.mean(), abs=0.003)
    plain = smooth(y, structure="isotropic", noise=rmse(y, SCENE))
    assert rmse(fit.estimate, SCENE) < 0.85 * rmse(plain.estimate, SCENE)


def test_dim_counts_are_unbiased(rng):
    truth = np.where(A + 0 * B < 0.5, 0.5, 8)
    fit = smooth(rng.poisson(truth))
    assert fit.estimate[:40].mean() == pytest.approx(0.5, abs=0.06)
    assert fit.estimate[56:].mean() == pytest.approx(8, abs=0.25)


def test_skewed_noise_keeps_the_mean(rng):
    y = SCENE + rng.exponential(0.1, SCENE.shape)
    assert smooth(y).estimate.mean() == pytest.approx(y.mean(), abs=0.003)


@pytest.mark.parametrize("terms", [(0.3, 1, 0), (0.01, 0.2, 0.5)])
def test_the_transform_has_the_inverse_deviation_for_its_slope(terms):
    growth, t = NoiseGrowth(0, 1, *terms), np.linspace(0.1, 5, 50)
    slopes = (growth.stabilise(t + 1e-6) - growth.stabilise(t - 1e-6)) / 2e-6
    assert_allclose(slopes, np.polyval(terms[::-1], t) ** -0.5, rtol=1e-6)
    assert_allclose(growth.invert(growth.stabilise(t - 1)), t - 1, atol=1e-9)


def test_tiles_keep_the_energy(rng):
    values = np.pad(rng.normal(size=(32, 48)), 8)
    assert lapped_powers(values, (8, 8)).sum() == pytest.approx(np.sum(values**2))


def test_a_chirp_is_no_noise(rng):
    chirp = np.sin(np.pi / 4096 * np.arange(2048) ** 2)
    y = rng.normal(chirp, 0.1)
    assert estimate_noise(y) == pytest.approx(0.1, rel=0.3)
    assert rmse(smooth(y).estimate, chirp) < 0.1


def test_a_spectrum_keeps_its_lines_and_loses_its_spikes(rng):
    x, spikes = np.arange(1000), [90, 250, 480, 700, 910]
    lines = 8 / (1 + ((x - 300) / 3) ** 2) + 5 / (1 + ((x - 620) / 3) ** 2)
    truth = 3 * np.exp(-(((x - 500) / 200) ** 2)) + lines
    y = rng.normal(truth, 0.1)
    y[spikes] += 6
    assert 'contamination="auto"' in smooth(y).summary()
    fit = smooth(y, contamination="auto")
    assert fit.outliers[spikes].all()
    assert fit.outliers.sum() < 10
    assert np.abs(fit.estimate - truth).max() < 0.6
    assert_array_equal(fit.data, y)


@pytest.mark.parametrize("model", ["white", "counts"])
def test_hot_pixels_beside_missing_cells(rng, model):
    y, hot = LAWS[model](rng), rng.random(SCENE.shape) < 0.05
    y[10:14, 10:14] = np.nan
    fit = smooth(np.where(hot, y + 1e4, y), contamination="auto")
    assert rmse(fit.estimate, SCENE) < 1.3 * rmse(smooth(y).estimate, SCENE)
    assert_array_equal(fit.outliers[hot], ~np.isnan(y[hot]))


def test_correlated_noise(rng):
    y = SCENE + ndimage.gaussian_filter(rng.normal(0, 0.25, SCENE.shape), 0.7)
    plain, fit = smooth(y), smooth(y, noise="correlated")
    assert 'noise="correlated"' in plain.summary()
    assert fit.noise == pytest.approx(rmse(y, SCENE), rel=0.15)
    assert rmse(fit.estimate, SCENE) < 0.6 * rmse(plain.estimate, SCENE)


@pytest.mark.parametrize("shape", [(3,), (40,), (2, 2), (1, 50), (3, 200), (2, 2, 2), (9, 9, 9)])
def test_the_options_take_any_shape(rng, shape):
    for y in (rng.normal(size=shape), np.ones(shape)):
        fit = smooth(y, noise="correlated", contamination="auto")
        assert np.isfinite(fit.estimate).all()
        assert fit.outliers.shape == shape


@pytest.mark.parametrize("options", [{"noise": "pink"}, {"contamination": 0.1}])
def test_bad_options(options):
    with pytest.raises(ValueError, match=f"{next(iter(options))} is .*; pass"):
        smooth(SCENE, **options)
