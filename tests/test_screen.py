"""The screen: gross errors go, and misfit, tails, ties and zeros stay."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import rhofast
from rhofast._engine.gaps import Gap

FITS = {
    "median": rhofast.regress,
    "mean": lambda X, y: rhofast.regress(X, y, target="mean"),
    "poisson": lambda X, y: rhofast.glm(X, y, family="poisson"),
    "gamma": lambda X, y: rhofast.glm(X, y, family="gamma"),
    "binomial": lambda X, y: rhofast.glm(X, y, family="binomial"),
}
every = pytest.mark.parametrize("name", FITS)


def respond(name, eta, rng):
    if name == "binomial":
        return 1.0 * (rng.random(len(eta)) < special.expit(eta - 1))
    if name == "poisson":
        return 1.0 * rng.poisson(np.exp(eta))
    return rng.gamma(4, np.exp(eta) / 4) if name == "gamma" else rng.normal(eta)


def test_the_histogram_finds_the_gap_of_the_sorted_sizes(rng):
    same, gap = [], Gap.usual()
    for _ in range(200):
        sizes = np.abs(rng.standard_t(rng.choice([3, 30]), rng.integers(30, 600)))
        sizes[: rng.integers(len(sizes) // 6)] += 10 ** rng.uniform(0, 3)
        expected = reference.detached_count(sizes, *gap.rule)
        found = gap.detached(sizes)
        assert sizes[found].min(initial=np.inf) > sizes[~found].max()
        same.append((found.sum() >= expected > 0) or found.sum() == expected == 0)
    assert np.mean(same) > 0.93  # the rest are within a bin of passing


@pytest.mark.parametrize("index", [1, 2, 5])
def test_no_pareto_tail_is_detached(index, rng):
    alarms = [Gap.usual().detached(1 + rng.pareto(index, 500)).any() for _ in range(300)]
    assert np.mean(alarms) < (0.16 if index == 1 else 0.06)


@every
@pytest.mark.parametrize("column", ["X", "y"])
def test_codes_are_flagged_and_change_nothing(name, column, rng):
    if (name, column) == ("binomial", "y"):
        pytest.skip("a label has no codes")
    X = rng.normal(size=(1000, 3))
    y = respond(name, 1 + X @ [0.7, -0.3, 0], rng)
    clean = FITS[name](X[30:], y[30:])
    (X[:, 0] if column == "X" else y)[:30] = 9999
    result = FITS[name](X, y)
    assert result.outliers[:30].all() and result.outliers[30:].sum() <= 3
    assert (np.abs(result.params - clean.params) < 0.7 * clean.standard_errors).all()


@every
def test_a_cluster_that_is_remote_only_jointly(name, rng):
    X = rng.normal(size=(1000, 1)) + 0.15 * rng.normal(size=(1000, 2))
    y = respond(name, 1 + 3 * (X[:, 0] - X[:, 1]), rng)
    X[:40], y[:40] = rng.normal([1.3, -1.3], 0.1, (40, 2)), y.min()
    result = FITS[name](X, y)
    assert result.outliers[:40].all() and abs(result.params[1] - 3) < 4 * result.standard_errors[1]


@every
def test_remote_rows_that_agree_are_kept(name, rng):
    x = np.append(rng.normal(size=990), rng.normal(30, 1, 10))
    kept = [
        not FITS[name](x, respond(name, 1 + x / 10, rng)).outliers[990:].any() for _ in range(20)
    ]
    assert np.mean(kept) >= 0.75


@every
def test_a_relation_that_bends_is_a_lack_of_fit(name, rng):
    x = rng.gamma(2, size=10_000)
    result = FITS[name](x, respond(name, 1 + np.log(x), rng))
    assert result.outliers.mean() < 0.002 and "Lack of fit: the residuals bend" in result.summary()


@every
@pytest.mark.parametrize("n", [150, 30_000])
def test_the_order_of_the_rows_changes_nothing(name, n, rng):
    X = np.column_stack([rng.lognormal(size=n).round(1), rng.integers(0, 2, n)])
    y = respond(name, np.sin(X[:, 0]) + X[:, 1], rng)
    order = np.argsort(y, kind="stable")
    one, other = FITS[name](X, y), FITS[name](X[order], y[order])
    assert_array_equal(one.outliers[order], other.outliers)
    assert_allclose(one.params, other.params, atol=1e-3 * one.standard_errors.min())
    assert_allclose(one.standard_errors, other.standard_errors, 1e-3)


def test_without_the_screen_the_fit_is_classical(rng):
    x = rng.normal(size=200)
    y = np.append(rng.poisson(np.exp(x[:-1])), 9999)
    result = rhofast.regress(x, y, target="mean", contamination=None)
    assert_allclose(result.params, np.polyfit(x, y, 1)[::-1], 1e-6)
    result = rhofast.glm(x, y, family="poisson", contamination=None)
    assert not result.outliers.any()
    assert_allclose([result.residuals.sum(), result.residuals @ x], 0, atol=0.05)


def test_a_noisy_group_is_not_gross(rng):
    group = np.arange(300) % 3 == 0
    result = rhofast.regress(group, rng.normal(0, 1 + 299 * group))
    assert result.outliers.sum() <= 3 and result.standard_errors[1] > 15


def test_a_run_of_outliers_in_a_short_series_is_no_change_of_scale(rng):
    """Like the Belgian telephone calls, which were counted in another unit for six years."""
    year = np.arange(24)
    calls = rng.normal(0.3 + 0.11 * year, 0.1)
    calls[14:20] *= 8
    result = rhofast.regress(year, calls)
    assert result.outliers[14:20].all() and abs(result.params[1] - 0.11) < 0.02


@pytest.mark.parametrize(("n_rows", "width"), [(3, 1), (20, 10), (40, 20)])
def test_noise_with_few_rows_to_spare_has_no_gross_errors(rng, n_rows, width):
    tables = ((rng.normal(size=(n_rows, width)), rng.normal(size=n_rows)) for _ in range(40))
    assert sum(rhofast.regress(X, y, target="mean").outliers.any() for X, y in tables) <= 7


@pytest.mark.parametrize("level", [-2.0, 1.0])
def test_a_wrong_exposure_is_gross_and_a_large_one_is_not(rng, level):
    x, exposure = rng.normal(size=500), rng.uniform(1, 3, 500)
    large = exposure * np.where(np.arange(500) < 5, 1000, 1)
    for true, expected in ((exposure, range(5)), (large, [])):
        y = rng.poisson(true * np.exp(level + 0.2 * x))
        fit = rhofast.glm(x, y, family="poisson", offset=np.log(large))
        assert np.flatnonzero(fit.outliers).tolist() == list(expected)
        assert abs(fit.params[0] - level) < 0.4


def test_signs_do_not_matter(rng):
    X = rng.lognormal(size=(400, 3))
    y = np.sqrt(X.sum(axis=1)) * rng.lognormal(size=400)
    fit, mirrored = rhofast.regress(X, y), rhofast.regress(X * [1, -1, 1], -y)
    np.testing.assert_allclose(mirrored.params * [-1, -1, 1, -1], fit.params, atol=1e-4)
    np.testing.assert_allclose(mirrored.standard_errors, fit.standard_errors, rtol=1e-2)
