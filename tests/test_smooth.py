import pickle

import numpy as np
import pytest
from matplotlib import pyplot
from numpy.testing import assert_allclose, assert_array_equal
from scipy import interpolate, ndimage

from rhofast import smooth
from rhofast._dispatch import core
from rhofast._smoothers.arrays import structures
from rhofast._smoothers.arrays.grid import Grid
from rhofast._smoothers.noise.level import estimate_noise
from rhofast._smoothers.rule import Rule, minimise

A, B = np.ogrid[0:1:70j, 0:1:70j]
U, V, W = np.ogrid[0:1:24j, 0:1:24j, 0:1:24j]
RIDGE = np.sin(12 * (0.6 * A + 0.8 * B))
LUMP = np.cos(14 * np.hypot(np.hypot(A - 0.4, B - 0.5), 0.1))
CASES = {
    "constant": (0 * RIDGE, []),
    "isotropic": (LUMP, None),
    "anisotropic": (np.sin(40 * A * (1 + 0.3 * A)) * np.cos(3 * B + 4 * A * B), None),
    "single index": (RIDGE, [[0.6, 0.8]]),
    "additive": (np.sin(9 * A) + 3 * np.abs(B - 0.4), [[1, 0], [0, 1]]),
    "projection pursuit": (
        RIDGE + np.tanh(9 * (0.96 * A - 0.28 * B) - 3),
        [[0.6, 0.8], [0.96, -0.28]],
    ),
    "multi-index": (np.cos(9 * np.hypot(np.hypot(0.6 * U + 0.8 * V - 0.7, W - 0.4), 0.2)), None),
    "mixed": (np.cos(9 * np.hypot(np.hypot(U - 0.5, W - 0.4), 0.2)) + np.sin(9 * V), None),
}


def rmse(estimate, truth):
    return np.sqrt(np.mean((estimate - truth) ** 2))


@pytest.mark.parametrize("name", CASES)
def test_finds_each_structure_and_beats_a_tuned_filter(name):
    truth, directions = CASES[name]
    y = np.random.default_rng(0).normal(truth, 0.1)
    fit = smooth(y)
    assert fit.structure == name
    assert fit.noise == pytest.approx(0.1, rel=0.06)
    best = min(rmse(ndimage.gaussian_filter(y, h), truth) for h in (0.5, 0.7, 1, 1.4, 2, 3))
    assert rmse(fit.estimate, truth) < best / (1.2 if "isotropic" in name else 1.8)
    assert_allclose(sum(fit.components) + fit.estimate.mean(), fit.estimate, atol=1e-8)
    for direction in directions or ():
        assert (fit.directions @ direction).max() > np.cos(np.radians(0.3))
    figure = fit.plot()
    figure.canvas.draw()
    assert figure.axes[1].get_title() == f"Estimate: {name}"
    pyplot.close(figure)
    assert name in pickle.loads(pickle.dumps(fit)).summary()


@pytest.mark.parametrize("length", [3, 63, 64, 65, 130])
def test_spline_sums_match_a_plain_design_matrix(length):
    rng, shape = np.random.default_rng(length), (3, 4, length)
    grid, sizes = Grid(rng.normal(size=shape), 3), [7, 5, 6]
    forms = grid.forms(rng.normal(size=(3, 3)), np.array(sizes) - 3.0)
    positions = forms[:, :1] + forms[:, 1:] @ np.indices(shape).reshape(3, -1)
    bases = [
        interpolate.BSpline(np.arange(-3, size + 1), np.eye(size), 3)(position)
        for size, position in zip(sizes, positions, strict=True)
    ]
    pair = (bases[1][:, :, None] * bases[2][:, None]).reshape(-1, 30)
    design, splines = np.hstack([bases[0], pair]), core.Splines([1, 2], sizes, forms)
    values = grid.values.copy()
    values[0, 1, 2] = np.nan
    seen = ~np.isnan(values.ravel())
    (products,), gram = splines.project(values[None], True)
    assert_allclose(products, values.ravel()[seen] @ design[seen], atol=1e-9)
    assert_allclose(gram, design[seen].T @ design[seen], atol=1e-9)
    out = np.empty(shape)
    splines.evaluate(products, -1, out)
    assert_allclose(out.ravel(), design @ products, atol=1e-9)
    splines.evaluate(gram.ravel(), -1, out)
    assert_allclose(out.ravel(), (design @ gram * design).sum(axis=1), atol=1e-8)


@pytest.mark.parametrize("p", [1, 2, 3, np.inf])
@pytest.mark.parametrize("name", ["single index", "isotropic"])
def test_the_pruned_search_equals_brute_force(rng, name, p):
    grid, rule = Grid(rng.normal(3 * CASES[name][0])[None], 2), Rule(p)
    found = structures.gather(grid, np.ones(2), structures.NAMES)
    family = structures.ArraySmoothers(grid, found, rule)
    rivals = np.arange(len(family.members))
    bias = [max(family.excesses(own, rivals, 0).max(), 0) for own in rivals]
    assert minimise(rule, family)[1] == pytest.approx((bias + family.penalties).min())


@pytest.mark.parametrize("rough", [False, True])
def test_variances_and_traces_match_the_smoother_matrix(rough):
    rng, shape = np.random.default_rng(0), (1, 7, 90)
    truth = 9 * np.sin(np.indices(shape)[2] * (2.5 if rough else 0.1) + np.indices(shape)[1])
    for structure in structures.gather(Grid(rng.normal(truth), 2), np.ones(2), structures.NAMES):
        member = structure.smoother(structure.tuning)
        units = np.eye(630).reshape(-1, *shape)
        matrix = np.array([member.apply(structure.analyse(unit)).ravel() for unit in units])
        assert_allclose(member.variances().ravel(), (matrix**2).sum(axis=0), atol=1e-6)
        assert member.trace2 == pytest.approx((matrix**2).sum(), rel=0.05)


def test_units_offsets_and_spacing(rng):
    y = rng.normal(RIDGE, 0.3)
    fit, moved = smooth(y), smooth(1e150 * (y + 1000), spacing=(4e-9, 3e-9))
    assert_allclose(moved.estimate / 1e150 - 1000, fit.estimate, atol=2e-3)
    assert_allclose(moved.directions, np.array([[9, 16]]) / np.hypot(9, 16), atol=0.01)
    assert_allclose(moved.predict([[8e-9, 9e-9]]), moved.estimate[2, 3])
    assert_array_equal(smooth(y).estimate, fit.estimate)


def test_predict_interpolates_and_is_bounded_outside(rng):
    fit, points = smooth(RIDGE, spacing=1 / 69), rng.random((200, 2))
    assert_allclose(fit.predict(points), np.sin(12 * points @ [0.6, 0.8]), atol=2e-3)
    assert_allclose(fit.predict([-5, 1e300]), RIDGE[0, -1], atol=1e-6)


@pytest.mark.parametrize("gaps", ["scattered", "hole", "rows"])
@pytest.mark.parametrize("name", ["single index", "isotropic"])
def test_missing_cells(rng, name, gaps):
    truth = CASES[name][0]
    mask = {
        "scattered": rng.random(truth.shape) < 0.5,
        "hole": (abs(A - 0.5) < 0.1) & (abs(B - 0.3) < 0.1),
        "rows": np.indices(truth.shape)[0] % 3 == 1,
    }[gaps]
    fit = smooth(np.ma.array(rng.normal(truth, 0.1), mask=mask))
    assert name in fit.structure
    assert rmse(fit.estimate, truth) < (0.012 if name == "single index" else 0.035)


def test_noise_free_constant_and_integer_input():
    assert_array_equal(smooth(np.full((9, 9), 7)).estimate, 7)
    assert smooth(np.full((9, 9), 7)).structure == "constant"
    assert_allclose(smooth(LUMP).estimate, LUMP, atol=1e-4)
    assert smooth(RIDGE).structure == "single index"
    image = np.random.default_rng(0).normal(128 + 60 * RIDGE, 10).astype(np.uint8)
    assert rmse(smooth(image).estimate, 127.5 + 60 * RIDGE) < 1


@pytest.mark.parametrize(
    "shape",
    [(3,), (400,), (2, 2), (1, 50), (50, 1), (3, 200), (7, 7), (2, 2, 2), (1, 20, 20)],
    ids=str,
)
def test_any_shape(shape):
    truth = np.linspace(0, 1, np.prod(shape)).reshape(shape)
    y = np.random.default_rng(0).normal(truth, 0.3)
    fit = smooth(y)
    assert rmse(fit.estimate, truth) < (0.6 if y.size < 10 else 0.17)
    assert fit.directions.shape[1] == len(shape)
    pyplot.close(fit.plot())


@pytest.mark.parametrize("name", structures.NAMES[:-1])
def test_structure_restricts_the_choice(name):
    y = np.random.default_rng(0).normal(LUMP, 0.3)
    assert smooth(y, structure=name.replace(" ", "_")).structure == name


def test_a_ridge_gets_the_one_dimensional_rate():
    rng, truth = np.random.default_rng(0), np.abs(0.6 * A + 0.8 * B - 0.7)
    high, low = (
        np.mean([rmse(smooth(rng.normal(truth, noise)).estimate, truth) for _ in range(3)])
        for noise in (0.3, 0.003)
    )
    assert np.log(high / low) / np.log(100) > 0.68  # 3/4 in one dimension, 3/5 in two


def test_short_waves_and_rough_images(rng):
    i, j = np.ogrid[:90, :100]
    truth = np.sin((3 * i + 4 * j) / 3)
    assert rmse(smooth(rng.normal(truth, 1)).estimate, truth) < 0.2
    rough = ndimage.gaussian_filter(rng.normal(0, 10, (150, 150)), 1.2)
    assert rmse(smooth(rng.normal(rough, 1)).estimate, rough) < 0.6


def test_noise_beside_a_flat_background_and_jumps(rng):
    assert estimate_noise(np.pad(rng.normal(size=(80, 80)), 30)) == pytest.approx(1, rel=0.1)
    assert estimate_noise(rng.normal(1000 * (RIDGE > 0.99))) == pytest.approx(1, rel=0.2)


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        ([1, np.inf, 3, 4], {}, "infinite"),
        (np.full(9, np.nan), {}, "under 3 values"),
        ([1, np.nan, 2, np.nan, 3], {}, "pass noise"),
        (np.ones((2, 2, 2, 2)), {}, "y has shape"),
        (RIDGE, {"p": 0}, "p is 0"),
        (RIDGE, {"structure": "wavy"}, "structure is 'wavy'"),
        (RIDGE, {"structure": "mixed"}, "does not apply"),
        (RIDGE, {"spacing": [1, 2, 3]}, "spacing has shape"),
        (RIDGE, {"spacing": 0}, "nonpositive"),
    ],
)
def test_bad_input(y, options, message):
    with pytest.raises(ValueError, match=message):
        smooth(y, **options)


def test_a_fine_texture_is_no_noise(rng):
    i, j = np.ogrid[:96, :128]
    truth = np.sin(2.2 * i + 2 * j)
    assert np.std(smooth(rng.normal(truth, 0.1)).estimate - truth) < 0.05


@pytest.mark.parametrize("kind", ["events", "photons", "varying"])
def test_uneven_noise_is_measured_and_removed(kind, rng):
    i, j = np.ogrid[:100, :100]
    truth = np.exp(-((i - 45) ** 2 + (j - 55) ** 2) / 400)
    y = {
        "events": lambda: (rng.random(truth.shape) < 0.02 + 0.1 * truth) / 0.1 - 0.2,
        "photons": lambda: rng.poisson(20 * truth) / 20,
        "varying": lambda: rng.normal(truth, 0.02 + 0.5 * truth),
    }[kind]()
    result, noise = smooth(y), np.std(y - truth)
    assert 0.8 * noise < result.noise < 1.7 * noise  # empty patches do not count
    assert np.std(result.estimate - truth) < 0.2 * noise


def test_spikes_are_signal_and_short_sparse_counts_are_noise(rng):
    spikes = rng.uniform(10, 30, 5000) * (rng.random(5000) < 0.05)
    assert np.std(smooth(rng.normal(spikes)).estimate - spikes) < 1.1
    assert np.std(smooth(rng.poisson(0.07, 365)).estimate) < 0.05
