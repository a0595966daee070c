"""The compiled regression passes, against plain formulas and SciPy's optimiser."""

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy import optimize, stats

from rhofast._dispatch import core
from rhofast._engine.ladder import rung
from rhofast._engine.window import open_window
from rhofast.families import LogGamma, PowerExponential, Student

LAWS = [
    *map(PowerExponential, (0.5, 1, 1.5, 0.25, 0.125)),
    *map(Student, (1, 4)),
    *map(LogGamma, (1, -3)),
]


def table(rng, n, p):
    rows = core.Rows(p, n, 1)
    rows.data[:] = rng.normal(size=(p + 1, n))
    rows.data[-1, ::7] *= 5
    open_window(rows, np.zeros(p + 1), 1.0)
    r = rows.data[-1]
    counts = np.histogram(r, [-8, -5.5, -3, 3, 5.5, 8])[0] + 2.0
    heights = counts / (4 * (counts.sum() - counts[2]))
    heights[2] = 1 / 16
    outlier_density = heights[np.digitize(r, [-5.5, -3, 3, 5.5])]
    return rows, np.column_stack([np.ones(n), rows.data[:-1].T]), r, outlier_density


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
        # A heavy law's mass on the window comes from a short quadrature.
        assert_allclose(out[0], np.where(abs(r) < 8, expected, 0), 0, 5e-4 if kernel[4] else 1e-8)


@pytest.mark.parametrize("law", LAWS, ids=str)
@pytest.mark.parametrize(("n", "p"), [(61, 1), (300, 4)])
def test_newton_reaches_the_maximum(law, n, p):
    rows, Z, r, g = table(np.random.default_rng(n), n, p)
    step = rung(law, n)
    theta = np.append(np.zeros(p + 1), [step.width, 0.1])
    value, _ = rows.climb(step.kernel, core.MIXTURE, theta, (p + 1, 0, 100, 0.5), 1e-9)

    def objective(point):
        terms = reference.mixture_log_density(plain_form(step.kernel), Z, r, point, g)
        return terms[abs(r) < 8].sum() + np.log(point[-1]) / 2 - (p + 1) * np.log(point[-2])

    assert value == pytest.approx(objective(theta), abs=2e-4 * n)
    assert_allclose(optimize.approx_fprime(theta, objective, 1e-7), 0, atol=5e-4 * n)


@pytest.mark.parametrize("p", [1, 2, 3, 4, 5, 8, 13, 30])
def test_moments_at_every_width(p):
    for n in (p + 9, 263):
        rows, Z, r, _ = table(np.random.default_rng(p), n, p)
        fitted = Z @ np.linalg.lstsq(Z, r, rcond=None)[0]
        assert rows.explained(r) == pytest.approx(fitted @ fitted, rel=1e-10)


def test_sparse_hessian_of_a_sharp_law(rng):
    rows, Z, r, _ = table(rng, 2000, 12)
    r[:] = rng.uniform(-1, 1, 2000)
    kernel = rung(PowerExponential(1 / 512), 2000).kernel
    theta, information = np.append(np.zeros(13), [1.0, 0.1]), np.zeros((13, 13))
    rows.climb(kernel, core.PLAIN, theta, (0, 0, 100, 0.5), 1e-9, information=information)
    curvature = 512 * 511 * (theta[-2] * r - Z @ theta[:-2]) ** 510
    assert_allclose(information, np.triu(Z.T * curvature @ Z), 0, 1e-3 * information.max())


def test_the_s_scale_solves_its_equation(rng):
    rows, Z, r, _ = table(rng, 150, 3)
    fits = np.zeros((1, 5))
    rows.refine(fits, np.ones(150), 1e-15, False, 200, 1e-9)
    u = np.clip((r - Z @ fits[0, :-1]) / (1.5476 * fits[0, -1]), -1, 1)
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
