import itertools
import pickle

import numpy as np
import pytest
from scipy import stats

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


@pytest.mark.parametrize("weight", [0.1, 1 / 3, 2.5, 1e-200])
@pytest.mark.parametrize("digits", [1, 12])
def test_equal_fractional_weights_change_nothing(weight, digits, rng):
    x = rng.gamma(2, size=600).round(digits)
    plain, weighted = rhofast.histogram(x), rhofast.histogram(x, weights=np.full(600, weight))
    np.testing.assert_array_equal(weighted[1], plain[1])
    np.testing.assert_allclose(weighted[0], plain[0])


def test_a_range_leaves_out_nan_as_numpy_does(rng):
    x = np.append(rng.normal(size=500), [np.nan, np.inf, -np.inf])
    for weights in (None, np.append(rng.random(500), [np.nan, 1, 1])):
        counts, edges = rhofast.histogram(x, range=(-2, 2), density=False, weights=weights)
        own = None if weights is None else weights[:500]
        np.testing.assert_allclose(counts, np.histogram(x[:500], edges, weights=own)[0])
    with pytest.raises(ValueError, match="NaN"):
        rhofast.histogram(x)


@pytest.mark.parametrize(
    ("offset", "dtype"), [(20, float), (1e6, float), (1.7e9, float), (20, "f4"), (1000, "f4")]
)
@pytest.mark.parametrize("size", [200, 5000])
def test_differences_of_rounded_readings_tie(offset, dtype, size, rng):
    x = np.diff((offset + rng.normal(size=size).cumsum() / 3).round(1).astype(dtype))
    counts, edges = rhofast.histogram(x, density=False)
    np.testing.assert_array_equal(counts, np.histogram(x, edges)[0])
    np.testing.assert_allclose(10 * edges % 1, 0.5, atol=0.02)


def test_a_constant_but_for_its_last_bit():
    assert rhofast.histogram([0.3, 0.1 + 0.2] * 9)[1] == pytest.approx([-0.2, 0.8])


@pytest.mark.parametrize("digits", [1, 12])
@pytest.mark.parametrize(("atom", "share"), [(0, 0.25), (0, 0.9), (12, 0.2), (-999, 0.1)])
def test_a_heap_is_reported_and_has_a_bin_of_its_own(atom, share, digits, rng):
    x = rng.gamma(2, 4, 2000).round(digits)
    x[: int(2000 * share)] = atom
    density, edges = result = rhofast.histogram(x)
    assert result.atoms == {atom: pytest.approx(np.mean(x == atom))}
    assert pickle.loads(pickle.dumps(result)).atoms == result.atoms
    np.testing.assert_allclose(density, np.histogram(x, edges, density=True)[0])
    assert edges[density.argmax()] <= atom < edges[density.argmax() + 1]
    assert np.diff(edges).min() > 1e-4 and len(density) < 60


def test_a_mode_is_no_heap(rng):
    samples = rng.poisson(0.3, 900), rng.geometric(0.4, 900), rng.normal(size=300).round(1)
    assert not any(rhofast.histogram(x).atoms for x in samples)


def mass_under(result):
    return np.append(0, (result[0] * np.diff(result[1])).cumsum())


@pytest.mark.parametrize("digits", [1, 12])
@pytest.mark.parametrize("side", [1, -1])
def test_censored_heights_are_kaplan_and_meiers(side, digits, rng):
    life, end = rng.weibull(1.5, 800).round(digits), rng.uniform(0, 1.5, 800).round(digits)
    x, lost = np.minimum(life, end), life > end
    density, edges = rhofast.histogram(side * x, censored=side * lost)
    density, edges = density[::side], side * edges[::side]
    law = stats.ecdf(stats.CensoredData.right_censored(x, lost)).cdf
    inner = law.evaluate(edges[1:-1] - side * 1e-14)
    np.testing.assert_allclose(mass_under((density, edges))[1:], [*inner, law.evaluate(9)])


def test_censoring_on_both_sides_and_in_intervals(rng):
    true = rng.normal(size=4000)
    low, high = rng.uniform(-3, 0, 4000), rng.uniform(0, 3, 4000)
    both = rhofast.histogram(true.clip(low, high), censored=1 * (true > high) - (true < low))
    cells = np.floor(2 * true) / 2
    inspected = rhofast.histogram(stats.CensoredData.interval_censored(cells, cells + 0.5))
    for result in (both, inspected):
        assert np.abs(mass_under(result) - stats.norm.cdf(result[1])).max() < 0.05


def test_a_censored_tail_is_left_out_unless_truncation_bounds_it(rng):
    true = rng.exponential(size=1000)
    x, sides = true.clip(0.5), -1 * (true < 0.5)
    result = rhofast.histogram(x, censored=sides)
    assert result[1][0] == 0.5 and not result.atoms
    assert mass_under(result)[-1] == pytest.approx(np.mean(sides == 0))
    counts, edges = rhofast.histogram(x, density=False, censored=sides, truncation=(0, np.inf))
    assert edges[:2].tolist() == [0, 0.5]
    np.testing.assert_allclose(counts, np.histogram(true, edges)[0])
    result = rhofast.histogram(x, range=(1, 2), censored=sides)
    np.testing.assert_allclose(result[0], np.histogram(true, result[1], density=True)[0])


def test_truncation_gives_the_outer_edges(rng):
    density, edges = rhofast.histogram(rng.uniform(1, 3, 500), truncation=(1, 3))
    assert edges[[0, -1]].tolist() == [1, 3] and density[[0, -1]].all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"censored": [0, 2, 0]}, "-1, 0 or 1"),
        ({"censored": [0, 1]}, "censored"),
        ({"censored": [1, 1, -1]}, "every value of x is censored"),
        ({"truncation": (2, 1)}, "low < high"),
        ({"truncation": (1.5, 9)}, "truncation"),
        ({"truncation": (0, 9), "range": (10, 11)}, "outside truncation"),
    ],
)
def test_refusals_of_censoring_and_truncation(options, message):
    with pytest.raises(ValueError, match=message):
        rhofast.histogram([1, 2, 3], **options)


@pytest.mark.parametrize("power", [1, 2, 4])
@pytest.mark.parametrize("size", [1, 2, 7, 8, 9, 60])
def test_compiled_partitions_against_numpy(power, size, rng):
    x = np.sort(rng.standard_t(3, 50 + size))
    binner = core.Binner(x, np.arange(len(x) + 1.0), None, 0, 0, x[0], x[-1])
    scale, ends = (x[0], x[-1], 0.1, 2.0, power), np.arcsinh((x[[0, -1]] - 0.1) / 2)
    t = np.linspace(*np.sign(ends) * np.abs(ends) ** (1 / power), size + 1)
    edges = binner.warped(scale, size)
    np.testing.assert_allclose(edges, 0.1 + 2 * np.sinh(np.sign(t) * np.abs(t) ** power))
    counts = np.histogram(x, edges)[0]
    np.testing.assert_array_equal(np.diff(binner.below(edges)), counts)
    likelihood = counts @ np.log(counts.clip(1) / np.diff(edges))
    np.testing.assert_allclose(
        binner.warped_likelihoods((scale,), np.full(1, 1.0 * size)), likelihood
    )
    cells = np.union1d(edges, x)
    law = np.interp(cells, edges, np.append(0, counts.cumsum()) / len(x))
    np.testing.assert_allclose(binner.masses([edges], cells)[0], np.diff(law), atol=1e-12)
