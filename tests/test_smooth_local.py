from functools import reduce
from itertools import product

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import fft

from rhofast import smooth
from rhofast._smoothers.arrays.structures import NAMES
from rhofast._smoothers.local import aggregate, tuning, windows


def shapes(*lengths):
    """A ball and a box, which have edges in every direction."""
    x = np.meshgrid(*(np.linspace(0, 1, n) for n in lengths), indexing="ij")
    ball = sum((axis - 0.35) ** 2 for axis in x) < 0.07
    return 8.0 * ball - 6.0 * np.all([abs(axis - 0.75) < 0.15 for axis in x], axis=0)


def plain_second_pass(values, pilot, sides, level, deviations):
    margin = max(sides)
    values, pilot = (np.pad(array, margin, "symmetric") for array in (values, pilot))
    sums, weights = np.zeros(values.shape), np.zeros(values.shape)
    for side in sides:
        taper = np.sin(np.pi * (np.arange(side) + 0.5) / side)
        taper = reduce(np.multiply.outer, [taper] * values.ndim)
        variances, overhang = deviations(taper.shape) ** 2, int(tuning.OVERHANG * side)
        starts = (range(margin - overhang, n - margin + overhang - side + 1) for n in values.shape)
        for corner in product(*starts):
            part = tuple(slice(at, at + side) for at in corner)
            squares = fft.dctn(pilot[part], norm="ortho") ** 2
            gains = squares / (squares + level * variances)
            gains.flat[0] = 1
            weight = taper / np.mean(gains**2 * variances) ** 2
            sums[part] += weight * fft.idctn(gains * fft.dctn(values[part]))
            weights[part] += weight
    inside = (slice(margin, -margin),) * values.ndim
    return sums[inside] / weights[inside]


@pytest.mark.parametrize("shape", [(15,), (33,), (8, 9), (17, 21), (8, 9, 10)], ids=str)
def test_windows_match_a_plain_transcription(rng, shape):
    def deviations(window):
        return 1 + np.indices(window)[0] / 4

    values, pilot = rng.normal(size=(2, *shape))
    fit = windows.sweep(values, pilot, tuning.ShrinkagePass(((4, 1), (8, 1)), 0.7), deviations)
    assert_allclose(
        fit.estimate, plain_second_pass(values, pilot, (4, 8), 0.7, deviations), 0, 1e-4
    )


@pytest.mark.parametrize(
    "shape", [(2,), (777,), (3, 500), (500, 3), (67, 211), (2, 19, 35)], ids=str
)
def test_windows_cover_every_cell(rng, shape):
    values = rng.normal(0, 1e4, shape)
    assert_allclose(windows.first_pass(values), values, atol=5)


@pytest.mark.parametrize("missing", [0, 0.3])
@pytest.mark.parametrize("lengths", [(1500,), (80, 90), (28, 28, 28)], ids=str)
def test_edges_are_fitted_locally(rng, lengths, missing):
    truth = shapes(*lengths)
    y = np.where(rng.random(lengths) < missing, np.nan, rng.normal(truth))
    fit, seen = smooth(y, noise=1), ~np.isnan(y)
    rival = smooth(y, noise=1, structure=NAMES[:3])
    assert fit.structure == "local"
    assert rival.freedom is None
    assert np.std((fit.estimate - truth)[seen]) < 0.9 * np.std((rival.estimate - truth)[seen])
    assert np.isfinite(fit.estimate).all()
    assert "local fits" in fit.summary()
    figure = fit.plot()
    assert "Cells averaged" in [axis.get_title() for axis in figure.axes]
    pyplot.close(figure)


@pytest.mark.parametrize("p", [1, 4, np.inf])
def test_each_loss_gains(rng, p):
    truth = shapes(80, 80)
    y = rng.normal(truth)
    ours, rival = (
        np.linalg.norm((smooth(y, p=p, structure=names).estimate - truth).ravel(), min(p, 8))
        for names in ("auto", NAMES[:3])
    )
    assert ours < rival


def test_local_fits_repeat_and_ignore_units(rng):
    y = rng.normal(shapes(150, 150))
    fit = smooth(y)
    assert_array_equal(smooth(y).estimate, fit.estimate)
    assert_allclose(smooth(1e9 * (y + 500)).estimate / 1e9 - 500, fit.estimate, atol=0.05)
    assert smooth(rng.normal(size=(40, 40)), structure="local").structure == "local"


def test_mixing_weights_are_the_least_on_the_simplex(rng):
    y, estimates = rng.normal(size=50), rng.normal(size=(3, 50))
    weights = aggregate.mixing_weights(y, [aggregate.Contributor(one, 1.0) for one in estimates])
    trials = np.vstack([weights, rng.dirichlet(np.ones(3), 500)])
    risks = ((y - trials @ estimates) ** 2).sum(axis=1) + trials @ ((y - estimates) ** 2).sum(
        axis=1
    )
    assert risks.argmin() == 0
