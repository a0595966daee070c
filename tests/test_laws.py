"""Error laws that the caller gives, known scales, peaks, and unimodal links."""

import numpy as np
import pytest
from scipy import optimize, stats

import rhofast
from rhofast.families import PowerExponential
from rhofast.families._given import GivenLaw


def spike(z):
    return np.where(np.abs(z) <= 1, -np.log(16 * np.abs(z)) / 2, -np.inf)


def line(rng, errors):
    x = rng.uniform(-1, 1, len(errors))
    return x, 1 + 2 * x + errors


def draw_spike(rng, n):
    return rng.choice([-1, 1], n) * rng.random(n) ** 2


@pytest.mark.parametrize(
    "law", [stats.gamma(0.5), stats.uniform(3, 2), stats.cauchy(0, 1e-6), stats.gumbel_r()]
)
def test_a_log_density_is_tabulated(law):
    given, shares = GivenLaw(lambda z: law.logpdf(z) + 7, "law"), np.linspace(0.01, 0.99, 9)
    np.testing.assert_allclose(given.cdf(law.ppf(shares)), shares, atol=1e-4)
    np.testing.assert_allclose(law.cdf(given.ppf(shares)), shares, atol=1e-3)


def test_the_blur_is_a_convolution():
    law, z = GivenLaw(stats.expon.logpdf, "expon"), np.linspace(-0.1, 8, 200)
    blur = law.blur(4)
    exact = stats.exponnorm.logpdf(z, 1 / blur, scale=blur)
    np.testing.assert_allclose(law.blurred(4)(z), exact, atol=0.03)


@pytest.mark.parametrize("errors", [spike, "auto", ["gaussian", stats.logistic, spike]])
def test_a_spike_is_found_far_more_precisely_than_root_n(rng, errors):
    x, y = line(rng, draw_spike(rng, 3000))
    y[:150] += 1000
    fit = rhofast.regress(x, y, errors=errors)
    assert abs(fit.params[1] - 2) < 1e-3  # the standard error of least squares is 0.014
    assert fit.outliers[:150].all()


def test_auto_finds_a_cusp(rng):
    x, y = line(rng, rng.choice([-1, 1], 4000) * rng.gamma(4, size=4000) ** 4)
    assert rhofast.regress(x, y).errors == PowerExponential(4)


def test_rows_on_an_exact_rule_are_no_peak(rng):
    x, y = line(rng, rng.normal(size=1000) * (rng.random(1000) < 0.7))
    assert not any(str(law).startswith(("pole", "power")) for law in rhofast.regress(x, y).net)


def test_a_smooth_law_agrees_with_maximum_likelihood(rng):
    x, y = line(rng, 3 * rng.gumbel(size=500))
    fit = rhofast.regress(x, y, errors=stats.gumbel_r)
    likeliest = optimize.minimize(
        lambda t: -stats.gumbel_r.logpdf(y, t[0] + t[1] * x, np.exp(t[2])).sum(), [1, 2, 1]
    ).x
    np.testing.assert_allclose(fit.params, likeliest[:2], atol=0.15)
    assert fit.target == "location"


def test_a_one_sided_law_keeps_its_zero(rng):
    x, y = line(rng, 5 * rng.exponential(size=2000))
    fit = rhofast.regress(x, y, errors=stats.expon)
    np.testing.assert_allclose(fit.params, [1, 2], atol=0.06)
    curve = rhofast.curve_fit(lambda x, a, b: a + b * x, x, y, errors=stats.expon)
    np.testing.assert_allclose(curve.params, [1, 2], atol=0.06)
    assert rhofast.select_features(x, y, errors=stats.expon).selected.tolist() == [0]


@pytest.mark.parametrize("contamination", ["auto", None])
def test_a_known_scale_is_kept(rng, contamination):
    x, y = line(rng, rng.normal(size=200))
    options = {"scale": 1.3, "contamination": contamination}
    assert rhofast.regress(x, y, errors="gaussian", **options).scale == pytest.approx(1.3)
    assert rhofast.regress(x, y, errors="laplace", **options).law_scale == pytest.approx(1.3)
    weighted = rhofast.regress(x, y, errors=stats.norm, scale=3, weights=np.full(200, 9))
    assert weighted.law_scale == pytest.approx(3)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"errors": stats.t}, "without its shape"),
        ({"errors": stats.gamma(-1)}, "invalid parameters"),
        ({"errors": stats.poisson(3)}, "continuous"),
        ({"errors": stats.norm.pdf}, "no finite integral"),
        ({"errors": lambda z: -np.log(np.abs(z)) * 2}, "no finite integral"),
        ({"errors": lambda z: 0.0}, "for each value"),
        ({"errors": lambda z: z * np.nan}, "wherever it was tried"),
        ({"errors": spike, "contamination": None}, "built-in law"),
        ({"scale": 1}, "name the law"),
    ],
)
def test_a_bad_law_is_refused(rng, options, message):
    with pytest.raises(ValueError, match=message):
        rhofast.regress(*line(rng, rng.normal(size=50)), **options)


def test_a_link_may_straddle_its_mode(rng):
    X = rng.normal(size=(400, 20))
    y = (X[:, 3] - X[:, 17]) ** 2 + 0.2 * rng.normal(size=400)
    fit = rhofast.select_features(X, y, links=["identity", np.square])
    assert fit.link == "square"
    assert {3, 17} <= set(fit.selected)
