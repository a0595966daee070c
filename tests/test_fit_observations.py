"""`fit` on censored, truncated, heaped and circular samples, and what it says of a poor family."""

import pickle
from functools import partial

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from scipy import optimize, stats

import rhofast

ORIGIN = {"loc": 0}
LINE, POSITIVE = (-np.inf, np.inf), (0, np.inf)


def near(result, truth):
    return (np.abs(result.params - truth) <= 4.5 * result.standard_errors + 1e-12).all()


def life_test(rng, n_failed=9):
    lives = 100 * rng.weibull(1.5, 300)
    stop = np.sort(lives)[n_failed - 1 : n_failed + 1].mean()
    return np.minimum(lives, stop), lives > stop


def rain(rng, dry=0.25, step=0.1, n_rows=1500):
    amounts = rng.gamma(0.8, 9, n_rows) * (rng.random(n_rows) > dry)
    return np.rint(amounts / step) * step if step else amounts


@pytest.mark.parametrize("name", ["weibull_min", "lognorm", "gamma"])
def test_the_few_failures_are_the_data(name, rng):
    (x, running), family = life_test(rng), getattr(stats, name)
    result = rhofast.fit(name, x, censored=running, fixed=ORIGIN)

    def loss(params):
        law = family(*params)
        return -law.logpdf(x[~running]).sum() - running.sum() * law.logsf(x.max())

    data = stats.CensoredData.right_censored(x, running)
    assert loss(result.params) < loss(family.fit(data, floc=0)) + 0.02
    assert not result.outliers.any()
    np.testing.assert_array_equal(rhofast.fit(name, data, fixed=ORIGIN).params, result.params)


def test_gross_errors_are_flagged_under_censoring(rng):
    x, running = life_test(rng, 40)
    clean = rhofast.fit("weibull_min", x, censored=running, fixed=ORIGIN)
    result = rhofast.fit("weibull_min", [*x, 1e7, -5], censored=[*running, 0, 0], fixed=ORIGIN)
    assert np.flatnonzero(result.outliers).tolist() == [300, 301]
    np.testing.assert_allclose(result.cdf(x.max()), clean.cdf(x.max()), 0.03)


def test_the_plot_of_a_life_test_is_kaplan_and_meiers(rng):
    x, running = life_test(rng)
    figure = rhofast.fit("weibull_min", x, censored=running, fixed=ORIGIN).plot()
    times, survival = figure.axes[1].lines[0].get_data()
    assert times[-1] == x.max() and survival[-1] == pytest.approx(running.mean())
    pyplot.close(figure)


def test_weights_follow_the_rows_of_censored(rng):
    true, counts = rng.normal(size=200), rng.integers(1, 4, 200)
    x, sides = true.clip(-0.3, 1), (true > 1) * 1 - (true < -0.3)
    result = rhofast.fit("norm", x, censored=sides, weights=counts)
    repeated = rhofast.fit("norm", x.repeat(counts), censored=sides.repeat(counts))
    np.testing.assert_allclose(result.params, repeated.params)
    np.testing.assert_allclose(result.params, [0, 1], atol=0.4)


@pytest.mark.parametrize("window", [(1.0, np.inf), (-np.inf, 2.0), (0.5, 4.0)])
def test_truncation_gives_the_conditional_likelihood(window, rng):
    x = rng.lognormal(0.3, 0.7, 1500)
    x = x[(window[0] < x) & (x < window[1])]
    result = rhofast.fit("lognorm", x, truncation=window, fixed=ORIGIN)

    def loss(params):
        law = stats.lognorm(params[0], 0, params[1])
        return len(x) * np.log(np.ptp(law.cdf(window))) - law.logpdf(x).sum()

    best = optimize.minimize(loss, [0.7, 1.35], method="Nelder-Mead").fun
    assert loss(result.params[::2]) < best + 0.02 and result.distance < 0.06
    np.testing.assert_allclose(result.cdf(window), [0, 1])
    pyplot.close(result.plot())


@pytest.mark.parametrize("kind", ["before", "after", "after, without the end"])
def test_truncation_before_or_after_rounding(kind, rng):
    x = rng.exponential(3, 5000)
    kept = x > {"before": 3, "after": 2.5, "after, without the end": 3.5}[kind]
    result = rhofast.fit("expon", x[kept].round(), truncation=(3, np.inf), fixed=ORIGIN)
    assert near(result, [0, 3]) and not result.atoms


def test_counts_without_their_zeros(rng):
    x = rng.poisson(1.2, 1500)
    result = rhofast.fit("poisson", x[x > 0], truncation=(1, np.inf))
    assert near(result, [1.2, 0]) and not result.atoms and result.ppf(0) == 1
    assert result.pdf(np.arange(40)).sum() == pytest.approx(1)


@pytest.mark.parametrize(("dry", "step"), [(0.25, 0.1), (0.25, 1), (0.8, 0.1), (0.1, 0), (0.9, 0)])
def test_dry_days_are_an_atom(dry, step, rng):
    result = rhofast.fit("gamma", rain(rng, dry, step), fixed=ORIGIN)
    assert result.atoms == {0: pytest.approx(dry, abs=0.08)} and result.n_samples == 1500
    assert near(result, [0.8, 0, 9]) and result.outliers.sum() < 3


def test_a_heap_that_the_family_explains_is_no_atom(rng):
    assert not rhofast.fit("gamma", rng.gamma(0.3, 9, 1500).round(), fixed=ORIGIN).atoms
    assert not rhofast.fit("norm", rng.normal(size=300), weights=rng.geometric(0.1, 300)).atoms
    assert not rhofast.fit("poisson", rng.poisson(0.4, 1500)).atoms


def test_excess_zeros_in_counts(rng):
    result = rhofast.fit("poisson", rng.poisson(3, 1500) * (rng.random(1500) > 0.4))
    assert result.atoms == {0: pytest.approx(0.4, abs=0.06)} and near(result, [3, 0])


def test_a_code_is_an_atom_and_an_outlier(rng):
    result = rhofast.fit("norm", np.append(rng.normal(size=300), [-999] * 30))
    assert list(result.atoms) == [-999] and result.outliers[300:].all()


def test_the_law_includes_its_atoms(rng):
    x = np.append(rain(rng, step=0), [5.0] * 200)
    result = pickle.loads(pickle.dumps(rhofast.fit(["norm", "gamma"], x, fixed=ORIGIN)))
    assert result.family == "gamma" and list(result.atoms) == [0, 5]
    assert result.cdf(0) == pytest.approx(np.mean(x == 0)) and result.ppf(0.1) == 0
    grid = np.array([0.5, 4.9, 5, 5.1, 30])
    np.testing.assert_allclose(result.ppf(result.cdf(grid)), grid)
    assert (result.cdf(2.001) - result.cdf(1.999)) / 0.002 == pytest.approx(result.pdf(2), 1e-5)
    assert np.mean(result.rvs(20_000, rng) == 5) == pytest.approx(result.atoms[5], abs=0.012)
    assert "Atoms:" in result.summary()
    pyplot.close(result.plot())


def test_last_bits_change_nothing(rng):
    x, gauge = rain(rng), rng.integers(0, 9000, 1500) / 10
    exact, result = (rhofast.fit("gamma", one, fixed=ORIGIN) for one in (x, x + gauge - gauge))
    np.testing.assert_allclose(result.params, exact.params, 0.002)
    assert result.resolution == pytest.approx(0.1) and list(result.atoms) == [0]


@pytest.mark.parametrize("name", ["vonmises", "wrapcauchy"])
def test_angles_wrap(name, rng):
    shape = 3 if name == "vonmises" else 0.7
    x = getattr(stats, name).rvs(shape, size=400, random_state=rng) + 3
    result = rhofast.fit(name, x % (2 * np.pi))
    assert abs(result.params[0] / shape - 1) < 0.3 and np.cos(result.params[1] - 3) > 0.98
    turned = rhofast.fit(name, x + 2 * np.pi * rng.integers(-9, 9, 400))
    np.testing.assert_allclose(turned.params, result.params, 0.002)
    degrees = rhofast.fit(name, np.degrees(x).round() % 360, fixed={"scale": 180 / np.pi})
    np.testing.assert_allclose(degrees.params / [1, 180 / np.pi, 180 / np.pi], result.params, 0.02)
    assert result.ppf(0.5) == pytest.approx(result.params[1]) and result.distance < 0.08
    pyplot.close(result.plot())


def keywords(x, *, loc, scale):
    return stats.norm.logpdf(x, loc, scale)


def with_shape(x, df=5, loc=0, scale=1):
    return stats.t.logpdf(x, df, loc, scale)


@pytest.mark.parametrize(
    "density", [stats.norm.logpdf, keywords, with_shape, partial(with_shape, df=30)]
)
def test_bounds_are_matched_by_name(density, rng):
    result = rhofast.fit(density, rng.normal(9, 2, 400), bounds={"scale": POSITIVE, "loc": LINE})
    assert result.names == ("loc", "scale")
    np.testing.assert_allclose(result.params, [9, 2], atol=0.55)


class SkewStudent(stats.rv_continuous):
    def _argcheck(self, df, skew):
        return (df > 2) & (np.abs(skew) < 1)

    def _logpdf(self, x, df, skew):
        return stats.t._logpdf(x / (1 + skew * np.sign(x)), df)

    def _pdf(self, x, df, skew):
        return np.exp(self._logpdf(x, df, skew))


def test_ranges_come_from_the_argument_check(rng):
    x = np.abs(rng.standard_t(4, 1000)) * np.where(rng.random(1000) < 0.75, -1.5, 0.5)
    result = rhofast.fit(SkewStudent(name="skew_student"), x)
    assert result._family.shapes == {"df": (2, np.inf), "skew": (-1, 1)}
    assert result.params[1] == pytest.approx(-0.5, abs=0.17)


@pytest.mark.filterwarnings("ignore:norm fits only")
def test_a_tail_is_not_explained_by_calling_it_outliers(rng):
    # About 6% of such samples pass, so this bound leaves room for chance.
    assert sum(rhofast.fit("norm", rng.standard_cauchy(200)).fits for _ in range(200)) <= 25
    spoilt = (np.append(rng.normal(size=200), rng.normal(12, 1, 20)) for _ in range(20))
    assert sum(rhofast.fit("norm", x).fits for x in spoilt) >= 18


@pytest.mark.parametrize("name", ["lognorm", "weibull_min", "gamma"])
def test_the_wrong_skew_is_a_limit(name, rng):
    x = -rng.gamma(0.9 if name == "weibull_min" else 12, size=500)
    with pytest.warns(UserWarning, match="only in the limit"):
        assert rhofast.fit(name, x).limit


def test_covariance_is_the_inverse_information(rng):
    result = rhofast.fit("gamma", rng.gamma(3, 2, 2000), fixed=ORIGIN)
    errors = result.standard_errors
    np.testing.assert_allclose(np.diag(result.covariance), errors**2)
    assert result.covariance[0, 2] / errors[0] / errors[2] == pytest.approx(-0.919, abs=0.03)
    assert not result.covariance[1].any()


def test_a_masked_dask_array_is_refused():
    x = pytest.importorskip("dask.array").ma.masked_greater(np.arange(9.0), 7)
    with pytest.raises(ValueError, match="1 NaN value"):
        rhofast.fit("norm", x)


VALUES = pd.Series([1.0, 2, 4, 7])
REORDERED = stats.CensoredData.right_censored(VALUES, [True, False, False, False])


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        (VALUES, {"weights": VALUES[::-1]}, "different indexes"),
        (VALUES, {"censored": VALUES[::-1] > 5}, "different indexes"),
        (REORDERED, {"weights": [1, 2, 3, 4]}, "censored="),
        (REORDERED, {"censored": [0, 0, 0, 1]}, "only one"),
        (VALUES, {"censored": [0, 0, 2, 1]}, "-1, 0 or 1"),
        (VALUES, {"censored": [0, 1]}, "one for each"),
        (VALUES, {"censored": [1, 1, 1, 1]}, "all censored"),
        (VALUES, {"truncation": (1.5, 9)}, "widen truncation"),
        (VALUES, {"truncation": (9, 0)}, "low < high"),
    ],
)
def test_refusals(x, options, message):
    with pytest.raises(ValueError, match=message):
        rhofast.fit("norm", x, **options)


@pytest.mark.parametrize("family", ["gamma", "lognorm", "weibull_min"])
@pytest.mark.parametrize("count", [3, 15])
def test_a_rare_code_does_not_drag_a_free_endpoint(rng, family, count):
    amounts = rng.gamma(2, 50, 1000)
    result = rhofast.fit(family, np.append(amounts, [-1.0] * count))
    assert result.atoms == {-1.0: pytest.approx(count / (1000 + count))}
    assert result.params == pytest.approx(rhofast.fit(family, amounts).params)


def test_the_ends_of_a_resampled_or_rounded_sample_are_no_atoms(rng):
    samples = [rng.choice(rng.gamma(2, 50, 500), 500) for _ in range(5)]
    samples += [rng.exponential(20, 500).round(1) for _ in range(5)]
    assert sum(bool(rhofast.fit("gamma", x).atoms) for x in samples) <= 1
