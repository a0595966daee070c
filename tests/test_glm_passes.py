"""The compiled parts of `glm`, against plain transcriptions."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import special, stats

from rhofast._dispatch import core
from rhofast._engine.inflation import Mixture
from rhofast._engine.quasi_newton import summit
from rhofast._engine.sandwich import leverage_corrected
from rhofast.families import _tweedie
from rhofast.families._links import LINKS
from rhofast.families._responses import Amounts, Counts, Proportions

LENGTHS = [1, 7, 256, 261]  # around a vector and a block
POISSON = (core.POISSON, 1.0, 0.0, 0.0)


def table(rng, n, width=3):
    """Return a design with its column of ones, offsets, and the two as a compiled table."""
    X, offsets = rng.normal(size=(n, width)), rng.normal(0, 0.2, n)
    rows = core.Rows(width, n, 1).with_columns(X.T).with_response(-offsets)
    return np.column_stack([np.ones(n), X]), offsets, rows


def slopes(function, point, arm=1e-5):
    steps = arm * np.eye(len(point))
    return np.array([function(point + one) - function(point - one) for one in steps]) / (2 * arm)


@pytest.mark.parametrize("n", [*LENGTHS, 90_000])
def test_the_sums_of_a_pass(n, rng):
    (Z, offsets, rows), b = table(rng, n), rng.normal(0, 0.3, 4)
    y, weights, eta = rng.poisson(2, n), rng.uniform(0, 2, n), Z @ b + offsets
    scores, curvatures = weights * (y - np.exp(eta)), weights * np.exp(eta)
    plain = [weights @ (y * eta - np.exp(eta)), scores @ scores, curvatures.sum(), *scores @ Z]
    hessian, rows = Z.T * curvatures @ Z, rows.with_outcomes(y).weighted(weights)
    assert_allclose(core.response_sums(rows, POISSON, b, False), plain, 1e-9, 1e-9)
    assert_allclose(core.response_sums(rows, POISSON, b, True), [*plain, *hessian.flat], 1e-9, 1e-9)
    assert_allclose(core.weighted_gram(rows, curvatures), hessian, 1e-9, 1e-9)
    with pytest.raises(ValueError, match="needs 4 coefficients, and was given 3"):
        core.response_sums(rows, POISSON, b[:3], False)


def test_a_curvature_learns_by_the_update_of_bfgs(rng):
    guess, truth = (one @ one.T for one in rng.normal(size=(2, 9, 30)))
    curvature, inverse = core.Curvature(guess), np.linalg.inv(guess)
    for step in rng.normal(size=(3, 9)):
        fall = truth @ step
        curvature.learn(step, fall)
        turn = np.eye(9) - np.outer(step, fall) / (step @ fall)
        inverse = turn @ inverse @ turn.T + np.outer(step, step) / (step @ fall)
    assert_allclose([curvature.step(one) for one in np.eye(9)], inverse, atol=1e-12)
    assert not curvature.singular and core.Curvature(np.ones((2, 2))).singular


@pytest.mark.parametrize("error", [None, 1e-3, 1.0, 1e3])
def test_the_summit_is_reached_from_a_poor_curvature_or_none(error, rng):
    (Z, offsets, rows), y = table(rng, 2000, 30), rng.poisson(3, 2000)
    sums = partial(core.response_sums, rows.with_outcomes(y), POISSON)
    found = summit(sums, np.zeros(31), error and error * 2000 * np.eye(31))
    assert_allclose((y - np.exp(Z @ found.coefficients + offsets)) @ Z, 0, atol=1e-3)  # of about 80


def test_a_level_with_no_events_has_no_summit(rng):
    level = 1.0 * (np.arange(300) < 9)
    rows = core.Rows(1, 300, 1).with_columns(level[None]).with_response(0.0)
    sums = partial(core.response_sums, rows.with_outcomes(rng.poisson(3 - 3 * level)), POISSON)
    assert summit(sums, np.zeros(2)) is None


@pytest.mark.parametrize("linked", [True, False])
@pytest.mark.parametrize("n", LENGTHS)
def test_misfits(n, linked, rng):
    weights, mean, ones = rng.uniform(0.2, 2, n), rng.lognormal(1, 2, n), np.ones(n)
    trust, link = np.minimum(weights, 1), LINKS["log" if linked else "identity"]

    y = 1.0 * rng.poisson(3, n)
    seen, due = trust * y, trust * mean
    gap = np.where(seen > due, seen - due, (due + 0.5) * np.log((seen + 0.5) / (due + 0.5)))
    found = Counts(y, ones, link, weights).misfits(link(mean), 0.7)
    assert_allclose(found, gap / np.sqrt(1 + due + (0.7 * due) ** 2), atol=1e-12)

    ratio = rng.lognormal(0, 3, n)
    gap = np.where(ratio > 1, (ratio - 1) * np.sqrt(trust), np.log(ratio) * trust)
    found = Amounts(ratio * mean, ones, link, weights).misfits(link(mean), 0.7)
    assert_allclose(found, gap / 0.7, atol=1e-12)

    y, chance = 1.0 * rng.integers(0, 10, n), rng.uniform(0.001, 0.999, n)
    link, variance = LINKS["logit" if linked else "probit"], 9 * chance * (1 - chance)
    gap, odds = y - 9 * chance, special.logit((y + 0.5) / 10) - special.logit(chance)
    sizes = np.maximum(np.abs(gap) / np.sqrt(1 + variance), np.abs(odds) * np.sqrt(variance))
    found = Proportions(y, 9 * ones, link, weights).misfits(link(chance), 0.7)
    assert_allclose(found, np.sign(gap) * sizes * np.sqrt(trust), atol=1e-12)


@pytest.mark.parametrize(("power", "dispersion"), [(1.1, 2.0), (1.5, 0.02), (1.9, 1.0)])
def test_the_tweedie_series(power, dispersion, rng):
    mean = rng.uniform(1, 3, 261)
    y, events = mean * rng.uniform(0.5, 2, 261) * (np.arange(261) % 5 > 0), np.arange(1, 500)

    def plain(point):
        p, scale = point[0], np.exp(point[1])
        rate, size = mean ** (2 - p) / (scale * (2 - p)), scale * (p - 1) * mean ** (p - 1)
        amounts = stats.gamma.logpdf(y + (y == 0), events[:, None] * (2 - p) / (p - 1), scale=size)
        series = special.logsumexp(stats.poisson.logpmf(events[:, None], rate) + amounts, axis=0)
        return np.where(y > 0, series, -rate)

    densities, scores = _tweedie.likelihood(y, mean, np.full(261, dispersion), power)
    point = np.array([power, np.log(dispersion)])
    assert_allclose(densities, plain(point), 1e-5, 1e-5)
    assert_allclose(scores, slopes(plain, point), 1e-3, 1e-3)


@pytest.mark.parametrize("dispersed", [False, True])
@pytest.mark.parametrize("n", LENGTHS)
def test_the_inflated_likelihood_and_its_derivatives(n, dispersed, rng):
    (Z, offsets, rows), theta = table(rng, n, 1), rng.normal(0, 0.5, 4 + dispersed)
    y, weights = rng.poisson(3, n) * (rng.random(n) < 0.6), rng.uniform(0.5, 2, n)
    mixture = Mixture(rows.with_outcomes(y).weighted(weights), 0.4, 0.01)

    def plain(theta):
        rates, odds, size = Z @ theta[:2], Z @ theta[2:4], np.exp(-theta[-1])
        mean, chance = np.exp(rates + offsets), special.expit(odds)
        law = stats.nbinom(size, size / (size + mean)) if dispersed else stats.poisson(mean)
        logs = np.log(chance * (y == 0) + (1 - chance) * law.pmf(y)) + special.gammaln(y + 1)
        return weights @ logs + 0.01 * stats.logistic.logpdf([rates - 0.4, odds]).sum()

    at = mixture.terms(theta)
    assert at.value == pytest.approx(plain(theta))
    assert_allclose(mixture.gradient(at), slopes(plain, theta), 1e-6, 1e-6)
    bends = -slopes(lambda one: mixture.gradient(mixture.terms(one)), theta)
    assert_allclose(mixture.curvature(at), bends, 1e-6, 1e-6)


def test_groups_of_equal_information_get_the_correction_of_bell_and_mccaffrey(rng):
    sums = rng.normal(size=(2, 10))
    corrected = leverage_corrected(sums, np.eye(2) / 10, lambda moves: moves)
    assert_allclose(corrected, sums / np.sqrt(1 - 1 / 10), 1e-5)
