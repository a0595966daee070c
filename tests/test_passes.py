"""The compiled regression passes, against plain formulas and SciPy's optimiser."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import optimize, stats
from scipy.special import expit

from rhofast._dispatch import core
from rhofast._engine.design import make_design
from rhofast._engine.ladder import rung
from rhofast._engine.objective import SQUARES, Fit
from rhofast.families import LogGamma, PowerExponential, Student

LAWS = [
    *map(PowerExponential, (0.5, 1, 1.5, 0.25, 0.125)),
    *map(Student, (1, 4)),
    *map(LogGamma, (1, -3)),
]


def table(rng, n, p):
    rows = core.Rows(p, n, 1)
    rows.data[:], rows.response[:] = rng.normal(size=(p, n)), rng.normal(size=n)
    rows.response[::7] *= 5
    return rows, np.column_stack([np.ones(n), rows.data.T]), rows.response, core.OUTLIER_WIDTH


def plain_form(kernel):
    kinds = {core.POWER: "power", core.STUDENT: "student", core.LOG_GAMMA: "log-gamma"}
    return kinds[kernel[0]], kernel[1], kernel[2]


@pytest.mark.parametrize("law", LAWS, ids=str)
def test_log_densities_at_every_length(law):
    for n in [*range(3, 20), 255, 256, 257, 530]:
        rng = np.random.default_rng(n)
        p = n % 7
        rows, Z, r, g = table(rng, n, p)
        kernel, theta = rung(law, 100).kernel, np.append(0.1 * rng.normal(size=p + 1), [0.9, 0.1])
        out = np.empty((1, n))
        rows.terms(kernel, core.MIXTURE, theta, 0, out)
        expected = reference.mixture_log_density(plain_form(kernel), Z, r, theta, g)
        assert_allclose(out[0], expected, 0, 1e-6)


@pytest.mark.parametrize("law", LAWS, ids=str)
@pytest.mark.parametrize(("n", "p"), [(61, 1), (300, 4)])
def test_newton_reaches_the_maximum(law, n, p):
    rows, Z, r, g = table(np.random.default_rng(n), n, p)
    step = rung(law, n)
    theta = np.append(np.zeros(p + 1), [step.width, 0.1])
    value, _ = rows.climb(step.kernel, core.MIXTURE, theta, (p + 1, 0, 100, 0.5), 1e-9)

    def objective(point):
        terms = reference.mixture_log_density(plain_form(step.kernel), Z, r, point, g)
        return terms.sum() + np.log(point[-1]) / 2 - (p + 1) * np.log(point[-2])

    assert value == pytest.approx(objective(theta), abs=1e-6 * n)
    assert_allclose(optimize.approx_fprime(theta, objective, 1e-7), 0, atol=5e-4 * n)


@pytest.mark.parametrize("p", [1, 2, 3, 4, 5, 8, 13, 30])
def test_moments_at_every_width(p):
    for n in (p + 9, 263):
        rows, Z, r, _ = table(np.random.default_rng(p), n, p)
        counts = np.arange(n) % 3 + 1.0
        fit = Fit.at(rows.weighted(counts), SQUARES, np.zeros(p + 1)).solved(1e-12)
        inverse = np.linalg.inv(Z.T * counts @ Z)
        assert_allclose(fit.coefficients, inverse @ (Z.T @ (counts * r)), atol=1e-9)
        assert_allclose(core.leverages(fit.rows, rows), (Z @ inverse * Z).sum(axis=1), 1e-9)


@pytest.mark.parametrize("n", [*range(3, 20), 255, 256, 257, 530])
def test_response_laws_at_every_length(n):
    rng = np.random.default_rng(n)
    rows, Z, r, _ = table(rng, n, n % 4)
    y, start = rng.integers(1, 9, n), 0.2 * rng.normal(size=Z.shape[1])
    for kind, shape, outcomes, counts, log_density in (
        (core.POISSON, 0, y, None, lambda eta: stats.poisson.logpmf(y, np.exp(eta))),
        (core.GAMMA, 0, y, None, lambda eta: stats.expon.logpdf(y, scale=np.exp(eta))),
        (core.BINOMIAL, 0, y / 9, np.full(n, 9), lambda eta: stats.binom.logpmf(y, 9, expit(eta))),
    ):  # fmt: skip
        own = rows.with_response(r / 5).with_outcomes(outcomes).weighted(counts)
        fit, eta = Fit.at(own, (kind, shape, 0, 0), start), Z @ start - r / 5
        value, _, score, curvature = fit.terms(4, slice(0, n))
        down, here, up = (log_density(eta + step) for step in (-1e-4, 0, 1e-4))
        change = value - fit.moved(0 * start).terms(1, slice(0, n))[0]
        assert_allclose(change, here - log_density(-r / 5), atol=1e-9)
        assert_allclose(score, (up - down) / 2e-4, 1e-6, 1e-6)
        assert_allclose(curvature, (2 * here - up - down) / 1e-8, 1e-4, 1e-4)


def test_precisions_weigh_the_rows(rng):
    rows, Z, r, _ = table(rng, 300, 3)
    roots = rng.uniform(0.2, 5, 300)
    fit = Fit.at(rows.weighted(None, roots), SQUARES, np.zeros(4)).solved(1e-12)
    assert_allclose(
        fit.coefficients, np.linalg.lstsq(Z * roots[:, None], r * roots, None)[0], atol=1e-9
    )


def test_sparse_hessian_of_a_sharp_law(rng):
    rows, Z, r, _ = table(rng, 2000, 12)
    r[:] = rng.uniform(-1, 1, 2000)
    kernel = rung(PowerExponential(1 / 512), 2000).kernel
    theta = np.append(np.zeros(13), [1.0, 0.1])
    rows.climb(kernel, core.PLAIN, theta, (0, 1, 1, 0.5), 1e-12)
    scores = 512 * (r - Z @ theta[:-2]) ** 511
    assert_allclose(Z.T @ scores, 0, atol=1e-5 * np.abs(scores).sum())


@pytest.mark.parametrize("lazy", [False, True])
def test_the_s_scale_solves_its_equation(rng, lazy):
    rows, Z, r, _ = table(rng, 150, 3)
    fit = np.zeros(5)
    core.refine_fit(rows, fit, np.zeros(150), False, 200, 1e-9, lazy)
    u = np.clip((r - Z @ fit[:-1]) / (1.5476 * fit[-1]), -1, 1)
    assert (1 - (1 - u * u) ** 3).sum() == pytest.approx((150 - 4) / 2, abs=1e-4)
    assert_allclose(Z.T @ (u * (1 - u * u) ** 2), 0, atol=1e-3)


@pytest.mark.parametrize(
    ("law", "twin"),
    [
        (PowerExponential(0), stats.uniform(-1, 2)),
        (PowerExponential(0.5), stats.norm(0, 0.5**0.5)),
        (PowerExponential(3), stats.gennorm(1 / 3)),
        (PowerExponential(1e-6), stats.uniform(-1, 2)),
        (Student(2.5), stats.t(2.5)),
        (LogGamma(1), stats.gumbel_r()),
        (LogGamma(-1), stats.gumbel_l()),
        (LogGamma(1e7), stats.expon()),
    ],
    ids=str,
)
def test_laws_agree_with_scipy(law, twin):
    levels = np.array([0.001, 0.2, 0.5, 0.9, 0.999])
    assert_allclose(law.ppf(levels), twin.ppf(levels), 1e-5, 1e-5)
    assert_allclose(law.cdf(law.ppf(levels)), levels, 1e-8)


def test_quantiles_at_every_length(rng):
    for n in [*range(1, 20), 300]:
        values = rng.integers(n // 2 + 1, size=n) + (n % 2) * rng.normal(size=n)
        for share in (0, 0.25, 0.5, 1):
            assert core.quantile(values, share) == pytest.approx(np.quantile(values, share))


@pytest.mark.parametrize("law", [PowerExponential(0.5), PowerExponential(1), Student(4)], ids=str)
def test_a_stale_hessian_reaches_the_same_maximum(law, rng):
    rows, Z, _, _ = table(rng, 1500, core.WIDE + 5)
    step, size = rung(law, 1500), rows.n_params
    # The last matrix is wrong, so the climb must give it up.
    for typical in (None, Z.T @ Z / 1500, 0.01 * np.eye(size)):
        rows.typical, theta = typical, np.append(np.zeros(size), [step.width, 0.1])
        rows.climb(step.kernel, core.MIXTURE, theta, (size, 0, 100, 0.5), 1e-9)
        scores = Fit(rows, step.kernel, theta, core.MIXTURE).terms(4, slice(0, 1500))[2]
        assert_allclose(Z.T @ scores, 0, atol=1e-2)


def test_segments_add_up_on_any_number_of_workers(rng):
    X, y, found = rng.normal(size=(40_000, 30)), rng.normal(size=40_000), []
    for workers in (1, 3):
        design, rows = make_design(X, y, True, None, workers=workers)
        fit = Fit.at(rows, SQUARES, np.zeros(31)).solved()
        sample = rows.sample(9000)
        found.append([fit.theta, rows.order, core.leverages(rows, sample), fit.totals()])
    for one, other in zip(*found, strict=True):
        np.testing.assert_array_equal(one, other)
    expected = np.linalg.lstsq(np.column_stack([np.ones(len(y)), X]), y)[0]
    assert_allclose(design.parameters(fit.coefficients), expected, atol=1e-10)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda rows: rows.take(np.array([9])), "picked must hold row numbers of the table"),
        (lambda rows: rows.weighted(np.ones(8)), "needs 9 counts, and was given 8"),
        (lambda rows: rows.with_columns(np.ones((2, 8))), "columns must be as long as the table"),
        (lambda rows: core.shrunk_scatter(rows, np.ones(8)), "remoteness must have a value for"),
        (lambda rows: core.quantile(rows.response, 2), "share must be from 0 to 1"),
        (lambda rows: core.quantile(rows.response[:0], 0), "values must not be empty"),
    ],
)
def test_a_failed_check_names_the_argument(call, message, rng):
    with pytest.raises(ValueError, match=message):
        call(table(rng, 9, 2)[0])
