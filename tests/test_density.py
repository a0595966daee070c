"""`density`: a law in its own right, near the truth, on samples as they come."""

import pickle

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import stats

import rhofast
from rhofast._dispatch import core
from rhofast._smoothers.density.ranks import order_statistics

LEVELS = (np.arange(2000) + 0.5) / 2000


def distance(fit, law):
    points = law.ppf(LEVELS)
    return abs(1 - np.sqrt(fit.pdf(points) / law.pdf(points)).mean()) ** 0.5


@pytest.mark.parametrize(
    "law", [stats.norm(), stats.expon(), stats.uniform(), stats.cauchy(), stats.lognorm(1)]
)
def test_it_is_a_law_near_the_truth(rng, law):
    fit = rhofast.density(law.rvs(2000, random_state=rng))
    assert distance(fit, law) < 0.07
    points = fit.ppf(LEVELS)
    np.testing.assert_allclose(fit.cdf(points), LEVELS, atol=1e-9)
    fine = np.linspace(points[:-1], points[1:], 100).T.ravel()  # a tail's quantiles are far apart
    assert np.trapezoid(fit.pdf(fine), fine) == pytest.approx(np.ptp(LEVELS), abs=2e-4)
    assert fit.cdf([-np.inf, np.inf]).tolist() == pytest.approx([0, 1])
    assert np.isfinite(fit.logpdf([-1e300, 0, 1e300])).all()
    assert stats.kstest(fit.rvs(5000, rng), fit.cdf).pvalue > 1e-6


def test_bounds_and_edges(rng):
    x = rng.exponential(size=10_000)
    given, found = rhofast.density(x, bounds=(0, None)), rhofast.density(x)
    assert given.pdf(-1e-9) == given.cdf(0) == given.ppf(0) == 0
    assert given.pdf(0) == pytest.approx(1, abs=0.3)
    assert found.edges == (x.min(), None) and found.cdf(0) < 1e-3


@pytest.mark.parametrize("n", [500, 30_000])
@pytest.mark.parametrize("digits", [1, 15])
def test_units_offsets_and_order_change_nothing(rng, n, digits):
    x, points = rng.gamma(3, size=n).round(digits), np.linspace(0.5, 8, 50)
    moved = rhofast.density(rng.permutation(x) * 1e-7 + 1e-4)
    expected = rhofast.density(x).pdf(points)
    np.testing.assert_allclose(moved.pdf(points * 1e-7 + 1e-4) * 1e-7, expected, rtol=1e-4)


def test_far_values_rounding_and_heaps(rng):
    x = rng.normal(size=2000)
    assert distance(rhofast.density(np.append(x, [1e300, -1e9])), stats.norm()) < 0.07
    assert distance(rhofast.density((2 * x).round() / 2), stats.norm()) < 0.07
    fit = rhofast.density(np.append(np.exp(x), np.zeros(2000)), bounds=(0, None))
    assert fit.atoms == {0: pytest.approx(0.5, abs=0.01)}
    assert fit.cdf(1) == pytest.approx(0.75, abs=0.03)


def test_distant_clusters_are_resolved(rng):
    fit = rhofast.density(rng.normal([0] * 520 + [1000] * 480))
    assert fit.pdf([0, 1000]) == pytest.approx(0.2, abs=0.06)


def test_weights_are_counts_or_relative(rng):
    x, counts = rng.normal(size=2000), rng.integers(0, 4, 2000)
    repeated = rhofast.density(x.repeat(counts)).pdf(x)
    np.testing.assert_allclose(rhofast.density(x, weights=counts).pdf(x), repeated, rtol=1e-6)
    assert distance(rhofast.density(x, weights=np.exp(x / 2) / 1e6), stats.norm(0.5)) < 0.08


@pytest.mark.parametrize("bounds", [None, [None, (-9, 9)], [(-9, 9), (-9, 9)]])
def test_two_columns(rng, bounds):
    law = stats.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]])
    x, points = law.rvs(1000, random_state=rng), law.rvs(5000, random_state=rng)
    fit = rhofast.density(pd.DataFrame(x, columns=["a", "b"]), bounds=bounds)
    assert np.sqrt(fit.pdf(points) / law.pdf(points)).mean() > 0.98
    assert fit.pdf(pd.DataFrame({"b": [1.0], "a": [0.5]})) == fit.pdf([0.5, 1])
    below = (fit.rvs(20_000, rng) <= [0.5, 0]).all(axis=1).mean()
    assert fit.cdf([[0.5, 0], [np.inf, np.inf]]) == pytest.approx([below, 1], abs=0.02)


@pytest.mark.parametrize("shape", [(2,), (5, 1), (200,), (200, 2)])
def test_plot_summary_and_pickle(rng, shape):
    x = rng.normal(size=shape)
    fit = rhofast.density(x)
    pyplot.close(fit.plot())
    assert f"{len(x)} rows" in fit.summary()
    assert pickle.loads(pickle.dumps(fit)).pdf(x).tolist() == fit.pdf(x).tolist()


def test_compiled_passes_match_numpy(rng):
    x, ranks = rng.standard_cauchy(30_001).round(2), np.array([30_000, 0, 7, 7, 15_000])
    assert (order_statistics(x, ranks) == np.sort(x)[ranks]).all()
    weights = rng.random(len(x))
    places = ((4 * np.arcsinh(np.arcsinh((x - 1) / 2) / 4) + 3) / 6 * 16).clip(0, 16)
    expected = (1 - np.abs(places - np.arange(17)[:, None])).clip(0) @ weights
    counts = core.bin_warped(x[None], weights, np.array([[1.0, 2, 4, -3, 3]]), (16,))
    np.testing.assert_allclose(counts, expected, rtol=1e-6)


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (np.eye(2, 9), {}, "pass x.T"),
        (np.eye(9, 3), {}, "one or two columns"),
        ([], {}, "at least 2"),
        ([3, 3, 3], {}, "always 3"),
        ([1, np.nan, 2], {}, "NaN"),
        ([1, -1, 2], {"bounds": (0, None)}, "row 1"),
        ([1, 2], {"bounds": (3, 0)}, "low < high"),
        (np.eye(3, 2), {"bounds": (0, 1)}, "each column"),
        ([1, 2], {"weights": [1, -1]}, "negative"),
        (np.sinh(np.arange(-4, 5))[:, None] * [1, 2], {}, "on a line"),
    ],
)
def test_bad_input(x, options, message):
    with pytest.raises(ValueError, match=message):
        rhofast.density(x, **options)


@pytest.mark.parametrize(("shape", "gap"), [((), 1e6), ((2,), 1e3)])
def test_far_clusters_keep_their_heights(shape, gap, rng):
    x = rng.normal(size=(1500, *shape))
    x[1000:] += gap
    fit = rhofast.density(x)
    heights = fit.pdf([np.full(shape, 0.0), np.full(shape, gap)]) * (2 * np.pi) ** (x.ndim / 2)
    np.testing.assert_allclose(heights, [2 / 3, 1 / 3], 0.4)
    assert np.mean(fit.rvs(2000, 0) > gap / 2) == pytest.approx(1 / 3, abs=0.05)
    if not shape:
        np.testing.assert_allclose(fit.cdf(fit.ppf([0.3, 0.9])), [0.3, 0.9], atol=0.005)


def test_nothing_lies_beyond_a_heap_at_the_end(rng):
    rain = (rng.gamma(0.8, 9, 2000) * (rng.random(2000) < 0.6)).round(1)
    assert rhofast.density(rain).rvs(1000, 0).min() >= 0
