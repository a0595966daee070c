"""`fit`: the compiled families against SciPy, hard samples, selection, intervals and errors."""

import pickle

import numpy as np
import pytest
from matplotlib import pyplot
from scipy import stats

import rhofast
from rhofast._densities.sampler import effective_size
from rhofast._densities.transport import transported
from rhofast._dispatch import core
from rhofast.families._catalogue import COMPILED

SHAPES = {
    "t": (3.0,), "gennorm": (1.3,), "gamma": (2.5,), "weibull_min": (1.8,), "lognorm": (0.7,),
    "pareto": (2.6,), "genpareto": (0.2,), "genextreme": (-0.15,), "beta": (2.0, 3.0),
    "poisson": (4.0,), "binom": (12, 0.6), "nbinom": (3.0, 0.3),
}  # fmt: skip


def law_of(name):
    return getattr(stats, name)(*SHAPES.get(name, ()))


def distance(first, second):
    x = first.ppf(np.linspace(0.001, 0.999, 300))
    return np.abs(first.cdf(x) - second.cdf(x)).max()


@pytest.mark.parametrize("name", COMPILED)
def test_compiled_densities_are_scipys(name):
    law, family = law_of(name), COMPILED[name]
    for length in range(1, 20):
        z = law.ppf(np.linspace(1e-6, 1 - 1e-6, length))
        expected = law.logpmf(z) if family.discrete else law.logpdf(z)
        np.testing.assert_allclose(family.log_density(z, law.args), expected, 1e-10, 1e-11)
    assert family.support(law.args) == law.support()


@pytest.mark.parametrize("name", COMPILED)
def test_gross_outliers_are_flagged_and_change_little(name, rng):
    law = law_of(name)
    x = law.rvs(600, random_state=rng).astype(float)
    clean = rhofast.fit(name, x[30:])
    x[:30] = np.rint(rng.choice([-1, 1], 30) * 10 ** rng.uniform(5, 5.5, 30))
    result = rhofast.fit(name, x)
    assert result.outliers[:30].all() and result.outliers[30:].sum() <= 3
    assert distance(clean.distribution, result.distribution) < 0.015
    assert distance(law, result.distribution) < 0.08
    assert result.fits and clean.outliers.sum() <= 2


@pytest.mark.parametrize("name", ["norm", "logistic", "cauchy", "gumbel_r", "t"])
def test_clean_data_get_their_maximum_likelihood(name, rng):
    family = getattr(stats, name)
    x = law_of(name).rvs(3000, random_state=rng)
    result = rhofast.fit(family, x)
    assert family.nnlf(result.params, x) < family.nnlf(family.fit(x), x) + 0.02
    assert result.upsilon < 0.01


@pytest.mark.parametrize("name", ["norm", "gamma", "uniform", "genextreme", "beta", "rayleigh"])
@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1.0), (0.0, 1e-200), (-3e200, 1e200)])
def test_units_change_nothing(name, offset, unit, rng):
    x = np.append(law_of(name).rvs(150, random_state=rng), [90, 95])
    first, second = rhofast.fit(name, x), rhofast.fit(name, offset + unit * x)
    *shapes, loc, scale = second.params
    np.testing.assert_allclose(
        [*shapes, (loc - offset) / unit, scale / unit], first.params, 0.01, 0.002
    )
    np.testing.assert_array_equal(first.outliers, second.outliers)


def test_unbounded_likelihood(rng):
    shape, loc, scale = rhofast.fit("gamma", rng.gamma(0.4, 0.002, 300)).params
    assert abs(shape - 0.4) < 0.08 and abs(loc) < 1e-7 and 0.0013 < scale < 0.003


def test_fixed_location_in_large_units(rng):
    result = rhofast.fit("gamma", rng.gamma(2.5, 4e6, 150), fixed={"loc": 0})
    assert (np.abs(result.params - [2.5, 0, 4e6]) <= 3.5 * result.standard_errors).all()
    assert "fixed" in result.summary() and result.standard_errors[1] == 0


def test_a_limit_is_named(rng):
    x = -rng.gamma(30, size=400)
    with pytest.warns(UserWarning, match="limit as a .* becomes norm"):
        result = rhofast.fit("gamma", x)
    assert distance(stats.norm(x.mean(), x.std()), result.distribution) < 0.01


def test_rounded_data(rng):
    x = np.floor(2 * rng.weibull(1.3, 2000)) + 0.5
    result = rhofast.fit("weibull_min", x)
    assert result.resolution == 1 and result.fits
    np.testing.assert_allclose(result.params, [1.3, 0, 2], atol=0.22)
    values, counts = np.unique(x, return_counts=True)
    np.testing.assert_array_equal(
        rhofast.fit("weibull_min", values, weights=counts).params, result.params
    )


def test_censored_data(rng):
    x, limit = 3 * rng.weibull(1.5, 400), rng.uniform(0, 6, 400)
    data = stats.CensoredData.right_censored(np.minimum(x, limit), x > limit)
    result = rhofast.fit("weibull_min", data, fixed={"loc": 0})
    np.testing.assert_allclose(result.params, stats.weibull_min.fit(data, floc=0), 0.003)
    assert len(result.outliers) == 400
    pyplot.close(result.plot())


@pytest.mark.parametrize(
    "law",
    [stats.burr12(4, 2), stats.skewnorm(4), stats.triang(0.3), stats.dweibull(2), stats.geom(0.3)],
    ids=lambda law: law.dist.name,
)
def test_general_path(law, rng):
    x = law.rvs(500, random_state=rng)
    x[:20] = 1000
    result = rhofast.fit(law.dist.name, x)
    assert distance(law, result.distribution) < 0.06 and result.outliers[:20].all()


def spike(x, loc):
    return np.where(np.abs(x - loc) < 1, -np.log(16 * np.abs(x - loc)) / 2, -np.inf)


def test_a_pole_is_located_at_nearly_the_squared_rate(rng):
    x = 0.3 + rng.choice([-1, 1], 2000) * rng.random(2000) ** 2
    result = rhofast.fit(spike, x, bounds={"loc": (-5, 5)})
    assert abs(result.params[0] - 0.3) < 200 / 2000**2 and result.distribution is None


def test_multivariate_log_density(rng):
    def shifted(x, a, b, scale):
        return stats.norm.logpdf(x, [a, b], scale).sum(axis=1)

    x = rng.normal([100, -2], 3, (300, 2))
    x[:15] += 60
    line = (-np.inf, np.inf)
    result = rhofast.fit(shifted, x, bounds={"a": line, "b": line, "scale": (0, np.inf)})
    np.testing.assert_allclose(result.params[:2], x[15:].mean(axis=0), atol=0.05)
    assert result.outliers[:15].all() and result.outliers.sum() < 18


def test_mixtures_find_their_size_and_ignore_a_heap(rng):
    x = np.concatenate([rng.normal(0, 1, 300), rng.normal(6, 0.5, 150), [1e6]])
    result = rhofast.fit("normal_mixture", x)
    np.testing.assert_allclose(result.params, [2 / 3, 0, 1, 1 / 3, 6, 0.5], atol=0.2)
    assert np.flatnonzero(result.outliers).tolist() == [450]
    levels = np.array([0.01, 0.5, 0.9])
    np.testing.assert_allclose(result.distribution.cdf(result.distribution.ppf(levels)), levels)
    heaped = rhofast.fit("normal_mixture", np.append(x, [1.2345] * 25))
    assert heaped.params[2::3].min() > 0.02
    assert len(rhofast.fit("normal_mixture", x, components=1).params) == 3


def test_selection_and_its_verdict(rng):
    x = np.append(rng.lognormal(0, 0.8, 1500), [-50] * 20)
    result = rhofast.fit(["norm", "gamma", stats.lognorm, "weibull_min"], x, fixed={"loc": 0})
    assert result.family == "lognorm" and len(result.alternatives) == 3
    assert "No family fits" not in result.summary()
    twin = np.append(rng.normal(size=400), rng.normal(4, 1, 400))
    assert "No family fits" in rhofast.fit(["norm", "logistic"], twin).summary()


def test_intervals_match_the_exact_ones(rng):
    x = rng.normal(size=40)
    exact = stats.t.interval(0.95, 39, x.mean(), stats.sem(x))
    np.testing.assert_allclose(rhofast.fit("norm", x).confidence_interval()[0], exact, atol=0.025)
    x = rng.random(200)
    gaps = (x.min() - rhofast.fit("uniform", x).confidence_interval()[0]) / np.ptp(x)
    assert 3.0 < 200 * gaps[0] < 4.6 and 0 < 200 * gaps[1] < 0.06


def test_the_plain_estimator(rng):
    x = rng.standard_cauchy(300)
    result = rhofast.fit("cauchy", x, contamination=None)
    np.testing.assert_allclose(result.params, stats.cauchy.fit(x), atol=0.03)
    assert 0 <= result.upsilon < 0.01


@pytest.mark.parametrize("family", ["gamma", "rayleigh", "normal_mixture", "nbinom"])
def test_results_pickle_and_plot(family, rng):
    x = rng.poisson(rng.gamma(4, 10, 200)).astype(float)
    before = x.copy()
    result = pickle.loads(pickle.dumps(rhofast.fit(family, x)))
    np.testing.assert_array_equal(x, before)
    np.testing.assert_array_equal(result.standard_errors, rhofast.fit(family, x).standard_errors)
    assert not result.params.flags.writeable and result.family in result.summary()
    pyplot.close(result.plot())


def test_no_node_joins_a_tail_to_the_outliers(rng):
    x = np.sort(np.append(rng.gamma(3, size=245_000), rng.uniform(60, 900, 5000)))
    for focus in range(200_000, 200_250, 25):  # which moves the ends of the runs
        nodes, weights = core.compress(x, np.ones(len(x)), [focus], 250)
        assert weights @ (nodes < 59) == pytest.approx(245_000, abs=0.01)


def test_a_long_laplace_sample_is_centred_on_its_median(rng):
    x = rng.laplace(size=250_000)
    assert abs(rhofast.fit("laplace", x).params[0] - np.median(x)) < 0.25 / len(x) ** 0.5


def test_nodes_sum_as_the_sample_does(rng):
    x = np.sort(np.append(rng.gamma(0.5, size=20_000), rng.normal(900, 1, 700)))
    nodes, weights = core.compress(x, np.ones(len(x)), [], 70)
    assert len(nodes) < 1200 and (np.diff(nodes) > 0).all()
    for function in (np.ones_like, np.log, np.square):
        assert weights @ function(nodes) == pytest.approx(function(x).sum(), rel=1e-5)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (("norm", []), {}, "x is empty"),
        (("norm", [2, 2, 2]), {}, "x is constant"),
        (("norm", [1, np.nan]), {}, "NaN"),
        (("gama", [1, 2, 4]), {}, "such as 'gamma'"),
        ((stats.norm(), [1, 2, 4]), {}, "not a frozen"),
        (("beta", [1, 2, 4]), {}, "3 observations for the 4"),
        (("norm", [5] * 6 + [999]), {}, "over half of x is 5"),
        (("norm", stats.CensoredData(right=[1, 2, 4])), {}, "all censored"),
        ((lambda x, a: 3 - abs(x - a), [1, 2, 4.5]), {"bounds": {"a": (0, 9)}}, "integrates to"),
        (("poisson", [1, 2.5]), {}, "fractional"),
        (("norm", [1, 2, 4]), {"fixed": {"scale": 0}}, "between 0 and inf"),
        (("norm", [1, 2, 4]), {"fixed": {"mu": 0}}, "parameters are loc, scale"),
        (("gamma", [1, 2, 4]), {"fixed": {"loc": 9}}, "check fixed"),
        (("norm", [1, 2, 4]), {"weights": [1, -1, 1]}, "negative"),
        (("norm", [1, 2, 4]), {"components": 2}, "normal_mixture"),
        ((lambda x, a: 0.0, [1, 2, 4]), {"bounds": {"a": (0, 1)}}, "one log density for each"),
    ],
)
def test_refusals(arguments, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rhofast.fit(*arguments, **options)


def test_rounded_survival_times(rng):
    t, limit = 100 * rng.weibull(1.5, 300), rng.uniform(0, 250, 300)
    data = stats.CensoredData.right_censored(np.minimum(t, limit) // 20 * 20 + 10, t > limit)
    result = rhofast.fit("weibull_min", data)
    assert result.resolution == 20
    assert distance(stats.weibull_min(1.5, 0, 100), result.distribution) < 0.08


def test_a_large_cluster_is_set_aside_and_a_larger_one_is_reported(rng):
    x = rng.weibull(1.5, 500)
    x[:125] = rng.normal(10, 0.5, 125)
    assert rhofast.fit("weibull_min", x).outliers[:125].all()
    x[:200] = 10 + rng.random(200)
    with pytest.warns(UserWarning, match="40% of x for outliers"):
        assert not rhofast.fit("weibull_min", x).fits


def test_large_counts_are_summed_over_few_nodes():
    x = np.random.default_rng(0).negative_binomial(3, 3e-5, 200_000)
    x[:100] = 10**8
    result = rhofast.fit("nbinom", x)
    assert (np.abs(result.params - [3, 3e-5, 0]) <= 3 * result.standard_errors).all()
    assert result.fits and result.outliers.sum() == 100 and len(result._nodes.x) < 5000


def test_transport_finds_the_quantiles_of_a_skewed_curved_law(rng):
    shape = rng.uniform(8, 20)

    def log_density(points):  # the log of a gamma variable, and a Gaussian around a parabola in it
        u, v = points.T
        return shape * (u - np.exp(u)) - 50 * (v - u**2 / 8) ** 2

    u, v = transported(log_density, np.zeros(2), np.diag([shape**-0.5, 0.1])).T
    levels = [0.025, 0.5, 0.975]
    expected = np.log(stats.gamma.ppf(levels, shape) / shape)
    np.testing.assert_allclose(np.quantile(u, levels), expected, atol=0.1 * shape**-0.5)
    np.testing.assert_allclose(np.quantile(v - u**2 / 8, levels), [-0.196, 0, 0.196], atol=0.01)


def test_transport_refuses_heavy_tails():
    assert transported(lambda z: -0.7 * np.log1p(z[:, 0] ** 2), np.zeros(1), np.eye(1)) is None


@pytest.mark.parametrize("direct", [True, False])
def test_limits_of_an_exponential_are_the_exact_ones(direct, rng, monkeypatch):
    name = "sampled" if direct else "transported"
    monkeypatch.setattr(f"rhofast._densities.inference.{name}", lambda *_: None)
    x = rng.exponential(size=40)
    result = rhofast.fit("expon", x, fixed={"loc": 0}, contamination=None)
    exact = x.sum() / stats.gamma.ppf([0.975, 0.025], len(x))
    np.testing.assert_allclose(result.confidence_interval()[1], exact, rtol=0.02 if direct else 0.1)


def test_effective_size_sees_walkers_that_stay_apart(rng):
    history = rng.normal(size=(100, 32, 2))
    assert 1500 < effective_size(history) < 7000
    assert effective_size(history + np.outer(np.arange(32) % 2, [0, 3])) < 100


def test_a_sampler_that_does_not_converge_warns(rng, monkeypatch):
    monkeypatch.setattr("rhofast._densities.sampler.effective_size", lambda _: 1.0)
    monkeypatch.setattr("rhofast._densities.inference.transported", lambda *_: None)
    with pytest.warns(UserWarning, match="did not converge") as caught:
        rhofast.fit("norm", rng.normal(size=30)).confidence_interval()
    assert caught[0].filename == __file__
