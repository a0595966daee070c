import itertools

import numpy as np
import pytest

import rhofast
from rhofast._dispatch import core


@pytest.mark.parametrize("size", [1, 2, 3, 10, 1000])
@pytest.mark.parametrize("kind", ["standard_normal", "standard_cauchy", "poisson", "exponential"])
def test_it_is_numpys_histogram_on_its_edges(kind, size, rng):
    x = getattr(rng, kind)(size=size)
    density, edges = rhofast.histogram(x)
    assert (np.diff(edges) > 0).all() and edges[0] <= x.min() and x.max() <= edges[-1]
    np.testing.assert_allclose(density, np.histogram(x, edges, density=True)[0])
    np.testing.assert_array_equal(rhofast.histogram(x, density=False)[0], np.histogram(x, edges)[0])


@pytest.mark.parametrize("far", [1e13, -1e300])
def test_one_far_value(far, rng):
    _, edges = rhofast.histogram(np.append(rng.normal(size=1000), far))
    assert 8 <= np.count_nonzero(np.abs(edges) < 5) - 1 <= 25


def test_edges_fall_between_rounded_values(rng):
    _, edges = rhofast.histogram(rng.normal(size=5000).round(1))
    np.testing.assert_allclose(10 * edges % 1, 0.5)


def test_units_weights_and_range(rng):
    x = rng.gamma(2, size=700)
    edges = rhofast.histogram(x)[1]
    np.testing.assert_allclose(rhofast.histogram(1e-9 * x + 3e-9)[1], 1e-9 * edges + 3e-9)
    counts = rng.integers(0, 3, 700)
    for a, b in zip(
        rhofast.histogram(x, weights=counts), rhofast.histogram(x.repeat(counts)), strict=True
    ):
        np.testing.assert_allclose(a, b)
    assert rhofast.histogram(x, range=(1, 3))[1][[0, -1]].tolist() == [1, 3]


def test_the_dynamic_program_is_exact(rng):
    cuts, below = np.sort(rng.random(9)), np.append(0.0, rng.integers(1, 60, 8).cumsum())

    def score(chosen):
        counts = np.diff(below[chosen])
        return counts @ np.log(counts / np.diff(cuts[chosen])) - 2 * len(counts)

    subsets = (one for k in range(8) for one in itertools.combinations(range(1, 8), k))
    assert core.best_partition(cuts, below, 2.0) == max(
        ([0, *one, 8] for one in subsets), key=score
    )


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [([], {}, "empty"), ([1, np.inf], {}, "infinite"), ([1, 2], {"bins": 3}, "'auto'")],
)
def test_refusals(x, options, message):
    with pytest.raises(ValueError, match=message):
        rhofast.histogram(x, **options)


def test_uneven_rounding_makes_no_comb(rng):
    assert rhofast.histogram((2.54 * rng.normal(67, 3, 5000).round()).round(1))[0].all()
    assert rhofast.histogram([0] * 60 + [1] * 40)[1].tolist() == [-0.5, 0.5, 1.5]


def test_weights_that_are_not_counts_are_relative(rng):
    x = rng.normal(size=1000)
    edges = rhofast.histogram(x, weights=[1e-3] * 1000)[1]
    np.testing.assert_allclose(edges, rhofast.histogram(x)[1], atol=0.01)
